"""Finds matmuls that several devices compute alike, where each could do a part."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ...analysis.cost.model import NOTHING
from ...analysis.operations.graph import Op
from ...analysis.program_analysis import StageAnalysis
from ...analysis.sharding.meshes import count_partitions
from ...compilation.stages import OPTIMIZED
from ...ir.metadata import locations_of
from ..finding import Finding
from ..gains import Site, bytes_at, parts_at, sharers_of, site_of
from ..wording import call_of, sized

STAGES = (OPTIMIZED,)
REMEDY = "shard this work over all devices"
IS_A_SYMPTOM = True

_LEAST_COPIES = 1.9
_LEAST_COPIES_OVERALL = 1.25
"""XLA merges the matmuls of several lines, so one line's work counts only if the total grew too."""


def check(analysis: StageAnalysis) -> Iterator[Finding]:
    devices, traced = count_partitions(analysis.compilation), analysis.traced
    if devices == 1 or analysis.compilation.hlo(analysis.stage).has_mixed_lines:
        return
    by_site: dict[Site, list[Op]] = defaultdict(list)
    for op in traced.all("dot_general", "conv_general_dilated"):
        by_site[site_of(op.origin)].append(op)
    needed = {ops[0]: sum(_share_of(analysis, op) for op in ops) for ops in by_site.values()}
    done = {op: sum(part.flops for part in parts_at(analysis, op)) for op in needed}
    if sum(done.values()) < _LEAST_COPIES_OVERALL * sum(needed.values()):
        return
    copies = {
        op: min(done[op] / needed[op], _copies_in_one_kernel(analysis, alike), devices)
        for op, alike in zip(needed, by_site.values(), strict=True)
        if needed[op] and done[op] and not op.is_per_device
    }
    spared = {op: 1 - 1 / count for op, count in copies.items() if count >= _LEAST_COPIES}
    if not spared:
        return
    first = next(op for op in traced.ops if op in spared)
    divisors = (n for n in range(2, devices + 1) if devices % n == 0)
    count = min(divisors, key=lambda n: abs(n - copies[first]))
    parts = {op: parts_at(analysis, op) for op in spared}
    later = " Later matmuls are repeated too." if len(spared) > 1 else ""
    yield Finding(
        "warning",
        f"{call_of(first)} computes {sized(first)}, and "
        f"{'all' if count == devices else 'groups of'} {count} devices do the same work.{later} "
        "Shard its result over every axis of the mesh, with `jax.lax.with_sharding_constraint`, "
        "or with `out_sharding` if the axes are explicit.",
        list(dict.fromkeys(part.kernel for op in spared for part in parts[op])),
        first.origin.source,
        saves={
            "seconds": sum(part.seconds * spared[op] for op in spared for part in parts[op]),
            "flops": round(sum(done[op] * spared[op] for op in spared)),
            "memory_bytes": round(sum(bytes_at(analysis, op) * spared[op] for op in spared)),
        },
        _lines=locations_of(op.origin.source for op in spared),
    )


def _share_of(analysis: StageAnalysis, op: Op) -> float:
    """The FLOPs that would fall to each device."""
    return analysis.traced.work(op).flops / sharers_of(analysis, op)


def _copies_in_one_kernel(analysis: StageAnalysis, alike: list[Op]) -> float:
    """This holds even where XLA, or a profile, knows a trip count that the jaxpr does not."""
    work = analysis.breakdown.costs.inclusive
    largest = max(work.get(part.kernel, NOTHING).flops for part in parts_at(analysis, alike[0]))
    return largest / max(_share_of(analysis, op) / op.runs for op in alike if op.runs)
