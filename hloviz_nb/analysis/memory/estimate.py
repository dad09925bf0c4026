"""Estimates a buffer assignment, for a module that comes without XLA's."""

from __future__ import annotations

from collections import defaultdict
from itertools import accumulate

from ...ir.buffer_assignment import Slot, Totals
from ...ir.module import Instruction, Module, opcodes_in
from ..cost.bytes_accessed import WRITES_A_PART
from ..instructions.kinds import kind_of
from .aliases import aliases_in
from .liveness import Liveness, Value

_IN_PLACE = (*WRITES_A_PART, "sort")
_POINTER_BYTES = 8
_MOST_REUSED_RESULTS = 256
_MOST_BITS = 16_384
"""The longest bit mask of steps. In a longer schedule, one bit stands for several steps."""


def estimate_placement(module: Module, live: Liveness) -> tuple[dict[Value, Slot], Totals]:
    sizes = {v: v.shape.padded_nbytes or 0 for v in live.values if v.shape.is_in_main_memory}
    arguments = {value for arrays in live.arguments for value in arrays.values() if value in sizes}
    results = [value for value in live.results.values() if value in sizes]
    donations = [(a, r) for a, r in _donations(module, live) if a in sizes]
    undonated = arguments - {argument for argument, _ in donations}

    # Union-find: values that share a buffer have the same leader.
    leaders = {value: value for value in sizes}

    def leader(value: Value) -> Value:
        while leaders[value] is not value:
            leaders[value] = value = leaders[leaders[value]]
        return value

    for a, b in [*live.same_buffer, *_overwrites(live, undonated), *donations]:
        if a in sizes and b in sizes and a not in undonated and sizes[a] == sizes[b]:
            leaders[leader(b)] = leader(a)
    sharing: dict[Value, list[Value]] = defaultdict(list)
    for value in sizes:
        sharing[leader(value)].append(value)

    arguments_and_results = set(map(leader, [*arguments, *results]))
    spans = [
        (min(v.start for v in values), max(v.end for v in values), sizes[first])
        for first, values in sharing.items()
        if first not in arguments_and_results
    ]
    result_buffers = [
        (min(v.start for v in sharing[first]), sizes[first])
        for first in arguments_and_results - set(map(leader, arguments))
    ]
    totals = Totals(
        sum(map(sizes.__getitem__, arguments)),
        sum(map(sizes.__getitem__, results))
        + _POINTER_BYTES * len(module.entry.root.shape.elements),
        max(bytes_along(_outside_results(spans, result_buffers, len(live.steps)), len(live.steps))),
        sum(sizes[argument] for argument, _ in donations),
    )
    slots = {
        value: Slot(n, 0, sizes[value])
        for n, group in enumerate(sharing.values())
        for value in group
    }
    return slots, totals


def _donations(module: Module, live: Liveness) -> list[tuple[Value, Value]]:
    pairs = (
        (live.arguments[alias.parameter].get(alias.element), live.results.get(alias.output))
        for alias in aliases_in(module)
    )
    return [(argument, result) for argument, result in pairs if argument and result]


def _overwrites(live: Liveness, undonated: set[Value]) -> list[tuple[Value, Value]]:
    """Pairs of an operand and the result that may be written over it.

    A kernel that works in place may overwrite an operand that it is the last to read.
    """
    found = []
    taken = set(undonated)
    for value in live.values:
        fitting = [
            v
            for arrays in live.inputs.get(value.writer, ())
            for v in arrays.values()
            if v.end == value.start and v not in taken and _fits(v, value)
        ]
        if fitting and works_in_place(value.writer):
            found.append((fitting[0], value))
            taken.add(fitting[0])
    return found


def _fits(operand: Value, result: Value) -> bool:
    """Whether a result could be written over an operand.

    A library's kernel may get that operand through a bitcast, so there only the sizes must match.
    """
    if _is_aliasing(result.writer):
        return operand.shape.nbytes == result.shape.nbytes
    return operand.shape == result.shape


def _is_aliasing(i: Instruction) -> bool:
    return "output_to_operand_aliasing" in i.attributes


def works_in_place(i: Instruction) -> bool:
    if i.opcode in _IN_PLACE or _is_aliasing(i):
        return True
    if i.opcode == "fusion" and any(opcodes_in(c).intersection(_IN_PLACE) for c in i.called):
        return True
    return kind_of(i) == "elementwise" and i.attributes.get("kind") != "kCustom"


Span = tuple[int, int, int]
"""The first and last step at which a buffer is live, and its size in bytes."""


def _outside_results(
    spans: list[Span], result_buffers: list[tuple[int, int]], steps: int
) -> list[Span]:
    """The temporaries that need memory of their own.

    XLA puts temporaries, the largest first, into the buffers of results that are not yet written.
    ``result_buffers`` has the step at which each of those is first written, and its size.
    """
    stride = steps // _MOST_BITS + 1

    def bits(first: int, last: int) -> int:
        return (2 << last // stride) - (1 << first // stride)

    largest = sorted(result_buffers, key=lambda b: (-b[1], -b[0]))[:_MOST_REUSED_RESULTS]
    taken = [bits(start, steps) for start, _ in largest]
    remaining = []
    for first, last, size in sorted(spans, key=lambda span: -span[2]):
        live_steps = bits(first, last)
        free = next((n for n, used in enumerate(taken) if not used & live_steps), None)
        if free is not None and largest[free][1] >= size:
            taken[free] |= live_steps
        else:
            remaining.append((first, last, size))
    return remaining


def bytes_along(spans: list[Span], steps: int) -> list[int]:
    """The total size of the live spans at each step."""
    changes = [0] * (max(steps, 1) + 1)
    for first, last, size in spans:
        changes[first] += size
        changes[last + 1] -= size
    return list(accumulate(changes[:-1]))
