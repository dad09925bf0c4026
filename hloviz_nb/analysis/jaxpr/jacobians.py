"""Finds the whole Jacobians that a program computes, and what their shape and structure is."""

from __future__ import annotations

import math
from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

from .analysis import JaxprAnalysis
from .axes import axes_through
from .graph import Op, within_call

JACOBIANS = ("jax.jacfwd", "jax.jacrev", "jax.jacobian", "jax.hessian")
_SHAPE_THE_BASIS = ("convert_element_type", "split", "slice", "reshape")


class Jacobian(NamedTuple):
    """The operations of one call of ``jax.jacfwd`` or the like."""

    basis: Op
    """The identity matrix whose rows are pushed forward, or pulled back, one at a time."""
    steps: list[Op]
    """The operations that are done once for each of those rows."""
    results: list[Op]

    @property
    def passes(self) -> int:
        """The number of inputs in forward mode, and of outputs in reverse mode."""
        return self.basis.dims[-1]

    @property
    def passes_in_the_other_mode(self) -> float:
        batch_axes = self.basis.origin.calls.count("jax.vmap")
        return sum(math.prod(op.dims[batch_axes:]) for op in self.results) / self.passes

    @property
    def is_forward(self) -> bool:
        return self.basis.call in ("jax.jacfwd", "jax.hessian")


def jacobians_in(jaxpr: JaxprAnalysis) -> Iterator[Jacobian]:
    for basis in jaxpr.all("eq"):
        if basis.call in JACOBIANS and basis in jaxpr.structures:
            steps = within_call(basis, [basis], attrgetter("users"))
            inside = set(steps)
            results = [
                op
                for op in steps
                if (op.escapes and op.loop is basis.loop) or not inside.issuperset(op.users)
            ]
            if results:
                yield Jacobian(basis, steps, results)


def independent_parts(jaxpr: JaxprAnalysis, jacobian: Jacobian) -> int:
    """Into how many blocks the Jacobian falls, because the function never mixes along some axes.

    Each row of the basis is nonzero at just one index of each axis of the input. An axis for which
    that is still true of the result is one that the function does not mix.
    """
    apart: dict[Op, set[int]] = {}
    inside = set(jacobian.steps)
    basis: set[Op] = set()
    for op in filter(inside.__contains__, jaxpr.ops):
        if op is jacobian.basis or (op.primitive in _SHAPE_THE_BASIS and op.inputs[0] in basis):
            basis.add(op)
            apart[op] = set(range(1, len(op.dims))) if op.dims[:1] == (jacobian.passes,) else set()
            continue
        each = [
            {
                to
                for axis, to in enumerate(axes_through(op, n))
                if to is not None and axis in apart.get(operand, ())
            }
            for n, operand in enumerate(op.inputs)
            if operand in inside
        ]
        apart[op] = set.intersection(*each) if each else set()
    return min(math.prod(op.dims[axis] for axis in apart[op]) for op in jacobian.results)
