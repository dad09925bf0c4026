"""The analyses of a program's jaxpr. Each is computed once, when it is first needed."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property

from ..cost.estimate import Estimate
from ..cost.model import NOTHING, Costs, Work
from .graph import Op
from .invariants import invariant_in
from .reads import Read, reads_of
from .structure import Structure, structures_of

_OUR_OWN = ("argument", "carry", "element", "loop_result", "branch_result", "output")


class JaxprAnalysis:
    """A program's jaxpr as a flat list of operations, with what is known of each."""

    def __init__(self, ops: list[Op], costs: Costs, estimate: Estimate) -> None:
        self.ops = ops
        self._costs = costs
        self._estimate = estimate
        self._by_primitive: dict[str, list[Op]] = defaultdict(list)
        for op in ops:
            self._by_primitive[op.primitive].append(op)

    def all(self, *primitives: str) -> list[Op]:
        return [op for primitive in primitives for op in self._by_primitive[primitive]]

    @cached_property
    def structures(self) -> dict[Op, Structure]:
        return structures_of(self.ops)

    @cached_property
    def reads(self) -> dict[Op, Read]:
        return reads_of(self.ops, self.structures)

    @cached_property
    def invariant(self) -> set[Op]:
        return invariant_in(self.ops)

    def seconds(self, op: Op) -> float:
        """Its estimated time over one run of the program, as a kernel of its own."""
        return self._estimate.seconds.get(op.equation, 0) * op.runs if _does_work(op) else 0

    def work(self, op: Op) -> Work:
        own = self._costs.exclusive.get(op.equation, NOTHING) if _does_work(op) else NOTHING
        return own.times(op.runs)


def _does_work(op: Op) -> bool:
    return op.primitive not in _OUR_OWN and not op.equation.called
