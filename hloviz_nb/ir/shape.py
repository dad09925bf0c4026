"""Array and tuple shapes."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, zip_longest
from operator import mul

from ..printable import printable
from ..support.public import public
from .syntax import integers_in, join_list, split_list

_ARRAY = re.compile(r"(\w+)\[((?:[\s,<=?]|[0-9]{1,19}(?![0-9]))*)\](?:\s*\{([\s\S]*)\})?")
_BITS = re.compile(r"[a-z]+(\d{1,3})")
_PACKED_BITS = re.compile(r"E\((\d{1,3})\)")
_TILE = re.compile(r"T\(([0-9]{1,9}(?:,[0-9]{1,9}){0,7})\)")
_MEMORY_SPACE = re.compile(r"S\([1-9]")
_MOST_ELEMENTS = 2**63 - 1
"""The most elements that an array can have, since XLA counts them in an int64."""

Index = tuple[int, ...]
"""The position of an array within nested tuples: one index for each level."""


@public("dtype dims nbytes elements")
@dataclass(frozen=True, repr=False)
class Shape:
    """An array's type, dimensions and layout, or a tuple of shapes. ``str`` gives XLA's text."""

    dtype: str
    """XLA's name, such as ``f32``; ``tuple`` for a tuple."""
    extents: tuple[str, ...] = ()
    """The dimensions as written: ``8``, or ``<=8`` and ``?`` where they are dynamic."""
    layout: str | None = None
    elements: tuple[Shape, ...] = ()
    is_buffer: bool = False
    """Whether it is an array that is pinned in memory, which XLA writes as ``b(f32[8])``."""

    @classmethod
    def parse(cls, text: str) -> Shape:
        """Parses a shape. Raises ``ValueError`` if it is none, ``OverflowError`` if too large."""
        if text.startswith("(") and text.endswith(")"):
            return cls("tuple", elements=tuple(map(cls.parse, split_list(text[1:-1]))))
        if text.startswith("b(") and text.endswith(")"):
            return replace(cls.parse(text[2:-1]), is_buffer=True)
        match = _ARRAY.fullmatch(text)
        if not match:
            raise ValueError(text)
        shape = cls(match[1], tuple(split_list(match[2])), match[3])
        if any(size > _MOST_ELEMENTS for size in accumulate(filter(None, shape.dims), mul)):
            raise OverflowError(text)
        return shape

    @property
    def is_tuple(self) -> bool:
        return self.dtype == "tuple"

    @cached_property
    def dims(self) -> tuple[int | None, ...]:
        """Each dimension's size or upper bound; ``None`` where it is unbounded."""
        bounds = (extent.removeprefix("<=") for extent in self.extents)
        return tuple(int(bound) if bound.isdigit() else None for bound in bounds)

    @cached_property
    def size(self) -> int | None:
        """The number of elements of an array, where it is known."""
        known = [dim for dim in self.dims if dim is not None]
        return None if self.is_tuple or len(known) < len(self.dims) else math.prod(known)

    @cached_property
    def nbytes(self) -> int | None:
        """The size of the data, without the padding that tiles add, where it is known."""
        if self.is_tuple:
            sizes = [element.nbytes for element in self.elements]
            return None if None in sizes else sum(size or 0 for size in sizes)
        if self.dtype == "token":
            return 0
        bits = self._element_bits()
        return None if bits is None or self.size is None else (self.size * bits + 7) // 8

    @cached_property
    def padded_nbytes(self) -> int | None:
        """The size of an array in memory, where its minor dimensions are padded to whole tiles."""
        order, _, extras = (self.layout or "").partition(":")
        tile, bits = _TILE.search(extras), self._element_bits()
        minor_to_major = integers_in(order)
        if not (tile and bits and self.size) or sorted(minor_to_major) != [*range(len(self.dims))]:
            return self.nbytes
        sizes = [self.dims[n] or 1 for n in minor_to_major]
        edges = [max(int(edge), 1) for edge in reversed(tile[1].split(","))]
        padded = (-(-size // edge) * edge for size, edge in zip_longest(sizes, edges, fillvalue=1))
        return math.prod(padded) * bits // 8

    @property
    def is_in_main_memory(self) -> bool:
        return not _MEMORY_SPACE.search(self.layout or "")

    def arrays(self, at: Index = ()) -> Iterator[tuple[Index, Shape]]:
        """Yields each array in the shape with its index. An array's shape yields itself."""
        if not self.is_tuple:
            yield at, self
        for n, element in enumerate(self.elements):
            yield from element.arrays((*at, n))

    def _element_bits(self) -> int | None:
        if packed := _PACKED_BITS.search(self.layout or ""):
            return int(packed[1])
        if self.dtype == "pred":
            return 8
        # Narrow types take a whole byte unless their layout packs them.
        width = _BITS.match(self.dtype)
        return max(int(width[1]), 8) if width else None

    @cached_property
    def with_layout(self) -> str:
        if self.is_tuple:
            return f"({join_list([element.with_layout for element in self.elements])})"
        return self._array_text("" if self.layout is None else f"{{{self.layout}}}")

    @cached_property
    def without_layout(self) -> str:
        if self.is_tuple:
            return f"({join_list([element.without_layout for element in self.elements])})"
        return self._array_text("")

    def _array_text(self, layout: str) -> str:
        text = f"{self.dtype}[{','.join(self.extents)}]{layout}"
        return f"b({text})" if self.is_buffer else text

    def __str__(self) -> str:
        return self.with_layout

    def __repr__(self) -> str:
        return printable(f"<Shape {self}>")
