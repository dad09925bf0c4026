"""Finds a function that was compiled again, and names the argument that caused it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ...analysis.program_analysis import StageAnalysis
from ...compilation.compiles import Change, ChangeKind, Compile, describe_changes
from ...compilation.stages import JAXPR, LOWERED, OPTIMIZED
from ...ir.syntax import integers_in
from ...support.units import format_seconds
from ..finding import Finding, Gain

STAGES = (LOWERED, OPTIMIZED)
NEEDS = (JAXPR,)
REMEDY = "call it the same way each time"
IS_ABOUT_COMPILING = True

_REMEDIES: dict[ChangeKind, str] = {
    "shape": "Pad `{}` to one shape, or to a few bucket sizes, and mask the padding.",
    "dtype": "Give `{}` one dtype in every call, as with `jnp.asarray(..., dtype)`.",
    "weak type": "A Python number, or an array made from one with no dtype, is weakly typed. "
    "Pass an array with a dtype for `{}` from the first call on: `jnp.asarray(..., dtype)`.",
    "structure": "Give `{}` the same keys, length and `None`s in every call, as by starting from "
    "zeros.",
    "static value": "If `{}` sets no shape and no Python branch, pass it as an array, "
    "`jnp.asarray(...)`, and do not mark it static. Otherwise keep it to a few values.",
    "sharding": "Place `{}` the same way in every call: `jax.device_put` it before the first.",
    "donation": "Build the jit once, with one choice of what to donate.",
    "option": "Build the jit once, with one value of `{}`.",
    "config": "Set `{}` once, before the first call.",
    "new object": "Make `{}` once and reuse it, or give its class `__eq__` and `__hash__`. If a "
    "library makes it, jit the whole call once, and pass what changes as arguments.",
    "new function": "Build the function and its jit once, outside the loop, and pass what changes "
    "as an argument. If a library builds it, keep its object, or jit the whole call.",
    "unknown": "Look for a call of `jax.clear_caches`.",
}
_NEVER_INTENDED = ("weak type", "sharding", "new object", "new function")
"""Other changes give a different program, so one more compile may be just what the user wants."""


def check(analysis: StageAnalysis) -> Iterator[Finding]:
    return recompiles(analysis.compilation.compiles)


def recompiles(compiles: Iterable[Compile]) -> Iterator[Finding]:
    """One finding for each function and each thing that changed first in its calls."""
    groups: defaultdict[object, list[Compile]] = defaultdict(list)
    for compile in compiles:
        if compile.changes:
            groups[compile.function_id, compile.changes[0][:2]].append(compile)
    return map(_finding, groups.values())


def _finding(compiles: Sequence[Compile]) -> Finding:
    first = compiles[0]
    change = first.changes[0]
    count, seconds = sum(c.count for c in compiles), sum(c.seconds for c in compiles)
    times = "once more" if count == 1 else f"{count:,} more times"
    cause = f"{'Cause' if count == 1 else 'First cause'}: {describe_changes(first.changes)}."
    has_other_rank = any(_changes_rank(compile.changes[0]) for compile in compiles)
    is_avoidable = (count > 1 and not has_other_rank) or change.kind in _NEVER_INTENDED
    if count == 1 and all(map(_is_shorter_batch, first.changes)):
        remedy = (
            "This looks like a short last batch, which compiles only once. To save that, drop the "
            "batch, or pad it to the full size."
        )
    elif has_other_rank:
        remedy = "Arrays of different ranks each need a program. To get just one, jit the caller."
    else:
        remedy = _REMEDIES[change.kind].format(change.subject)
    return Finding(
        "warning" if is_avoidable else "note",
        f"`{first.function}` compiled {times}, which took {format_seconds(seconds)}. "
        f"{cause} {remedy}",
        source=first.source,
        rule="recompile",
        saves={"seconds": seconds},
        gain=Gain("compile time", seconds, seconds * (count + 1) / count, is_measured=True),
    )


def _shapes(change: Change) -> list[list[int]]:
    texts = (change.old, change.new) if change.kind == "shape" else ("", "")
    return list(map(integers_in, texts))


def _changes_rank(change: Change) -> bool:
    old, new = _shapes(change)
    return len(old) != len(new)


def _is_shorter_batch(change: Change) -> bool:
    old, new = _shapes(change)
    return bool(old and new) and new[0] < old[0] and new[1:] == old[1:]
