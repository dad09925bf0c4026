"""Classifies an instruction by the kind of work that it does, and gives it a short title."""

from __future__ import annotations

import re
from functools import lru_cache
from itertools import chain
from typing import Literal

from ...ir.jaxpr import Equation
from ...ir.module import Computation, Instruction, callers_in, opcodes_in
from ..cost.library_calls import target_of
from ..cost.trip_counts import trip_count

Kind = Literal[
    "matmul",
    "custom",
    "communication",
    "control",
    "reduce",
    "elementwise",
    "movement",
    "input",
    "plumbing",
]

_OPCODES: dict[Kind, str] = {
    "matmul": "dot convolution ragged-dot scaled-dot fft cholesky triangular-solve",
    "custom": "custom-call",
    "communication": "all-gather all-reduce all-to-all ragged-all-to-all reduce-scatter "
    "collective-permute collective-broadcast collective-reduce send recv infeed outfeed",
    "control": "while conditional call async",
    "reduce": "reduce reduce-window select-and-scatter scatter sort topk scan map "
    "batch-norm-training batch-norm-inference batch-norm-grad",
    "elementwise": "",
    "movement": "copy transpose reshape dynamic-reshape broadcast slice dynamic-slice "
    "dynamic-update-slice gather concatenate pad reverse shuffle iota",
    "input": "parameter constant partition-id replica-id",
    "plumbing": "tuple get-tuple-element bitcast after-all add-dependency opt-barrier domain",
}
KINDS = tuple(_OPCODES)
"""Every kind, the most significant first. A fusion takes the first kind that its body has."""

_KIND_OF = {opcode: kind for kind, opcodes in _OPCODES.items() for opcode in opcodes.split()}
_ASYNC_SUFFIX = re.compile(r"-(?:start|update|done)$")
_MATMUL_CALL = re.compile(r"gemm|matmul|\$conv|\$fmha|lapack_|solver", re.IGNORECASE)
_SHORT_NAMES = {
    "concatenate": "concat",
    "convolution": "conv",
    "cosine": "cos",
    "divide": "div",
    "dynamic-update-slice": "update-slice",
    "exponential": "exp",
    "maximum": "max",
    "minimum": "min",
    "multiply": "mul",
    "negate": "neg",
    "sine": "sin",
    "subtract": "sub",
}
# Most fusions have these opcodes, so they come last in the choice of words for a title.
_COMMONPLACE = {"add", "subtract", "multiply", "negate", "convert", "compare", "select"}
_INCIDENTAL = {"broadcast", "reshape", "iota"}
_SLICING = {"dynamic-slice", "dynamic-update-slice", "gather"}
_WORDS_IN_A_TITLE = 3


def opcodes_of_kind(kind: Kind) -> frozenset[str]:
    return frozenset(_OPCODES[kind].split())


def kind_of(instruction: Instruction) -> Kind:
    opcode = instruction.opcode
    if kind := _kind_of_opcode(opcode):
        return kind
    if opcode.startswith("custom-call"):
        return "matmul" if _MATMUL_CALL.search(target_of(instruction)) else "custom"
    called = instruction.called
    if len(called) == 1 and (kind := _kind_of_opcodes(opcodes_in(called[0]))):
        return kind
    inside = (i for i in fused_in(instruction) if not (i.called and _is_fusion(i)))
    return min(map(kind_of, inside), key=KINDS.index, default="elementwise")


@lru_cache(maxsize=1024)
def _kind_of_opcode(opcode: str) -> Kind | None:
    """An opcode's kind. ``None`` for a fusion or a custom call, where it depends on what runs."""
    plain = _ASYNC_SUFFIX.sub("", opcode)
    return None if plain in ("fusion", "custom-call") else _KIND_OF.get(plain, "elementwise")


def _is_fusion(i: Instruction) -> bool:
    """Whether it is a fusion, or the start, an update or the end of an asynchronous one."""
    return _ASYNC_SUFFIX.sub("", i.opcode) == "fusion"


