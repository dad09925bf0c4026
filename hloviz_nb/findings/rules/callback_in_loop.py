"""Finds host callbacks that run on every trip of a loop."""

from __future__ import annotations

from collections.abc import Iterator

from ...analysis.cost.estimate import calls_the_host
from ...analysis.program_analysis import StageAnalysis
from ...compilation.stages import LOWERED, OPTIMIZED
from ...ir.module import callers_in
from ..finding import Finding
from ..patterns import line_of

STAGES = (LOWERED, OPTIMIZED)
REMEDY = "take the callback out of the loop"

_MIN_TRIPS = 16


def check(analysis: StageAnalysis) -> Iterator[Finding]:
    costs = analysis.breakdown.costs
    # The keys are the computations that run unconditionally.
    is_in_loop = {analysis.module.entry: False}
    for computation, runs in costs.runs.items():
        if computation not in is_in_loop:
            continue
        for caller in callers_in(computation):
            if caller.opcode in ("while", "call"):
                is_looped = is_in_loop[computation] or caller.opcode == "while"
                is_in_loop |= {c: is_looped or is_in_loop.get(c, False) for c in caller.called}
        is_exact = computation not in costs.in_unknown_loops
        if is_in_loop[computation] and (runs >= _MIN_TRIPS or not is_exact):
            for callback in filter(calls_the_host, computation.instructions):
                trips = f"each of {runs:,.0f} trips" if is_exact else "each trip"
                seconds = analysis.time_shares.by_kernel[callback]
                least = _MIN_TRIPS * analysis.estimate.seconds.get(callback, 0)
                yield Finding(
                    "warning",
                    f"A callback, such as `jax.debug.print`, waits for Python on {trips} of a "
                    "loop. Return the values and handle them afterwards, or call back only "
                    "now and then, under `jax.lax.cond`.",
                    [callback],
                    line_of(analysis, callback),
                    saves={"seconds": seconds if is_exact else max(seconds, least)},
                )
