"""Works out the bytes in use at each step of the schedule, and the buffers live at the peak."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from ...ir.buffer_assignment import Assignment, Slot, Totals
from ...ir.module import Instruction, Module
from ..instructions.kinds import title_of
from .estimate import bytes_along, estimate_placement
from .liveness import Liveness, Value

_ESTIMATED = "An estimate by liveness: the text does not say where XLA put its buffers."
_NOT_COMPILED = "An estimate by liveness before fusion, which removes most temporaries."
_ABRIDGED = "There are very many calls, so the temporaries of the later repeats are left out."
_ESTIMATED_LIVENESS = "The totals are XLA's. What is live at each step is an estimate."


@dataclass(frozen=True)
class Buffer:
    """An array in memory, with its size in bytes."""

    value: Value
    size: int
    role: str
    """``argument``, ``result`` or ``temporary``."""

    @property
    def operation(self) -> str:
        writer = self.value.writer
        return (writer.opcode == "parameter" and writer.op_name) or title_of(writer)


@dataclass(frozen=True)
class Footprint:
    """The memory of one run: its totals, its use at each step, and the buffers at its peak."""

    totals: Totals
    is_estimated: bool
    note: str | None
    """A sentence that says which numbers are estimates, if any are."""
    steps: list[Instruction]
    live_bytes: list[int]
    """The bytes in use at each step. It has one item even if there are no steps."""
    peak: int
    """The first step at which the most bytes are in use."""
    buffers: list[Buffer]
    """The buffers that are live at the peak, the largest first."""
    liveness: Liveness


def footprint_of(module: Module, assignment: Assignment | None, *, is_compiled: bool) -> Footprint:
    live = Liveness(module)
    known = assignment.slots if assignment else {}
    slots = {v: slot for v in live.values if (slot := known.get((v.writer.name, v.index)))}
    totals, note = assignment and assignment.totals, None
    if not slots or not totals:
        slots, estimate = estimate_placement(module, live)
        note = _ESTIMATED_LIVENESS if totals else _ESTIMATED if is_compiled else _NOT_COMPILED
        totals = totals or estimate
    if live.is_abridged:
        note = f"{note or ''} {_ABRIDGED}".strip()

    arguments = {value for arrays in live.arguments for value in arrays.values()}
    results = set(live.results.values())
    ranges = _live_ranges(slots, arguments, last_step=max(len(live.steps) - 1, 0))
    curve = bytes_along([(a, b, slots[v].size) for v, (a, b) in ranges.items()], len(live.steps))
    peak = curve.index(max(curve))
    buffers = [
        Buffer(
            value,
            slots[value].size,
            "argument" if value in arguments else "result" if value in results else "temporary",
        )
        for value, (first, last) in ranges.items()
        if first <= peak <= last and slots[value].size
    ]
    # Among buffers of one size, those that the program writes are listed before its arguments.
    buffers.sort(key=lambda buffer: (-buffer.size, -buffer.value.start, buffer.role == "argument"))
    return Footprint(totals, assignment is None, note, live.steps, curve, peak, buffers, live)


def _live_ranges(
    slots: dict[Value, Slot], arguments: set[Value], last_step: int
) -> dict[Value, tuple[int, int]]:
    """The first and last step at which each value is in its slot. A slot holds one at a time."""
    by_slot: dict[tuple[int, int], list[Value]] = defaultdict(list)
    for value, slot in slots.items():
        by_slot[slot.allocation, slot.offset].append(value)
    ranges = {}
    for values in by_slot.values():
        for value, following in zip(values, [*values[1:], None], strict=True):
            # The caller holds on to an argument that it has not donated.
            last = last_step if value in arguments and not following else value.end
            last = min(last, following.start - 1) if following else last
            if last >= value.start:
                ranges[value] = value.start, last
    return ranges