@lru_cache(maxsize=1024)
def _kind_of_opcodes(opcodes: frozenset[str]) -> Kind | None:
    """The most significant of their kinds, or ``None`` if the opcodes alone do not tell."""
    kinds = set(map(_kind_of_opcode, opcodes))
    return None if None in kinds else next(kind for kind in KINDS if kind in kinds)


def title_of(instruction: Instruction) -> str:
    """A few words for what an instruction does, which a name like ``ynn_fusion.3`` does not say."""
    opcode = instruction.opcode
    if isinstance(instruction, Equation):
        return _equation_title(instruction)
    if opcode == "fusion":
        return _fusion_title(instruction)
    if opcode == "custom-call":
        return target_of(instruction) or opcode
    if opcode == "while" and (trips := trip_count(instruction)) is not None:
        return f"while ×{trips}"
    if opcode == "call" and instruction.called:
        return f"call {instruction.called[0].name.partition('.')[0]}"
    if len(instruction.called) == 1 and (word := _single_operation(instruction.called[0])):
        return f"{opcode} {word}"
    return opcode


def short_name(opcode: str) -> str:
    return _SHORT_NAMES.get(opcode, opcode)


def _equation_title(equation: Equation) -> str:
    if equation.opcode == "call":
        name = str(equation.params.get("name") or equation.primitive)
        # A function that JAX itself jitted has no frames of its own, and goes by its public name.
        made, inside = equation.metadata, equation.called[0].instructions
        is_jaxs = all(len(i.metadata.frames) <= len(made.frames) for i in inside)
        return made.calls[-1] if made.calls and is_jaxs else name
    trips = trip_count(equation) if equation.opcode == "while" else None
    return equation.primitive if trips is None else f"{equation.primitive} ×{trips}"


def fused_in(fusion: Instruction) -> list[Instruction]:
    """The instructions in a fusion and in the fusions nested in it, each once."""
    bodies, seen = list(fusion.called), set(fusion.called)
    for body in bodies:  # the list grows during the loop
        for inner in (c for i in callers_in(body) if _is_fusion(i) for c in i.called):
            if inner not in seen:
                seen.add(inner)
                bodies.append(inner)
    every = list(chain.from_iterable(body.instructions for body in bodies))
    return [i for i in every if i.opcode != "fusion"] if len(bodies) > 1 else every


def _fusion_title(fusion: Instruction) -> str:
    body = fused_in(fusion)
    has_arrays = any(instruction.shape.extents for instruction in body)
    # In a fusion that has arrays, arithmetic on scalars only computes indices.
    on_data = [i.opcode for i in body if i.shape.size != 1 or i.called or not has_arrays]
    return _title_of_opcodes(tuple(dict.fromkeys([i.opcode for i in body])), frozenset(on_data))


@lru_cache(maxsize=1024)
def _title_of_opcodes(opcodes: tuple[str, ...], on_data: frozenset[str]) -> str:
    work = [op for op in opcodes if _KIND_OF.get(op) not in ("input", "plumbing")]
    work = [op for op in work if op in on_data and op not in _INCIDENTAL] or work
    # A tie goes to the opcode nearest the result, which is the more informative.
    shown = sorted(work, key=lambda op: (_rank(op), -work.index(op)))[:_WORDS_IN_A_TITLE]
    title = " · ".join(short_name(op) for op in work if op in shown) or "fusion"
    return f"{title} …" if len(work) > len(shown) else title


def _rank(opcode: str) -> tuple[bool, int]:
    """A sort key that puts first the opcodes that say the most about a fusion."""
    kind = "elementwise" if opcode in _SLICING else _KIND_OF.get(opcode, "elementwise")
    return opcode in _COMMONPLACE or kind == "movement", KINDS.index(kind)


def _single_operation(computation: Computation) -> str | None:
    root = computation.root
    if root.operands and all(
        i is root or i.opcode == "parameter" for i in computation.instructions
    ):
        return short_name(root.opcode)
    return None
