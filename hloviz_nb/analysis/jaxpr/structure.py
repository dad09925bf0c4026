"""Finds arrays that are mostly zeros by construction, such as a diagonal or a one-hot matrix."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

from .axes import axes_through
from .graph import VIEWS, Op, reachable

Kind = Literal[
    "diagonal", "one-hot", "sparse", "triangular", "triangle of ones", "Kronecker", "same-group"
]

Side = Literal["lower", "upper"]

_KEEP_ZEROS = VIEWS | {"broadcast_in_dim", "neg", "sqrt", "abs", "integer_pow", "split", "element"}
_RESHAPES = VIEWS | {"broadcast_in_dim"}
_UNKNOWN_DENSITY = 0.5
_COMPARISONS = ("le", "lt", "ge", "gt")


class Structure(NamedTuple):
    """The pattern that an array has by construction, and the operation that gave it that."""

    kind: Kind
    density: float
    """The share of its elements that may be other than zero."""
    maker: Op
    side: Side | None = None
    """For a triangle, the side of the diagonal that it lies on, in the last two axes. It is
    ``None`` if that is unknown, or if the triangle crosses the diagonal.
    """


def structures_of(ops: list[Op]) -> dict[Op, Structure]:
    found: dict[Op, Structure] = {}
    counting: dict[Op, int] = {}
    for op in ops:
        if (axis := _counting_axis(op, counting)) is not None:
            counting[op] = axis
        elif op.primitive == "mul" and op.call == "jnp.kron":
            found[op] = _kronecker(op, found)
        elif structure := _made(op, counting) or _inherited(op, found):
            found[op] = structure
    return found


def constant_value(op: Op) -> float | None:
    """The number that all of its elements are, if that is plain."""
    while op.primitive in VIEWS or op.primitive == "broadcast_in_dim":
        op = op.inputs[0]
    literal = op.equation.literal if op.primitive == "constant" else None
    try:
        value = complex({"True": "1", "False": "0"}.get(literal or "", literal or ""))
    except ValueError:
        return None
    return None if value.imag else value.real


def scalar_value(op: Op) -> float | None:
    """Like ``constant_value``, and also through the arithmetic that wraps a negative index."""
    if op.primitive not in ("add", "lt", "select_n") or op.dims or op.call != "x[...]":
        return constant_value(op)
    values = [scalar_value(operand) for operand in op.inputs]
    known = [value for value in values if value is not None]
    if len(known) < len(values):
        return None
    if op.primitive == "select_n":
        return known[1 + int(known[0])]
    return sum(known) if op.primitive == "add" else float(known[0] < known[1])


def unbroadcast(op: Op) -> Op:
    return unbroadcast(op.inputs[0]) if op.primitive == "broadcast_in_dim" else op


def _counting_axis(op: Op, counting: dict[Op, int]) -> int | None:
    """The axis along which the value counts up, as ``arange`` does, if it varies along no other."""
    if op.primitive == "iota":
        return int(op.params["dimension"])
    if not op.inputs or op.inputs[0] not in counting:
        return None
    is_shift = op.primitive in ("add", "sub") and op.inputs[1].size == 1
    if is_shift or op.primitive in VIEWS or op.primitive == "broadcast_in_dim":
        return axes_through(op, 0)[counting[op.inputs[0]]]
    return None


def _made(op: Op, counting: dict[Op, int]) -> Structure | None:
    if op.primitive == "eq" or op.primitive in _COMPARISONS:
        axes = [counting.get(operand) for operand in op.inputs]
        if None not in axes and axes[0] != axes[1]:
            if op.primitive != "eq":
                return Structure("triangle of ones", 0.5, op, _side_of(op, counting))
            return Structure("diagonal", 1 / max(op.dims[axis or 0] for axis in axes), op)
        for axis, other in zip(axes, reversed(op.inputs), strict=True):
            if axis is not None and op.primitive == "eq" and _is_constant_along(other, axis):
                return Structure("one-hot", 1 / op.dims[axis], op)
    if op.primitive == "eq" and _compares_all_pairs(op):
        return Structure("same-group", _UNKNOWN_DENSITY, op)
    if op.equation.opcode == "scatter" and constant_value(op.inputs[0]) == 0:
        return Structure("sparse", op.inputs[-1].size / op.size, op)
    if op.primitive == "constant" and (count := op.equation.attributes.get("nonzeros")):
        return Structure("sparse", int(count) / op.size, op)
    return None


def _side_of(comparison: Op, counting: dict[Op, int]) -> Side | None:
    """The side of the diagonal on which a comparison of rows with columns holds."""
    larger, smaller = comparison.inputs[:: 1 if comparison.primitive in ("ge", "gt") else -1]
    diagonals_beyond = _shift_of(larger) - _shift_of(smaller)
    if comparison.primitive in ("gt", "lt"):
        diagonals_beyond -= 1
    rows, columns = len(comparison.dims) - 2, len(comparison.dims) - 1
    sides: dict[tuple[int, int], Side] = {(rows, columns): "lower", (columns, rows): "upper"}
    return sides.get((counting[larger], counting[smaller])) if diagonals_beyond <= 0 else None


def _shift_of(count: Op) -> float:
    """The number that a count starts from, or NaN if that is not a constant."""
    shift = 0.0
    while count.primitive != "iota":
        if count.primitive in ("add", "sub"):
            step = constant_value(count.inputs[1])
            shift += math.nan if step is None else step if count.primitive == "add" else -step
        count = count.inputs[0]
    return shift


def _side_after(op: Op, side: Side | None) -> Side | None:
    """The side of a triangle once ``op`` has moved its axes."""
    if side is None or op.primitive == "element":
        return side
    last_two, moved = list(range(len(op.dims)))[-2:], axes_through(op, 0)[-2:]
    if moved == last_two[::-1]:
        return "upper" if side == "lower" else "lower"
    return side if moved == last_two else None


def _compares_all_pairs(op: Op) -> bool:
    """Whether it compares all pairs of one array's elements, as ``ids[:, None] == ids`` does."""
    sources = {
        reachable([side], lambda o: o.inputs if o.primitive in _RESHAPES else ())[-1]
        for side in op.inputs
    }
    return len(sources) == 1 and op.size >= sources.pop().size ** 2 > 1


