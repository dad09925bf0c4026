import csv
import gzip
import io
import os
import random
import subprocess
import sys
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest
from jaxlib.mlir.dialects import stablehlo
from support.helpers import FIXTURES, XLA_FIELDS, combinations, documents_in, program_of

from hloviz_nb import HloError, load_hlo
from hloviz_nb.cli import main
from hloviz_nb.document.packing import pack_document
from hloviz_nb.readers import formats, jaxlib
from hloviz_nb.support.child_process import CrashError, run_in_child

FLOW = (FIXTURES / "control_flow.hlo").read_text()


def graph_of(program):
    return {i.name: [o.name for o in i.operands] for i in program.module.all_instructions()}


def wrapped(message):
    """As the first field of another protobuf message."""
    length, rest = bytearray(), len(message)
    while rest >= 0x80:
        length.append(rest & 0x7F | 0x80)
        rest >>= 7
    return b"\x0a" + length + bytes([rest]) + message


@pytest.fixture(scope="module")
def lowered():
    return jax.jit(lambda x: jnp.tanh(x @ x.T)).lower(jnp.ones((3, 4)))


@pytest.fixture(scope="module")
def proto(lowered):
    return lowered.compile().runtime_executable().hlo_modules()[0].as_serialized_hlo_module_proto()


@pytest.mark.slow
def test_protos(lowered, proto):
    for data in (proto, wrapped(proto), gzip.compress(wrapped(wrapped(proto)))):
        assert graph_of(load_hlo(bytes(data))) == graph_of(load_hlo(lowered.compile()))


def test_scripts_beside_a_file_are_not_run(proto, tmp_path, monkeypatch):
    for name in ("jax", "pickle", "pygraphviz"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('a script of the user ran')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(filter(None, sys.path)))  # as in the command
    assert "</svg>" in load_hlo(proto).save("a.svg").read_text()


def test_a_proto_that_is_corrupt_or_slow(proto, monkeypatch):
    for data in (proto[:100], wrapped(proto)[:-1], b"\x0a\x01a\x12\x01b"):
        with pytest.raises(HloError, match="is no HloProto"):
            load_hlo(data)
    monkeypatch.setattr(jaxlib, "JAXLIB_SECONDS", 0.001)
    with pytest.raises(HloError, match="did not finish"):
        load_hlo(proto)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_child_is_stopped_at_its_memory_limit(tmp_path):
    with (tmp_path / "large").open("wb") as file:
        file.truncate(2**27)
    read = partial(run_in_child, (tmp_path / "large").read_bytes, seconds=300)
    assert len(read(memory_bytes=2**31)) == 2**27
    with pytest.raises(CrashError, match="ran out of memory"):
        read(memory_bytes=2**27)


@pytest.mark.slow
def test_stablehlo_as_text_and_as_bytecode(lowered):
    bytecode = io.BytesIO()
    lowered.compiler_ir().operation.write_bytecode(bytecode)
    text = lowered.as_text()
    portable = stablehlo.serialize_portable_artifact_str(text, stablehlo.get_current_version())
    expected = [i.opcode for i in load_hlo(lowered).module.all_instructions()]
    fenced = f"See:\n```mlir\n{lowered.as_text(debug_info=True)}```"
    for source in (fenced, f"INFO start\n{text}INFO end\n", bytecode.getvalue(), portable):
        program = load_hlo(source)
        assert "stablehlo.tanh" in program.text("stablehlo")
        assert [i.opcode for i in program.module.all_instructions()] == expected


def test_stablehlo_that_cannot_be_converted_still_shows(lowered, tmp_path):
    text = lowered.as_text().replace("stablehlo.tanh", "stablehlo.future")
    program = load_hlo(text)
    [document] = documents_in(program.save(tmp_path / "a.html").read_text())
    assert (program.stages, program.text()) == (("stablehlo",), text)
    assert "cannot convert" in document["programs"][0]["notes"][0]
    with pytest.raises(HloError, match="cannot convert"):
        _ = program.module


