"""Finds a scan that multiplies by large weights on each trip, only to stack the results."""

from __future__ import annotations

from collections.abc import Iterator

from ...analysis.jaxpr.graph import Op, reachable
from ...analysis.program_analysis import StageAnalysis
from ...compilation.stages import JAXPR, OPTIMIZED
from ..finding import LARGE, Finding
from ..gains import parts_at, seconds_of
from ..wording import ROUNDING, at_other_line, call_of, sized

STAGES = (OPTIMIZED,)
NEEDS = (JAXPR,)
REMEDY = "apply that layer once, after the loop"

_FEWEST_TRIPS = 16
_MOST_ROWS = 8
"""With more rows on each trip, a matmul can be as fast in the loop as after it."""
_SAVED = 0.5


def check(analysis: StageAnalysis) -> Iterator[Finding]:
    jaxpr = analysis.jaxpr
    for op in jaxpr.all("dot_general"):
        if not (loop := op.loop) or op.is_backward or op.runs < _FEWEST_TRIPS * max(loop.runs, 1):
            continue
        rows, weights = sorted(op.inputs, key=lambda operand: operand.size)
        is_shared = weights.loop is not loop or weights in jaxpr.invariant
        if (
            is_shared
            and (weights.shape.nbytes or 0) >= LARGE
            and rows.size * op.size <= _MOST_ROWS**2 * weights.size
            and _is_only_stacked(op)
            and _reads_the_carry(rows)
            and (seconds := seconds_of(analysis, op))
        ):
            yield Finding(
                "warning",
                f"{call_of(op)} reads all of {sized(weights)} on each of "
                f"{op.runs / max(loop.runs, 1):,.0f} trips of {call_of(loop)}"
                f"{at_other_line(loop, op.origin.source)}, and no later trip needs the result. "
                f"Stack its input, {rows.shape.without_layout}, and apply that layer to the stack "
                f"after the loop. {ROUNDING}",
                list(dict.fromkeys(part.kernel for part in parts_at(analysis, op))),
                op.origin.source,
                saves={"seconds": _SAVED * seconds},
                operations=(op,),
            )


def _is_only_stacked(op: Op) -> bool:
    """Whether no carry depends on the result, and the loop stacks something at least as large.

    If only smaller values are stacked, then doing the work inside the loop saves memory.
    """
    later = reachable([op], lambda o: o.users if o.loop is op.loop else ())
    if any(o.escapes for o in later if o.loop is op.loop):
        return False
    stacks = (o for o in later if o.primitive == "loop_result" and o.inputs[1] is op.loop)
    return any(stack.inputs[0].size >= op.size for stack in stacks)


def _reads_the_carry(op: Op) -> bool:
    """Whether it depends on the loop's state. A loop with none, as ``lax.map``, saves memory."""
    earlier = reachable([op], lambda o: o.inputs if o.loop is op.loop else ())
    return any(o.primitive == "carry" and o.loop is op.loop for o in earlier)
