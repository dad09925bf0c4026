"""Finds control flow whose condition ``vmap`` has batched, so that nothing is skipped any more."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter

from ...analysis.jaxpr.graph import VIEWS, Op, reachable, within_call
from ...analysis.jaxpr.invariants import is_uniform
from ...analysis.program_analysis import StageAnalysis
from ...compilation.stages import JAXPR, OPTIMIZED
from ...ir.metadata import Source, locations_of
from ..finding import LARGE, Finding
from ..gains import Kept, confirmed
from ..wording import call_of, name_of, sized

STAGES = (OPTIMIZED,)
NEEDS = (JAXPR,)
REMEDY = "take the branch out of `vmap`"

_BRANCHING = ("lax.cond", "lax.switch")
_SMALL_UPDATE = 16
"""An update is small if the array is at least this many times its size."""
_FEWEST_COPIES = 4
_FEW_BRANCHES = 3
_LEFT_BY_SHARED_WEIGHTS = 0.1
_LEAST_IMBALANCE = 10
_COSTLY_BRANCH = 50
"""A branch is worth skipping if it takes this many FLOPs for each element of its result."""
_UNBATCH = (
    ", though every example has a copy of the same condition. Pass it once, with `in_axes=None`, "
    "and only one branch runs."
)


def check(analysis: StageAnalysis) -> Iterator[Finding]:
    jaxpr = analysis.jaxpr
    joins: dict[Source | None, list[Op]] = defaultdict(list)
    for op in jaxpr.all("select_n"):
        # Other selects of the same call only stop gradients on the way into a branch.
        is_join = all(o.primitive != "stop_gradient" for o in op.inputs[1:2])
        if op.call in _BRANCHING and is_join and not op.origin.library_file and not op.is_backward:
            joins[op.origin.source].append(op)
    for source, selects in joins.items():
        steps = within_call(selects[0], selects, attrgetter("inputs"))
        start = f"Under `vmap`, {call_of(selects[0])} runs every branch and selects afterwards"
        is_shared = is_uniform(selects[0].inputs[0])
        wasted = list(_wasted_branch(analysis, selects))
        specific = [*_copied_weights(steps), *_whole_buffer(selects, steps)]
        has_many_branches = len(selects[0].inputs) > _FEW_BRANCHES + 1
        causes = wasted + specific if has_many_branches else specific + wasted
        for kept, message, remedy in causes[:1]:
            words = (_UNBATCH, "do not batch the condition") if is_shared else (message, remedy)
            yield from confirmed(analysis, kept, source, start + words[0], words[1])
    for loop in jaxpr.all("while"):
        yield from _batched_loop(analysis, loop)


def _copied_weights(steps: list[Op]) -> Iterator[tuple[Kept, str, str]]:
    copies = [
        op
        for op in steps
        if op.primitive == "broadcast_in_dim"
        and op.call in _BRANCHING
        and op.size >= max(_FEWEST_COPIES * op.inputs[0].size, LARGE / 4)
        and len(op.inputs[0].dims) > 1
        and not op.inputs[0].is_within(op)
    ]
    if copies:
        largest = max(copies, key=lambda op: op.size)
        passed = reachable(
            copies,
            lambda op: (
                u for u in op.users if u.size == op.size and u.primitive in ("select_n", *VIEWS)
            ),
        )
        readers = [u for op in passed for u in op.users if u.primitive in ("dot_general", "gather")]
        yield (
            dict.fromkeys(readers, _LEFT_BY_SHARED_WEIGHTS) | dict.fromkeys(passed, 0),
            f", and it first copies `{name_of(largest.inputs[0], 'the weights')}` for each "
            f"example, which makes {sized(largest)}. Compute both results and choose with "
            "`jnp.where(condition, a, b)`, which copies nothing. Keep each branch free of NaNs, "
            "or they reach the gradient.",
            "use `jnp.where` in place of the branch",
        )


def _whole_buffer(selects: list[Op], steps: list[Op]) -> Iterator[tuple[Kept, str, str]]:
    updates = [op for op in steps if _is_small_update(op)]
    if updates and selects[0].loop:
        size = max(op.size for op in updates)
        whole = [op for op in steps if op.size == size]
        yield (
            dict.fromkeys(whole, 0),
            f", so each trip rewrites all of {sized(whole[0])} to change a few elements. Select "
            "the value, and then write it: `x.at[i].set(jnp.where(condition, new, x[i]))`.",
            "select the small value, and then write it",
        )


def _wasted_branch(analysis: StageAnalysis, selects: list[Op]) -> Iterator[tuple[Kept, str, str]]:
    count = len(selects[0].inputs) - 1
    branches = [
        within_call(
            selects[0],
            (
                s.inputs[n + 1]
                for s in selects
                if len(s.inputs) == count + 1 and s.inputs[n + 1].is_within(s)
            ),
            attrgetter("inputs"),
        )
        for n in range(count)
    ]
    costs = [sum(analysis.jaxpr.work(op).arithmetic for op in branch) for branch in branches]
    costly = [
        b for b, cost in zip(branches, costs, strict=True) if _LEAST_IMBALANCE * cost > max(costs)
    ]
    per_element = max(costs) / max(selects[0].runs, 1) / max(op.size for op in selects)
    is_guarded = sum(call in _BRANCHING for call in selects[0].origin.calls) > 1
    if per_element < _COSTLY_BRANCH or is_guarded:
        return
    if len(costly) > 2:
        yield (
            {op: 1 / len(costly) for branch in costly for op in branch},
            f", so each example pays for all {count}. If they differ only in their parameters, "
            "index those and run one computation. Otherwise use `jax.lax.map`, "
            "which really branches.",
            "index the parameters, or use `jax.lax.map`",
        )
    elif len(costly) < count:
        yield (
            {op: 0.5 for branch in costly for op in branch},
            ", so every example pays for the costly one. If the condition is the same for all, "
            "keep it unbatched with `in_axes=None`. If few take that branch, use `jax.lax.map`, "
            "which really branches, or guard the whole batch with `lax.cond(conditions.any(), "
            "...)`. The saving assumes that half of the work is skipped.",
            "",
        )


def _batched_loop(analysis: StageAnalysis, loop: Op) -> Iterator[Finding]:
    """A batched ``while_loop`` goes on until all examples end, and selects over its whole state."""
    results = loop.users
    if loop.origin.library_file or not any(test.dims for r in results for test in r.inputs[2:]):
        return
    updates = [r for r in results if _is_small_update(r.inputs[0])]
    body = {
        kernel: s
        for kernel, s in analysis.time_shares.by_kernel.items()
        if any(kernel.shape.dims == r.shape.dims for r in updates)
    }
    costs = analysis.breakdown.costs
    inside = {i for computation in costs.in_unknown_loops for i in computation.instructions}
    kernels = [kernel for kernel in body if kernel in inside]
    if updates and kernels:
        yield Finding(
            "warning",
            f"Under `vmap`, {call_of(loop)} keeps the state of finished examples by a select, so "
            f"each trip rewrites all of {sized(updates[0])} to change a few elements. Loop a fixed "
            "number of times with `lax.scan`, and mask the small value that is written.",
            kernels,
            loop.origin.source,
            saves={"seconds": sum(map(body.__getitem__, kernels))},
            operations=(loop, *(result.inputs[0] for result in updates)),
            remedy="loop a fixed number of times, and mask the update",
            explained_lines=locations_of([loop.origin.source, updates[0].inputs[0].origin.source]),
        )
    else:
        yield Finding(
            "note",
            f"Under `vmap`, {call_of(loop)} runs every example for as many trips as the slowest "
            "needs. If a few need far more than the rest, `jax.lax.map` is faster.",
            [],
            loop.origin.source,
            operations=(loop,),
        )


def _is_small_update(op: Op) -> bool:
    if op.primitive == "dynamic_update_slice":
        return _SMALL_UPDATE * op.inputs[1].size <= op.size
    return op.equation.opcode == "scatter" and _SMALL_UPDATE * op.inputs[-1].size <= op.size
