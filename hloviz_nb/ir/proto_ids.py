"""Renumbers the instructions of an older ``HloModuleProto`` as newer XLA numbers them.

Older XLA counts instructions across the module, and newer XLA within each computation. Given old
ids, it makes room for every lower id in each computation, which can take tens of gigabytes.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from . import hlo_proto as pb
from .wire import encode_field, encode_varint, integers, messages, packed, spans

_LOCAL_BITS = 32
_MOST_WASTED_SLOTS = 10**7


def with_local_ids(module: bytes) -> bytes:
    """The module renumbered, if its ids would waste much memory, and otherwise as it is."""
    computations = [(c, integers(c)) for c in messages(module, pb.MODULE_COMPUTATIONS)]
    roots = (numbers.get(pb.COMPUTATION_ROOT_ID, 0) for _, numbers in computations)
    if sum(root % 2**_LOCAL_BITS for root in roots) < _MOST_WASTED_SLOTS:
        return module
    new_ids = {
        integers(instruction).get(pb.INSTRUCTION_ID, 0): (
            numbers.get(pb.COMPUTATION_ID, 0) << _LOCAL_BITS | n
        )
        for computation, numbers in computations
        for n, instruction in enumerate(messages(computation, pb.COMPUTATION_INSTRUCTIONS))
    }

    def renumber(ids: int | bytes) -> int | bytes:
        if isinstance(ids, int):
            return new_ids.get(ids, ids)
        return b"".join(encode_varint(new_ids.get(old, old)) for old in packed(ids))

    edit_instruction = _editing(
        {
            pb.INSTRUCTION_ID: renumber,
            pb.INSTRUCTION_OPERAND_IDS: renumber,
            pb.INSTRUCTION_CONTROL_PREDECESSOR_IDS: renumber,
        }
    )
    edit_computation = _editing(
        {pb.COMPUTATION_INSTRUCTIONS: edit_instruction, pb.COMPUTATION_ROOT_ID: renumber}
    )
    edit_sequence = _editing({pb.SEQUENCE_INSTRUCTION_IDS: renumber})
    edit_schedule = _editing({pb.SCHEDULE_SEQUENCES: _editing({pb.MAP_ENTRY_VALUE: edit_sequence})})
    edit_module = _editing(
        {pb.MODULE_COMPUTATIONS: edit_computation, pb.MODULE_SCHEDULE: edit_schedule}
    )
    return edit_module(module)


def _editing(edits: Mapping[int, Callable[[Any], int | bytes]]) -> Callable[[bytes], bytes]:
    """A function that copies a message, with each of these fields passed through its edit."""

    def edit(message: bytes) -> bytes:
        return b"".join(
            encode_field(number, edits[number](value)) if number in edits else message[start:end]
            for number, value, start, end in spans(message)
        )

    return edit
