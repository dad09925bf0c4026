"""Finds loops that move a whole buffer on each trip, to make room for one new slice."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ...analysis.jaxpr.graph import SLICES, Op
from ...analysis.program_analysis import StageAnalysis
from ...compilation.stages import JAXPR, OPTIMIZED
from ...ir.metadata import Source
from ..finding import Finding
from ..gains import confirmed
from ..wording import call_of, sized

STAGES = (OPTIMIZED,)
NEEDS = (JAXPR,)
REMEDY = "write to a ring buffer"

_MOST_NEW = 1 / 16


def check(analysis: StageAnalysis) -> Iterator[Finding]:
    by_line: dict[Source | None, dict[Op, float]] = defaultdict(dict)
    for carry in analysis.jaxpr.all("carry"):
        shift = carry.next
        while shift and shift.equation.opcode in ("scatter", "dynamic-update-slice"):
            shift = shift.inputs[0]
        if (
            not shift
            or shift.primitive != "concatenate"
            or shift.origin.library_file
            or shift.is_backward
        ):
            continue
        moved = max(shift.inputs, key=lambda op: op.size)
        if (
            moved.primitive in SLICES
            and moved.inputs[0] is carry
            and moved.size >= (1 - _MOST_NEW) * carry.size
        ):
            by_line[shift.origin.source] |= dict.fromkeys([shift, moved, carry.next or shift], 0)
    for source, kept in by_line.items():
        shift = next(iter(kept))
        yield from confirmed(
            analysis,
            kept,
            source,
            f"{call_of(shift)} moves all of {sized(shift)} on each trip, to make room for one "
            "slice. Leave the rest in place, and write to a ring: `buffer.at[t % n].set(new)`. "
            "Its readers must then count from `t % n` too.",
        )
