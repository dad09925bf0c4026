"""Works out how much of each value is ever read."""

from __future__ import annotations

import math
from typing import NamedTuple

from .axes import axes_through
from .graph import SLICES, VIEWS, Op
from .structure import Structure, constant_value


class Read(NamedTuple):
    """The part of a value that the rest of the program reads."""

    share: float
    """The most that is read, as a share of the elements."""
    along: tuple[float, ...]
    """For each axis, the share of its indices that are read. A diagonal reads all of both."""
    reader: Op | None
    """The operation that picks the part out. ``None`` if all is read."""


def reads_of(ops: list[Op], structures: dict[Op, Structure]) -> dict[Op, Read]:
    """What is read of each value that is read only in part."""
    found: dict[Op, Read] = {}
    for op in reversed(ops):
        if op.escapes or not op.users:
            continue
        parts = []
        for user in op.users:
            for n in (n for n, operand in enumerate(user.inputs) if operand is op):
                parts.append(_read_by(user, n, found.get(user), structures))
            if None in parts:
                break
        else:
            reads = list(filter(None, parts))
            if (share := sum(read.share for read in reads)) < 1:
                along = tuple(
                    min(sum(axis), 1) for axis in zip(*(r.along for r in reads), strict=True)
                )
                found[op] = Read(share, along, max(reads, key=lambda read: read.share).reader)
    return found


def _read_by(user: Op, n: int, later: Read | None, structures: dict[Op, Structure]) -> Read | None:
    """What ``user`` reads of its input ``n``, given what is read of its own result."""
    value = user.inputs[n]
    mask = _mask_of(user, n, structures)
    narrows = n == 0 and user.primitive in (*SLICES, "gather")
    if not (later or mask or narrows) or 0 in value.dims:
        return None
    later = later or Read(1, (1,) * len(user.dims), None)
    if narrows:
        along = _gathered(user) if user.primitive == "gather" else _sliced(user, later)
        share = min(math.prod(along), later.share * user.size / value.size)
        is_narrower = user.size < value.size or not later.reader
        return Read(share, along, user if is_narrower else later.reader) if share < 1 else None
    axes = axes_through(user, n)
    if user.primitive == "rev" or (user.primitive == "output" and user.dims == value.dims):
        axes = list(range(len(user.dims)))
    along = tuple(1 if axis is None else later.along[axis] for axis in axes)
    is_one_to_one = user.primitive in VIEWS or all(
        dim == 1 or axis in axes for axis, dim in enumerate(user.dims)
    )
    share = later.share if is_one_to_one else math.prod(along)
    if mask and mask.density < share and value.size == user.size:
        return Read(mask.density, along, user)
    return Read(share, along, later.reader) if share < 1 else None


def _mask_of(user: Op, n: int, structures: dict[Op, Structure]) -> Structure | None:
    """The structure of the array that zeroes most of input ``n``."""
    if user.primitive == "mul":
        return structures.get(user.inputs[1 - n])
    if user.primitive == "select_n" and n == 2 and constant_value(user.inputs[1]) == 0:
        return structures.get(user.inputs[0])
    return None


def _sliced(op: Op, later: Read) -> tuple[float, ...]:
    sizes = zip(later.along, op.dims, op.inputs[0].dims, strict=True)
    return tuple(share * part / whole for share, part, whole in sizes)


def _gathered(op: Op) -> tuple[float, ...]:
    (value, indices), (_, _, indexed, batch, *_) = op.inputs, op.params["dimension_numbers"]
    slices = indices.size / max(len(indexed), 1) / math.prod(value.dims[axis] for axis in batch)
    sizes = zip(op.params["slice_sizes"], value.dims, strict=True)
    parts = [1 if axis in batch else part / whole for axis, (part, whole) in enumerate(sizes)]
    along = [min(1, slices * part) if axis in indexed else part for axis, part in enumerate(parts)]
    # Whole rows that are picked by several indices, as in `x[i, j, :]`, count as picked by the
    # last. Their share then survives operations along the row, such as a softmax or a matmul.
    if len(indexed) > 1 and max(indexed) < len(parts) - 1:
        along[max(indexed)] *= min(1, slices * math.prod(parts) / math.prod(along))
    return tuple(along)
