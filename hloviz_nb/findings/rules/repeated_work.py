"""Finds matmuls that several devices compute alike, where each could do a part."""

from __future__ import annotations

from collections.abc import Iterator

from ...analysis.program_analysis import StageAnalysis
from ...analysis.sharding.meshes import count_partitions
from ...compilation.stages import JAXPR, OPTIMIZED
from ...ir.metadata import locations_of
from ..finding import Finding
from ..gains import bytes_at, parts_at
from ..repeated_matmuls import repeated_matmuls, seconds_spared
from ..wording import call_of, sized

STAGES = (OPTIMIZED,)
NEEDS = (JAXPR,)
REMEDY = "shard this work over all devices"
IS_A_SYMPTOM = True


def check(analysis: StageAnalysis) -> Iterator[Finding]:
    if not (repeats := repeated_matmuls(analysis)):
        return
    first, (count, _) = next(iter(repeats.items()))
    who = "all" if count == count_partitions(analysis.compilation) else "groups of"
    later = " Later matmuls are repeated too." if len(repeats) > 1 else ""
    parts = [(part, repeat) for op, repeat in repeats.items() for part in parts_at(analysis, op)]
    yield Finding(
        "warning",
        f"{call_of(first)} computes {sized(first)}, and {who} {count} devices do the same work."
        f"{later} Shard its result over every axis of the mesh: change its sharding constraint or "
        "its `out_sharding`, or add one with `jax.lax.with_sharding_constraint`.",
        list(dict.fromkeys(part.kernel for part, _ in parts)),
        first.origin.source,
        saves={
            "seconds": seconds_spared(analysis, repeats),
            "flops": round(sum(part.flops * repeat.spared for part, repeat in parts)),
            "memory_bytes": round(
                sum(bytes_at(analysis, o) * r.spared for o, r in repeats.items())
            ),
        },
        operations=tuple(repeats),
        explained_lines=locations_of(op.origin.source for op in repeats),
    )
