"""Reads XLA's buffer assignment (where in memory each array goes) from a dump or a proto."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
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
    _, *parts = _ALLOCATION.split(text)
    allocations = []
    for number, size, properties, values in zip(*[iter(parts)] * 4, strict=True):
        if not re.search(r", (?:constant|thread-local|color [1-9])", properties):
            slots = {
                (name, tuple(integers_in(index))): Slot(int(number), int(offset), int(length))
                for name, index, length, offset in _VALUE.findall(values)
            }
            allocations.append(
                _Allocation(
                    int(size), ", parameter " in properties, "maybe-live-out" in properties, slots
                )
            )
    return _assignment(allocations)


def assignment_from_proto(proto: bytes, module_proto: bytes, module: Module) -> Assignment | None:
    try:
        return _assignment(_allocations(proto, _instruction_names(module_proto, module)))
    except (ValueError, TypeError):
        return None


def _allocations(proto: bytes, names: dict[int, str]) -> list[_Allocation]:
    # The numbers here are field numbers in XLA's hlo.proto.
    locations = {}
    for buffer in map(last_values, messages(proto, 1)):
        location = last_values(buffer.get(3, b""))
        index = tuple(packed(location.get(3, b"")))
        locations[buffer.get(1, 0)] = names.get(location.get(4, 0), ""), index
    allocations = []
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
            allocations.append(_Allocation(size, bool(is_argument), bool(is_output), slots))
    return allocations


def _instruction_names(module_proto: bytes, module: Module) -> dict[int, str]:
    """Returns the name of each instruction outside fusions, by its id.

    Fused instructions are skipped because they own no memory and make up most of a module.
    """
    fused = {computation.name for computation in fusion_bodies(module)}
    computations = (c for c in messages(module_proto, 3) if string(c, 1) not in fused)
    return {integers(i).get(35, 0): string(i, 1) for c in computations for i in messages(c, 2)}


def _assignment(allocations: list[_Allocation]) -> Assignment | None:
    def size(chosen: Iterable[_Allocation]) -> int:
        return sum(allocation.size for allocation in chosen)

    totals = Totals(
        size(a for a in allocations if a.is_argument),
        size(a for a in allocations if a.is_output),
        size(a for a in allocations if not a.is_argument and not a.is_output),
        size(a for a in allocations if a.is_argument and a.is_output),
    )
    slots = {key: slot for allocation in allocations for key, slot in allocation.slots.items()}
    return Assignment(totals, slots) if slots else None