def _kronecker(op: Op, found: dict[Op, Structure]) -> Structure:
    """A Kronecker product. Its density is the share of work left if the factors apply in turn."""
    sides = [max(factor.dims, default=1) for factor in op.inputs]
    dense = (
        n * (found[f].density if f in found else 1) for f, n in zip(op.inputs, sides, strict=True)
    )
    return Structure("Kronecker", min(sum(dense) / math.prod(sides), 1), op)


def _is_constant_along(op: Op, axis: int) -> bool:
    if not op.dims or op.dims[axis] == 1:
        return True
    return op.primitive == "broadcast_in_dim" and axis not in axes_through(op, 0)


def _inherited(op: Op, found: dict[Op, Structure]) -> Structure | None:
    known = [found.get(operand) for operand in op.inputs]
    if not any(known):
        return None
    first, primitive = known[0], op.primitive
    if first and first.kind == "diagonal" and primitive == "reshape":
        is_same_matrix = op.dims[-2:] == op.inputs[0].dims[-2:]
        is_same_matrix |= [n for n in op.dims if n > 1] == [n for n in op.inputs[0].dims if n > 1]
        return first if is_same_matrix else first._replace(kind="sparse")
    if primitive in _KEEP_ZEROS:
        return first and first._replace(side=_side_after(op, first.side))
    if primitive in ("mul", "and", "div"):
        factors = known[:1] if primitive == "div" else known
        sparsest = min(filter(None, factors), key=lambda s: s.density, default=None)
        return _scaled(sparsest, is_uniform=any(unbroadcast(o).size < op.size for o in op.inputs))
    if primitive == "select_n" and first and constant_value(op.inputs[1]) == 0:
        return _scaled(first, is_uniform=constant_value(op.inputs[-1]) is not None)
    if first and primitive == "gather" and first.kind == "diagonal":
        is_rows = op.dims[-1:] == op.inputs[0].dims[-1:] or op.dims[:1] == op.inputs[0].dims[:1]
        return first._replace(kind="one-hot") if is_rows and len(op.dims) > 1 else None
    if first and primitive == "reduce_sum" and first.kind == "one-hot":
        return first._replace(kind="sparse", density=first.density * op.inputs[0].size / op.size)
    if first and primitive in ("add", "sub") and (second := known[1]):
        is_triangular = first.kind == second.kind == "triangular" and first.side == second.side
        kind: Kind = "triangular" if is_triangular else "sparse"
        density = first.density + second.density
        return Structure(kind, density, first.maker, first.side if is_triangular else None)
    return None


def _scaled(structure: Structure | None, *, is_uniform: bool) -> Structure | None:
    if structure and structure.kind == "same-group" and not is_uniform:
        return None
    if structure and structure.kind == "triangle of ones" and not is_uniform:
        return structure._replace(kind="triangular")
    return structure


def dense_terms(matrix: Op, structures: dict[Op, Structure]) -> list[Op]:
    """The other terms of a sum that has a diagonal among them. Empty for any other matrix."""

    def terms_of(op: Op) -> list[Op]:
        is_scaled = op.primitive in ("mul", "div") and any(o.size == 1 for o in op.inputs)
        is_sum = op.primitive in ("add", "sub") or op.primitive in _RESHAPES or is_scaled
        return op.inputs if is_sum and op not in structures else []

    terms = [op for op in reachable([matrix], terms_of) if op.size > 1 and not terms_of(op)]
    dense = [op for op in terms if op not in structures or structures[op].kind != "diagonal"]
    return dense if len(dense) < len(terms) else []


def rank_of(dot: Op) -> int:
    (contracted, _), _ = dot.params["dimension_numbers"]
    return math.prod(dot.inputs[0].dims[axis] for axis in contracted)
