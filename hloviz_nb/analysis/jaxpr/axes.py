"""Follows an array's axes through an operation."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from operator import mul

from .graph import Op

Axes = list[int | None]
"""For each axis of an input, its axis in the result. ``None`` if its elements mix or move."""

ELEMENTWISE = ("add", "exponential", "convert")
"""The opcodes of the equations that work on each element alone."""
_SAME_RANK = ("slice", "dynamic_slice", "split", "pad", "concatenate", "output")
_UNCHANGED = ("copy", "stop_gradient", "name", "sharding_constraint")


def axes_through(op: Op, n: int) -> Axes:
    """Where the axes of input ``n`` go. An axis keeps its size, and its elements stay apart."""
    dims, params, primitive = op.inputs[n].dims, op.params, op.primitive
    every = range(len(dims))
    found: Sequence[int | None] = [None] * len(dims)
    if primitive in ("carry", "element", "loop_result", "branch_result"):
        pass
    elif op.equation.opcode in ELEMENTWISE or primitive in (*_SAME_RANK, *_UNCHANGED):
        found = every
    elif primitive == "transpose":
        found = [params["permutation"].index(axis) for axis in every]
    elif primitive == "broadcast_in_dim" and n == 0:
        found = params["broadcast_dimensions"]
    elif primitive in ("reshape", "squeeze"):
        # An axis survives if as many elements come before it as before.
        starts = list(zip(accumulate((1, *op.dims), mul), op.dims, strict=False))
        own = zip(accumulate((1, *dims), mul), dims, strict=False)
        found = [starts.index(start) if start in starts else None for start in own]
    elif op.equation.opcode == "reduce":
        found = _renumbered(len(dims), params.get("axes", every))
    elif op.equation.opcode in ("sort", "scan", "reverse"):
        along = params.get("dimensions") or [params.get("dimension", params.get("axis"))]
        found = [None if axis in along else axis for axis in every]
    elif primitive == "dot_general":
        contracted, batch = params["dimension_numbers"]
        first_free = len(op.inputs[0].dims) - len(contracted[0]) if n else len(batch[0])
        free = _renumbered(len(dims), (*contracted[n], *batch[n]), first_free)
        found = [batch[n].index(axis) if axis in batch[n] else free[axis] for axis in every]
    elif primitive == "conv_general_dilated" and n == 0:
        (batch_axis, *_), _, (result_axis, *_) = params["dimension_numbers"]
        found = [result_axis if axis == batch_axis else None for axis in every]
    elif primitive == "gather" and n == 1:
        offsets = params["dimension_numbers"][0]
        found = [*(axis for axis in range(len(op.dims)) if axis not in offsets), None]
    result = op.dims
    return [
        axis if axis is not None and result[axis : axis + 1] == (dim,) else None
        for axis, dim in zip(found, dims, strict=False)
    ]


def _renumbered(rank: int, removed: Sequence[int], first: int = 0) -> Axes:
    left = [axis for axis in range(rank) if axis not in removed]
    return [first + left.index(axis) if axis in left else None for axis in range(rank)]
