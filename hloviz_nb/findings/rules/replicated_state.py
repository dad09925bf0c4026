"""Finds an optimizer's state that every device holds whole, though its weights are sharded."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from ...analysis.instructions.arguments import path_of
from ...analysis.program_analysis import StageAnalysis
from ...compilation.stages import LOWERED, OPTIMIZED
from ...ir.module import Instruction
from ...support.units import format_bytes
from ..finding import LARGE, Finding
from ..patterns import parameter_name, parameters_with_shards, size_of

STAGES = (OPTIMIZED,)
NEEDS = (LOWERED,)
REMEDY = "shard the optimizer's state like its weights"


class _Array(NamedTuple):
    """An argument, and the part of it that one device holds."""

    whole: Instruction
    held: Instruction

    @property
    def path(self) -> tuple[str, ...]:
        return path_of(parameter_name(self.whole))

    @property
    def share(self) -> float:
        """How much of it each device holds."""
        return size_of(self.held) / size_of(self.whole)


def check(analysis: StageAnalysis) -> Iterator[Finding]:
    pairs = parameters_with_shards(analysis)
    weight_of = _weights_of_replicated([_Array(*p) for p in pairs if size_of(p[0]) >= LARGE])
    if not weight_of:
        return
    gathers = [c for c in analysis.collectives if c.mostly_moves("update")]
    sizes = {state: size_of(state.whole) for state in weight_of}
    example = max(sizes, key=sizes.__getitem__)
    yield Finding(
        "warning",
        f"Every device holds {format_bytes(sum(sizes.values()))} of state whole, such as "
        f"`{parameter_name(example.whole)}`, though `{parameter_name(weight_of[example].whole)}` "
        "is sharded. Give each array of the state its weight's sharding, where it is made and in "
        "`out_shardings`.",
        [*(state.held for state in sizes), *(c.instruction for c in gathers)],
        next((c.origin.source for c in gathers if c.origin), None),
        saves={
            "seconds": sum(analysis.time_shares.by_kernel[c.instruction] for c in gathers),
            "memory_bytes": round(sum(n * (1 - weight_of[s].share) for s, n in sizes.items())),
        },
    )


def _weights_of_replicated(arrays: list[_Array]) -> dict[_Array, _Array]:
    """The sharded weight of each replicated state: it has that shape, and its path ends alike."""
    sharded: dict[Hashable, _Array] = {}
    for array in sorted(arrays, key=lambda array: len(array.path)):
        if array.share < 1 and len(array.path) > 1:
            sharded.setdefault((array.whole.shape.dims, array.path[1:][-2:]), array)
    found = {}
    for array in (array for array in arrays if array.share == 1):
        for steps in (1, 2):
            weight = sharded.get((array.whole.shape.dims, array.path[-steps:]))
            if weight and len(weight.path) < len(array.path):
                found[array] = weight
    return found
