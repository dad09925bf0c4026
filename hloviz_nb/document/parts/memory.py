"""The memory of one run on one device, for the Memory tab."""

from __future__ import annotations

from typing import TypedDict

from ...analysis.instructions.scopes import scope_name
from ...analysis.memory.purposes import ExplainedBuffer, Purpose
from ...errors import HloError
from ..context import StageContext
from ..schema import NotRequired, RowLink

_MOST_POINTS = 600


class Buffer(RowLink):
    """A buffer that is live at the peak."""

    shape: str
    bytes: int
    role: str
    purpose: NotRequired[Purpose]
    scope: NotRequired[str | None]
    argument: NotRequired[str | None]
    """The Python argument that it is a part of."""


class Scratch(RowLink):
    """The library kernel that may allocate the most outside XLA's plan."""

    bytes: int


class Memory(TypedDict):
    """A stage's memory: the totals, the curve, and the buffers at its peak."""

    arguments: int
    outputs: int
    temporaries: int
    aliases: int
    isEstimated: bool
    note: str | None
    steps: int
    curve: list[tuple[int, int, int]]
    """Points of step, live bytes and instruction. A long schedule has one for each stretch."""
    peakBytes: int
    buffers: list[Buffer]
    """The buffers that are live at the peak."""
    scratch: NotRequired[Scratch | None]


def encode_stage(context: StageContext) -> Memory | None:
    if not context.stage.has_buffers:
        return None
    try:
        found = context.analysis.footprint
    except HloError as error:
        context.notes.append(f"Memory is left out. {error}")
        return None
    steps, live_bytes, totals = found.steps, found.live_bytes, found.totals
    width = -(-len(live_bytes) // _MOST_POINTS)
    # Each stretch keeps its highest point, so that no peak is lost.
    tops = [
        max(range(start, min(start + width, len(live_bytes))), key=live_bytes.__getitem__)
        for start in range(0, len(steps), width)
    ]
    return {
        "arguments": totals.arguments,
        "outputs": totals.outputs,
        "temporaries": totals.temporaries,
        "aliases": totals.aliases,
        "isEstimated": found.is_estimated,
        "note": found.note,
        "steps": len(steps),
        "curve": [(step, live_bytes[step], context.numbers[steps[step]]) for step in tops],
        "peakBytes": live_bytes[found.peak],
        "buffers": [_buffer(context, buffer) for buffer in context.analysis.buffers],
        "scratch": _scratch(context),
    }


def _buffer(context: StageContext, explained: ExplainedBuffer) -> Buffer:
    buffer, purpose, origin, argument = explained
    return {
        **context.link(buffer.value.writer, origin),
        "shape": buffer.value.shape.without_layout,
        "bytes": buffer.size,
        "role": buffer.role,
        "purpose": purpose,
        "scope": None if argument else scope_name(origin),
        "argument": argument,
    }


def _scratch(context: StageContext) -> Scratch | None:
    if (scratch := context.analysis.scratch) is None:
        return None
    return {**context.link(scratch.kernel, scratch.origin), "bytes": scratch.nbytes}
