"""Explains a shape's layout in plain words."""

from __future__ import annotations

import re

from ...ir.shape import Shape
from ...ir.syntax import integers_in

_TILES = re.compile(r"T((?:\([\d,*]+\))+)")
_MEMORY_SPACE = re.compile(r"S\((\d+)\)")
_SPACES = {
    "1": ", not in main memory: on a TPU that is VMEM, the fast memory on the chip",
    "5": ": the host's memory",
}
_ELEMENT_BITS = re.compile(r"E\((\d+)\)")


def explain_layout(shape: Shape) -> str:
    """A few sentences about the layout, or an empty string if the shape has none."""
    order_text, _, extras = (shape.layout or "").partition(":")
    order = integers_in(order_text)
    sentences = []
    if order and sorted(order) == list(range(len(shape.extents))):
        sentences.append(_explain_order(order, shape))
    if tiles := _TILES.search(extras):
        sizes = [tile.replace(",", "×") for tile in re.findall(r"\((.*?)\)", tiles[1])]
        sentences.append(f"Stored in tiles of {', then '.join(sizes)}, padded to fill them.")
    if bits := _ELEMENT_BITS.search(extras):
        sentences.append(f"Each element takes {bits[1]} bits.")
    if space := _MEMORY_SPACE.search(extras):
        meaning = _SPACES.get(space[1], ", not in the device's main memory")
        sentences.append(f"Kept in memory space {space[1]}{meaning}.")
    return " ".join(sentences)


def _explain_order(minor_to_major: list[int], shape: Shape) -> str:
    if len(minor_to_major) == 1:
        return "One contiguous run."
    fastest = minor_to_major[0]
    contiguous = f"dimension {fastest} (size {shape.extents[fastest]}) is contiguous"
    if minor_to_major == sorted(minor_to_major, reverse=True):
        return f"Row-major: {contiguous}."
    if minor_to_major == sorted(minor_to_major):
        return f"Column-major: {contiguous}."
    rest = ", ".join(map(str, minor_to_major[1:]))
    return f"Permuted: {contiguous}; then, from fastest to slowest, come {rest}."
