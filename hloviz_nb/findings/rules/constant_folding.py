"""Finds costly work on closed-over arrays, which XLA does slowly while it compiles."""

from __future__ import annotations

from collections.abc import Iterator

from ...analysis.jaxpr.graph import Op
from ...analysis.program_analysis import StageAnalysis
from ...compilation.stages import JAXPR, OPTIMIZED
from ...ir.metadata import locations_of
from ..finding import Finding
from ..gains import parts_at
from ..wording import at_other_line, call_of, sized

STAGES = (OPTIMIZED,)
NEEDS = (JAXPR,)
REMEDY = "pass the array as an argument"
IS_ABOUT_COMPILING = True

_MOST_OVER_THE_ESTIMATE = 20
# What the interpreter takes for each step of an operation. Other operations are fast enough.
_SECONDS_FOR_A_STEP = {
    "sort": 2e-6,
    "scatter": 1e-6,
    "gather": 3e-7,
    "reduce": 3e-7,
    "scan": 2e-6,
    "reduce-window": 3e-7,
    "convolution": 2e-8,
}


def check(analysis: StageAnalysis) -> Iterator[Finding]:
    jaxpr = analysis.jaxpr
    fixed: dict[Op, Op | None] = {}
    """The values that depend on no argument, each with the largest array that it is made from."""
    folded: dict[Op, float] = {}
    for op in jaxpr.ops:
        if op.primitive == "constant":
            fixed[op] = op if op.size > 1 else None
        elif op.primitive not in ("argument", "carry", "element") and all(
            o in fixed for o in op.inputs
        ):
            fixed[op] = max(
                filter(None, map(fixed.get, op.inputs)), key=lambda o: o.size, default=None
            )
            rate = _SECONDS_FOR_A_STEP.get(op.equation.opcode, 0) if op.primitive != "output" else 0
            if fixed[op] and rate and not parts_at(analysis, op):
                folded[op] = rate * max(jaxpr.work(op).flops / max(op.runs, 1), op.size)
    if not folded:
        return
    op, cost = max(folded, key=folded.__getitem__), analysis.compile_cost
    seconds = cost.seconds - cost.expected if cost.measured else sum(folded.values())
    seconds = min(seconds, _MOST_OVER_THE_ESTIMATE * sum(folded.values()))
    if (array := fixed[op]) and seconds > 0:
        # The outermost call that takes no argument is the one to move.
        varying = {o.origin.stack for o in jaxpr.ops if o not in fixed}
        stack = op.origin.stack
        calls = (s for n, s in enumerate(stack, 1) if all(v[:n] != stack[:n] for v in varying))
        source = next(calls, op.origin.source)
        yield Finding(
            "warning",
            f"{call_of(op)}{at_other_line(op, source)} reads only a closed-over array, "
            f"{sized(array)}, so XLA works it out while compiling, in a slow interpreter. Compute "
            "the result once outside `jit` and pass that in, or pass the array as an argument, "
            "which repeats the work on each call.",
            [],
            source,
            saves={"seconds": seconds},
            operations=tuple(folded),
            explained_lines=locations_of(o.origin.source for o in fixed),
        )
