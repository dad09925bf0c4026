"""Reads XLA's buffer assignment (where in memory each array goes) from a dump or a proto."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import NamedTuple

from . import hlo_proto as pb
from .module import Module, fusion_bodies
from .shape import Index
from .syntax import integers_in
from .wire import integers, last_values, messages, packed, string

_ALLOCATION = re.compile(r"^allocation (\d{1,9}): (?:0x\w+, )?size (\d{1,19})(.*)", re.MULTILINE)
_VALUE = re.compile(
    r"^ value: <\d+ ([^\s{]+)(?:\{([\d,]{0,200})\})?[^>]*> \(size=(\d{1,19}),offset=(\d{1,19})\)",
    re.MULTILINE,
)
_MARKS_OF_OTHER_MEMORY = (
    pb.ALLOCATION_IS_THREAD_LOCAL,
    pb.ALLOCATION_IS_CONSTANT,
    pb.ALLOCATION_COLOR,
)
"""An allocation with any of these is no part of the main memory that a run needs."""


class Totals(NamedTuple):
    """The memory of one run, in bytes on one device, as ``memory_analysis()`` counts it."""

    arguments: int
    outputs: int
    temporaries: int
    aliases: int

    @property
    def total(self) -> int:
        return self.arguments + self.outputs + self.temporaries - self.aliases


class Slot(NamedTuple):
    """Where one array is in memory: its allocation's number, and the bytes that it takes there."""

    allocation: int
    offset: int
    size: int


@dataclass(frozen=True)
class Assignment:
    """XLA's buffer assignment for one module."""

    totals: Totals
    slots: dict[tuple[str, Index], Slot]
    """By instruction name and tuple index. Only arrays in the device's main memory have a slot."""


@dataclass(frozen=True)
class _Allocation:
    """One block of memory that XLA allocates, and the arrays that it puts there."""

    size: int
    is_argument: bool
    is_output: bool
    slots: dict[tuple[str, Index], Slot]


def assignment_from_text(text: str) -> Assignment | None:
    return _assignment(_allocations_in_text(text))


def _allocations_in_text(text: str) -> Iterator[_Allocation]:
    for head, following in pairwise(chain(_ALLOCATION.finditer(text), [None])):
        if head and not re.search(r", (?:constant|thread-local|color [1-9])", head[3]):
            number, size, properties = head.groups()
            values = _VALUE.findall(text, head.end(), following.start() if following else len(text))
            slots = {
                (name, tuple(integers_in(index))): Slot(int(number), int(offset), int(length))
                for name, index, length, offset in values
            }
            is_argument, is_output = ", parameter " in properties, "maybe-live-out" in properties
            yield _Allocation(int(size), is_argument, is_output, slots)


def assignment_from_proto(proto: bytes, module_proto: bytes, module: Module) -> Assignment | None:
    try:
        return _assignment(_allocations(proto, _instruction_names(module_proto, module)))
    except (ValueError, TypeError):
        return None


def _allocations(proto: bytes, names: dict[int, str]) -> Iterator[_Allocation]:
    locations = {}
    for buffer in map(last_values, messages(proto, pb.ASSIGNMENT_LOGICAL_BUFFERS)):
        location = last_values(buffer.get(pb.BUFFER_DEFINED_AT, b""))
        if name := names.get(location.get(pb.LOCATION_INSTRUCTION_ID, 0)):
            index = tuple(packed(location.get(pb.LOCATION_SHAPE_INDEX, b"")))
            locations[buffer.get(pb.BUFFER_ID, 0)] = name, index
    for allocation in messages(proto, pb.ASSIGNMENT_ALLOCATIONS):
        properties = integers(allocation)
        if any(map(properties.get, _MARKS_OF_OTHER_MEMORY)):
            continue
        number = properties.get(pb.ALLOCATION_INDEX, 0)
        slots = {
            locations[key]: Slot(
                number, piece.get(pb.ASSIGNED_OFFSET, 0), piece.get(pb.ASSIGNED_SIZE, 0)
            )
            for piece in map(integers, messages(allocation, pb.ALLOCATION_ASSIGNED))
            if (key := piece.get(pb.ASSIGNED_BUFFER_ID, 0)) in locations
        }
        yield _Allocation(
            size=properties.get(pb.ALLOCATION_SIZE, 0),
            is_argument=bool(properties.get(pb.ALLOCATION_IS_ENTRY_PARAMETER)),
            is_output=bool(properties.get(pb.ALLOCATION_MAYBE_LIVE_OUT)),
            slots=slots,
        )


def _instruction_names(module_proto: bytes, module: Module) -> dict[int, str]:
    """Returns the name of each instruction outside fusions, by its id.

    Fused instructions are skipped because they own no memory and make up most of a module.
    """
    fused = {computation.name for computation in fusion_bodies(module)}
    return {
        integers(i).get(pb.INSTRUCTION_ID, 0): string(i, pb.INSTRUCTION_NAME)
        for computation in messages(module_proto, pb.MODULE_COMPUTATIONS)
        if string(computation, pb.COMPUTATION_NAME) not in fused
        for i in messages(computation, pb.COMPUTATION_INSTRUCTIONS)
    }


def _assignment(allocations: Iterable[_Allocation]) -> Assignment | None:
    sizes: Counter[tuple[bool, bool]] = Counter()
    slots = {}
    for allocation in allocations:
        sizes[allocation.is_argument, allocation.is_output] += allocation.size
        slots.update(allocation.slots)
    both = sizes[True, True]
    totals = Totals(sizes[True, False] + both, sizes[False, True] + both, sizes[False, False], both)
    return Assignment(totals, slots) if slots else None
