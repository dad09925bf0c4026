"""Says what each buffer at the peak is for, and which line computed what it holds."""

from __future__ import annotations

from collections import defaultdict
from typing import Literal, NamedTuple

from ...ir.metadata import Metadata
from ...ir.module import Instruction
from ..instructions.arguments import argument_of
from ..instructions.scopes import scope_in
from ..source.attribution import Origins
from .footprint import Buffer, Footprint
from .liveness import Value

Purpose = Literal[
    "argument", "result", "saved for backward", "loop state", "workspace", "intermediate"
]


class ExplainedBuffer(NamedTuple):
    """A buffer, with what it is for and where its contents were computed."""

    buffer: Buffer
    purpose: Purpose
    origin: Metadata | None
    argument: str | None
    """The Python argument that it is a part of."""


def explain_buffers(footprint: Footprint, origins: Origins) -> list[ExplainedBuffer]:
    live = footprint.liveness
    readers: dict[Value, list[Instruction]] = defaultdict(list)
    for reader, inputs in live.inputs.items():
        for value in (value for arrays in inputs for value in arrays.values()):
            readers[value].append(reader)
    results = set(live.results.values())
    in_loops = {*live.next_trip, *live.next_trip.values()}

    def is_read_backward(reader: Instruction) -> bool:
        parts = (origin or origins.of(reader) for origin in origins.shares(reader))
        return any(scope_in(origin).direction == "backward" for origin in parts)

    def explained(buffer: Buffer) -> ExplainedBuffer:
        value, writer = buffer.value, buffer.value.writer
        if buffer.role == "argument":
            return ExplainedBuffer(
                buffer, "argument", None, argument_of(writer.op_name or writer.name)
            )
        # What a loop starts from is often zeros, which only make room for what it computes.
        filled = value
        while filled in live.next_trip:
            filled = live.next_trip[filled]
        origin = origins.of_result(filled.writer, filled.index)
        purpose: Purpose = "intermediate"
        if filled in results or value in results:
            purpose = "result"
        elif scope_in(origin).direction == "forward" and any(
            map(is_read_backward, readers[filled])
        ):
            purpose = "saved for backward"
        elif value in in_loops:
            purpose = "loop state"
        elif writer.opcode == "custom-call" and value.index and not readers[value]:
            purpose = "workspace"
        return ExplainedBuffer(buffer, purpose, origin, None)

    return list(map(explained, footprint.buffers))


def bytes_by_purpose(buffers: list[ExplainedBuffer]) -> list[tuple[Purpose, int]]:
    """The total bytes of the buffers with each purpose, the largest first."""
    sums: dict[Purpose, int] = defaultdict(int)
    for explained in buffers:
        sums[explained.purpose] += explained.buffer.size
    return sorted(sums.items(), key=lambda pair: -pair[1])
