"""Reads XLA's buffer assignment (where in memory each array goes) from a dump or a proto."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import NamedTuple

from .module import Module, fusion_bodies
from .shape import Index
from .syntax import integers_in
from .wire import integers, last_values, messages, packed, string

_ALLOCATION = re.compile(r"^allocation (\d{1,9}): (?:0x\w+, )?size (\d{1,19})(.*)", re.MULTILINE)
_VALUE = re.compile(
    r"^ value: <\d+ ([^\s{]+)(?:\{([\d,]{0,200})\})?[^>]*> \(size=(\d{1,19}),offset=(\d{1,19})\)",
    re.MULTILINE,
)


class Totals(NamedTuple):
    """Bytes on one device, as ``memory_analysis()`` counts them."""

    arguments: int
    outputs: int
    temporaries: int
    aliases: int

    @property
    def total(self) -> int:
        return self.arguments + self.outputs + self.temporaries - self.aliases


class Slot(NamedTuple):
    allocation: int
    offset: int
    size: int


@dataclass(frozen=True)
class Assignment:
    totals: Totals
    slots: dict[tuple[str, Index], Slot]
    """By instruction name and tuple index. Only arrays in the device's main memory have a slot."""


@dataclass(frozen=True)
class _Allocation:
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
    # The numbers here are field numbers in XLA's hlo.proto.
    locations = {}
    for buffer in map(last_values, messages(proto, 1)):
        location = last_values(buffer.get(3, b""))
        if name := names.get(location.get(4, 0)):
            locations[buffer.get(1, 0)] = name, tuple(packed(location.get(3, b"")))
    for allocation in messages(proto, 3):
        properties = integers(allocation)
        number, size, is_local, is_argument, is_output, colour, is_constant = (
            properties.get(field, 0) for field in (1, 2, 3, 5, 7, 8, 12)
        )
        if not (is_local or colour or is_constant):
            slots = {
                locations[key]: Slot(number, piece.get(2, 0), piece.get(3, 0))
                for piece in map(integers, messages(allocation, 9))
                if (key := piece.get(1, 0)) in locations
            }
            yield _Allocation(size, bool(is_argument), bool(is_output), slots)


def _instruction_names(module_proto: bytes, module: Module) -> dict[int, str]:
    """Returns the name of each instruction outside fusions, by its id.

    Fused instructions are skipped because they own no memory and make up most of a module.
    """
    fused = {computation.name for computation in fusion_bodies(module)}
    computations = (c for c in messages(module_proto, 3) if string(c, 1) not in fused)
    return {integers(i).get(35, 0): string(i, 1) for c in computations for i in messages(c, 2)}


def _assignment(allocations: Iterable[_Allocation]) -> Assignment | None:
    sizes: Counter[tuple[bool, bool]] = Counter()
    slots = {}
    for allocation in allocations:
        sizes[allocation.is_argument, allocation.is_output] += allocation.size
        slots.update(allocation.slots)
    both = sizes[True, True]
    totals = Totals(sizes[True, False] + both, sizes[False, True] + both, sizes[False, False], both)
    return Assignment(totals, slots) if slots else None
