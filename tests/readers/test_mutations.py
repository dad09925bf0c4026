"""Whatever is wrong with a text, each analysis of it works or raises an HloError."""

import contextlib
import random
import re

import pytest
from support.helpers import FIXTURES

from hloviz_nb import HloError, diff_hlo, load_hlo
from hloviz_nb.document.packing import pack_document
from hloviz_nb.ir.parser import parse_module

NAMES = [
    "control_flow",
    "rare_syntax",
    "tpu_v5e_jax0.12_scan_rnn",
    "gpu_h100_jax0.12_sharded_matmul",
]
PIECES = ["", "", *'(){}[]"\\,=%\n 0x²', "/*", "//", "ROOT ", "ENTRY ", "9" * 5000]
OPCODES = [
    "while",
    "conditional",
    "call",
    "fusion",
    "tuple",
    "get-tuple-element",
    "dot",
    "convolution",
    "reduce",
    "scatter",
    "dynamic-update-slice",
    "dynamic-slice",
    "all-gather",
    "all-reduce-start",
    "copy-start",
    "copy-done",
    "async-done",
    "bitcast",
    "copy",
    "custom-call",
    "sort",
    "transpose",
    "broadcast",
    "compare",
    "convert",
    "ragged-dot",
    "send",
]
SHAPES = ["()", "f32[]", "f32[0]", "f32[?]", "token[]", "(f32[], ())", "f32[99999,9999]{0,1}"]
EDITS = [
    (r", [\w-]+=(?:\{[^{}]*\}|[\w%.-]+)", [""]),
    (r"(?<=[a-z]\()[%\w., -]+(?=\))", [""]),
    (r"(?<=[a-z]\()[%\w.-]+, ", [""]),
    (r"(?<=[\]})] )[a-z-]+(?=\()", OPCODES),
    (r"(?<== )\w+\[[\d,]*\](?:\{[^}]*\})?", SHAPES),
    (r"(?<=[={,])\d+", ["0", "7", "-1", "x", "9" * 30]),
]


def garbled(text, chance):
    at = chance.randrange(len(text))
    return text[:at] + chance.choice(PIECES) + text[at + chance.choice([0, 1, 9]) :]


def edited(text, chance):
    """Keeps the syntax, and changes the meaning."""
    pattern, replacements = chance.choice(EDITS)
    match = chance.choice(list(re.finditer(pattern, text)) or [re.match("", text)])
    return text[: match.start()] + chance.choice(replacements) + text[match.end() :]


def analyse(program, original):
    for work in (
        lambda: repr(program.cost()),
        lambda: [program.cost().rows(by) for by in ("instruction", "scope", "line", "function")],
        lambda: repr(program.memory()),
        lambda: repr(program.estimate("gpu:h100")),
        program.collectives,
        program.summary,
        lambda: repr(diff_hlo(original, program)),
        lambda: pack_document(program._run),
        lambda: program.to_dot(depth=3),
    ):
        with contextlib.suppress(HloError):
            work()
    assert diff_hlo(program, program).identical


@pytest.mark.parametrize("mutate", [garbled, edited])
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.slow
def test_mutated_text(name, mutate):
    text, chance = (FIXTURES / f"{name}.hlo").read_text(), random.Random(name)
    original, outcomes = load_hlo(text), set()
    for _ in range(60):
        mutated = text
        for _ in range(chance.randint(1, 3)):
            mutated = mutate(mutated, chance)
        try:
            program = load_hlo(mutated)
        except HloError:
            outcomes.add("refused")
        else:
            analyse(program, original)
            outcomes.add("loaded")
    assert outcomes == {"loaded", "refused"}


def outcome_of(text):
    """All that was read, or the error's line and cause."""
    try:
        module = parse_module(text)
    except HloError as error:
        return re.sub(r":\d+: ", ": ", str(error), count=1)
    return [
        (
            (i.name, i.opcode, i.shape, i.literal, i.op_name, i is i.owner.root),
            [(key, value.split()) for key, value in i.attributes.items()],
            [[other.name for other in others] for others in (i.operands, i.users, i.called)],
        )
        for i in module.all_instructions()
    ]


@pytest.mark.parametrize("mutate", [garbled, edited])
@pytest.mark.parametrize("name", NAMES)
def test_the_parsers_fast_path_reads_what_its_general_path_does(name, mutate):
    """The fast path takes only the lines that are indented by two spaces."""
    text, chance = (FIXTURES / f"{name}.hlo").read_text(), random.Random(name)
    for mutated in [text, *(mutate(text, chance) for _ in range(25))]:
        assert outcome_of(mutated) == outcome_of(re.sub(r"\n  (?=[%R])", "\n \t", mutated))