def test_a_real_dump(tmp_path):
    def small(x):
        return x + 1

    def large(x):
        return jnp.sort(jax.nn.softmax(x @ x))

    options = {
        "xla_dump_to": str(tmp_path),
        "xla_dump_hlo_as_text": True,
        "xla_dump_hlo_as_proto": True,
    }
    compiled = [jax.jit(f).lower(jnp.ones((4, 4))).compile(options) for f in (small, large)]
    program = load_hlo(tmp_path)
    assert program.stages == ("lowered", "optimized")
    assert graph_of(program) == graph_of(load_hlo(compiled[1]))
    [document] = documents_in(program.save(tmp_path / "a.html").read_text())
    assert [p["name"].partition(".")[2] for p in document["programs"]] == ["jit_large", "jit_small"]

    for path in tmp_path.glob("*small.before_optimizations.txt"):
        path.write_text("junk")
    [note] = load_hlo(tmp_path)._compilation.notes
    assert "small.before_optimizations.txt:1:1" in note


@pytest.mark.parametrize("after", ["sm_9.0_gpu_after", "cl_123.after", "after"])
def test_the_file_names_of_other_backends(after, tmp_path):
    middle = "cl_123." if after.startswith("cl_") else ""
    for name in (f"{middle}before_optimizations.txt", f"{after}_optimizations.txt"):
        (tmp_path / f"module_0007.jit_f.{name}").write_text(FLOW)
    assert load_hlo(tmp_path).stages == ("lowered", "optimized")


def test_a_gzip_without_end_or_cut_short(monkeypatch):
    monkeypatch.setattr(formats, "LARGEST_INPUT", 2**20)
    with pytest.raises(HloError, match="holds over 1 MiB"):
        load_hlo(gzip.compress(b" " * 2**20) * 500)
    with pytest.raises(HloError, match="damaged gzip"):
        load_hlo(gzip.compress(FLOW.encode())[:12])
    program = load_hlo(gzip.compress(FLOW.encode())[:-20])
    assert "gzip file is cut off" in program._compilation.notes[0]
    assert graph_of(program).items() < graph_of(load_hlo(FLOW)).items()


@pytest.mark.parametrize(
    "noise",
    [
        "INFO compiling HloModule flow, please wait\n",
        "stats {\n a: 1\n}\n",
        "shape = (8, 8)\n",
        "% echo done\n",
        "// CHECK: HloModule m\n",
    ],
)
def test_what_only_looks_like_hlo_is_passed_over(noise):
    program = load_hlo(noise + FLOW + noise)
    assert (graph_of(program), program._compilation.notes) == (graph_of(load_hlo(FLOW)), [])


def test_the_shorthand_for_tuple_elements():
    text = "ENTRY m {\np = ((f32[2], f32[2]), f32[2]) parameter(0)\na = f32[2] add(p#0#1, %p#1)\n}"
    assert graph_of(load_hlo(text)) == {
        "p": [],
        "p_element0": ["p"],
        "p_element0_element1": ["p_element0"],
        "p_element1": ["p"],
        "a": ["p_element0_element1", "p_element1"],
    }
    with pytest.raises(HloError, match="uses p#2, which is not defined"):
        load_hlo(text.replace("%p#1", "p#2"))


def test_an_entry_without_what_it_calls(tmp_path):
    text = program_of("scan_rnn").text()
    program = load_hlo(text[text.index("ENTRY") :])
    assert len(program.module.computations) == 1
    [document] = documents_in(program.save(tmp_path / "a.html").read_text())
    assert "lacks computations" in document["programs"][0]["notes"][0]
    assert "cut off" in load_hlo(FLOW[: FLOW.index("ENTRY") + 4])._compilation.notes[0]


def test_a_lone_computation():
    assert load_hlo("Look:\nf {\n  ROOT x = f32[] parameter(0)\n}\n").module.entry.name == "f"


