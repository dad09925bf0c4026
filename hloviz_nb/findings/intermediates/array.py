"""A large intermediate, what it is in the jaxpr, and the form of the advice on it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ...analysis.jaxpr.graph import Op
from ...analysis.program_analysis import StageAnalysis
from ...ir.metadata import Metadata, Source
from ...ir.module import Instruction
from ...ir.queries import distances, users
from ...ir.shape import Shape
from ..patterns import is_backward, operations_in
from ..wording import line_that_calls

_STEPS_TO_A_READER = 3
"""How far an array may be from what reads it: a copy and a tuple can lie before a loop."""


class Advice(NamedTuple):
    """What to do about a large intermediate."""

    is_sure: bool
    """It should free most of the memory, so the finding can be a warning."""
    text: str
    remedy: str = ""
    """The advice in a few words. Empty if it names no particular edit."""


@dataclass(frozen=True, eq=False)
class Intermediate:
    """An array that one kernel writes to memory for another, or that a library kernel holds."""

    analysis: StageAnalysis
    writer: Instruction
    shape: Shape
    nbytes: int
    origin: Metadata | None

    @cached_property
    def nearby(self) -> list[Instruction]:
        """The instructions that write it and that first read it, with those inside fusions."""
        near = distances(self.writer, users, _STEPS_TO_A_READER)
        return [inner for i in near for inner in operations_in(i)]

    @cached_property
    def is_under_grad(self) -> bool:
        """Whether it is a part of a gradient's forward or backward pass."""
        names = (x.op_name or "" for x in (self.origin, *self.nearby) if x)
        # JAX names a forward pass as it does a forward-mode derivative, which keeps nothing.
        return any("jvp(" in name or "transpose(" in name for name in names) and any(
            map(is_backward, self.analysis.module.all_instructions())
        )

    @cached_property
    def scanned(self) -> Op | None:
        """A computed value of its size that a loop reads slice by slice, and nothing else does."""
        elements = self.analysis.jaxpr.all("element")
        scanned = (op.inputs[0] for op in elements if not op.is_backward)
        made = (op for op in scanned if op.primitive != "loop_result" and len(op.users) == 1)
        return next((op for op in made if op.size == self.shape.size), None)

    @cached_property
    def stack(self) -> Op | None:
        """A loop's stacked result of its shape, unless a backward pass reads one of that shape."""
        results = self.analysis.jaxpr.all("loop_result")
        alike = (op for op in results if op.shape.dims == self.shape.dims)
        stacks = [op for op in alike if op.size > op.inputs[0].size]
        # JAX 0.6 does not mark the backward pass, but its scans run in reverse.
        is_saved = any(u.is_backward or u.params.get("reverse") for op in stacks for u in op.users)
        return stacks[0] if stacks and not is_saved else None

    @cached_property
    def batching_line(self) -> Source | None:
        """The call of ``vmap``, if the array is a gradient for each example."""
        if self.origin and "vmap(transpose(" in (self.origin.op_name or ""):
            return line_that_calls(self.origin, "vmap")
        return None


def sizes_of(arrays: Sequence[Intermediate]) -> set[int | None]:
    """The numbers of elements, by which arrays are recognised whatever XLA did to their shapes."""
    return {array.shape.size for array in arrays}
