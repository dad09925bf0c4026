"""Counts how many devices compute the same part of each matmul."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import NamedTuple

from ..analysis.cost.model import NOTHING
from ..analysis.jaxpr.graph import Op
from ..analysis.program_analysis import StageAnalysis
from ..analysis.sharding.meshes import count_partitions
from ..ir.sharding import MOST_DEVICES
from .gains import Site, devices_sharing, parts_at, site_of

_LEAST_COPIES = 1.9
_LEAST_COPIES_OVERALL = 1.25
"""How much all matmuls' work must grow. One line's may grow only since XLA merged others in."""


class Repeat(NamedTuple):
    """The work at one site that several devices do alike."""

    devices: int
    """How many do the same work in the costliest kernel."""
    spared: float
    """The share of the site's work that would go if none were repeated."""


def repeated_matmuls(analysis: StageAnalysis) -> dict[Op, Repeat]:
    """The first operation of each site whose work several devices repeat, in program order."""
    devices = count_partitions(analysis.compilation)
    if not 1 < devices <= MOST_DEVICES or analysis.compilation.hlo(analysis.stage).has_mixed_lines:
        return {}
    by_site: dict[Site, list[Op]] = defaultdict(list)
    for op in analysis.jaxpr.ops:
        if op.equation.opcode in ("dot", "convolution"):
            by_site[site_of(op.origin)].append(op)
    needed = {ops[0]: sum(_share_of(analysis, op) for op in ops) for ops in by_site.values()}
    flops: Counter[Site] = Counter()
    for row in analysis.breakdown.by_origin:
        flops[site_of(row.origin)] += row.work.flops
    done = {op: flops[site_of(op.origin)] for op in needed}
    if sum(done.values()) < _LEAST_COPIES_OVERALL * sum(needed.values()):
        return {}
    divisors = [n for n in range(2, devices + 1) if devices % n == 0]
    found = {}
    for op, alike in zip(needed, by_site.values(), strict=True):
        if needed[op] and parts_at(analysis, op) and not op.is_per_device:
            in_one = _copies_in_one_kernel(analysis, alike)
            if (copies := min(done[op] / needed[op], in_one, devices)) >= _LEAST_COPIES:
                _, count = min((abs(n - in_one), n) for n in divisors)
                found[op] = Repeat(count, 1 - 1 / copies)
    return found


def seconds_spared(analysis: StageAnalysis, repeats: dict[Op, Repeat]) -> float:
    return sum(p.seconds * r.spared for op, r in repeats.items() for p in parts_at(analysis, op))


def _share_of(analysis: StageAnalysis, op: Op) -> float:
    """The FLOPs that would fall to each device."""
    return analysis.jaxpr.work(op).flops / devices_sharing(analysis, op)


def _copies_in_one_kernel(analysis: StageAnalysis, alike: list[Op]) -> float:
    """How many times a device's fair share of FLOPs the costliest kernel does in one launch.

    One launch is compared, since XLA or a profile may know a trip count that the jaxpr does not.
    """
    work = analysis.breakdown.costs.inclusive
    largest = max(work.get(part.kernel, NOTHING).flops for part in parts_at(analysis, alike[0]))
    return largest / max(_share_of(analysis, op) / op.runs for op in alike if op.runs)