def test_text_cut_off_anywhere_shows_what_is_there():
    text = program_of("scan_rnn").text()
    whole = graph_of(load_hlo(text))
    first = text.index("\n", text.index(" parameter("))
    for end in random.Random(0).sample(range(first + 1, len(text) - 4), 150):
        program = load_hlo(text[:end])
        assert "cut off" in program._compilation.notes[0]
        assert graph_of(program).items() <= whole.items()
        assert len(graph_of(program)) == text[: text.rfind("\n", 0, end)].count("\n  ")


def test_print_then_parse_is_the_identity():
    for program in (program_of("mixed_bag"), *map(load_hlo, sorted(FIXTURES.glob("*.hlo")))):
        for toggles in random.Random(0).sample(combinations(XLA_FIELDS), 12):
            text = program.text(**toggles)
            assert load_hlo(text).text(**toggles) == text


@pytest.mark.slow
def test_long_chains_and_deep_calls(tmp_path):
    chain = "".join(f"v{n + 1} = f32[] sine(v{n})\n" for n in range(100_000))
    program = load_hlo(f"ENTRY main {{\nv0 = f32[] parameter(0)\n{chain}}}")
    assert len(documents_in(program.save(tmp_path / "a.html").read_text())) == 1
    calls = "".join(f"c{n + 1} {{\nx = f32[] call(), to_apply=c{n}\n}}\n" for n in range(2000))
    with pytest.raises(HloError, match="calls nest over 64 deep"):
        load_hlo(f"c0 {{\nx = f32[] constant(0)\n}}\n{calls}")
    for hard_to_scan in ("/* a */ " * 5000, "\n" * 1_000_000):
        with pytest.raises(HloError, match="expected"):
            load_hlo(f"{hard_to_scan}\n?")


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["view", str(FIXTURES / "control_flow.hlo")]) == 0
    assert capsys.readouterr().out == f"{tmp_path / 'control_flow.hlo.html'}\n"

    command = [sys.executable, "-m", "hloviz_nb", "view", "-", "-o", "a.hlo"]
    subprocess.run(command, input=gzip.compress(FLOW.encode()), check=True)
    assert Path("a.hlo").read_text() == load_hlo(FLOW).text()
    assert main(["view", "a.hlo", "-o", "a.hlo"]) == 1
    result = subprocess.run(command, input="no\nHLO", text=True, capture_output=True)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert result.stderr.startswith("hloviz: <stdin>:1:1: expected a computation")


def corpus():
    if not (folder := os.environ.get("HLOVIZ_CORPUS")):
        return [pytest.param(None, None, marks=pytest.mark.skip(reason="HLOVIZ_CORPUS is not set"))]
    with Path(folder, "MANIFEST.tsv").open() as manifest:
        rows = {
            r["file"]: r for r in csv.DictReader(manifest, delimiter="\t", quoting=csv.QUOTE_NONE)
        }
    # A proto is read as XLA prints it, which is with async wrappers in shorthand.
    return [
        pytest.param(
            Path(folder, name), rows.get(name.replace(".pb", ".printed.hlo"), row), id=name
        )
        for name, row in rows.items()
        if row["kind"] != "aux"
    ]


@pytest.mark.parametrize(("path", "row"), corpus())
def test_a_corpus_of_real_files(path, row):
    program = load_hlo(path)
    assert pack_document(program._run).whole
    if row["text_instructions"]:
        instructions = list(program.module.all_instructions())
        counts = (
            len(program.module.computations),
            len(instructions),
            sum(len(i.operands) for i in instructions),
        )
        assert counts == tuple(
            int(row[f"text_{c}"]) for c in ("computations", "instructions", "operand_edges")
        )


def test_stablehlo_without_locations_has_no_lines():
    program = load_hlo(jax.jit(jax.lax.sin).lower(1.0).as_text())
    assert [i.source for i in program.module.all_instructions() if i.source] == []
