"""Says where the time of a run goes: as it was measured, or else as it is estimated."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator
from typing import NamedTuple

from ...ir.metadata import Metadata
from ...ir.module import Instruction
from ..instructions.kinds import kind_of
from .breakdown import CostBreakdown, CostRow
from .estimate import Bound, Estimate, moves_host_memory


class Part(NamedTuple):
    """The share of one kernel that one origin causes, over a whole run."""

    kernel: Instruction
    origin: Metadata | None
    estimated: float
    seconds: float
    flops: float


class TimeShares:
    """Divides the time of one run among its kernels, their origins, and what bounds them."""

    def __init__(self, breakdown: CostBreakdown, estimate: Estimate) -> None:
        times = breakdown.times
        self.is_measured = times is not None
        self.total = times.wall if times else estimate.total
        # On a TPU, the time of a transfer falls on its `-done`, which has no estimate.
        rows = [
            row
            for row in breakdown.by_kernel
            if row.instruction in estimate.bounds
            or (row.seconds and row.instruction not in estimate.seconds)
        ]
        estimates = [estimate.seconds.get(row.instruction, 0) * row.runs for row in rows]
        scale = 1.0
        if times:
            # A small loop is timed as one kernel. Its time is shared out by the estimates.
            untimed = sum(e for e, row in zip(estimates, rows, strict=True) if row.seconds is None)
            rest = times.in_kernels - sum(row.seconds or 0 for row in rows)
            scale = max(rest, 0) / untimed if untimed else 0

        self._origins = breakdown.origins
        self._rows: list[tuple[CostRow, float, float]] = []
        self.by_kernel: dict[Instruction, float] = defaultdict(float)
        self.by_bound: dict[Bound, float] = defaultdict(float)
        self.by_bound["launches"] = times.between_kernels if times else 0
        for row, estimated in zip(rows, estimates, strict=True):
            kernel = row.instruction
            seconds = estimated * scale if row.seconds is None else row.seconds
            self.by_kernel[kernel] += seconds
            self.by_bound[estimate.bounds.get(kernel) or _bound_of_a_wait(kernel)] += seconds
            self._rows.append((row, estimated, seconds))

    def by_origin(self) -> dict[Metadata | None, float]:
        sums: dict[Metadata | None, float] = defaultdict(float)
        for row, _, seconds in self._rows:
            for origin, share in self._origins.shares(row.instruction).items():
                sums[origin or row.origin] += seconds * share
        return sums

    def parts(self, origins: Container[Metadata | None] | None = None) -> Iterator[Part]:
        """Yields the parts with these ``origins``, or all. They are too many to keep."""
        for row, estimated, seconds in self._rows:
            kernel, flops = row.instruction, row.work.flops
            for own, share in self._origins.shares(kernel).items():
                origin = own or row.origin
                if origins is None or origin in origins:
                    yield Part(kernel, origin, estimated * share, seconds * share, flops * share)


def _bound_of_a_wait(done: Instruction) -> Bound:
    is_sent = kind_of(done) == "communication" or moves_host_memory(done)
    return "communication" if is_sent else "memory traffic"
