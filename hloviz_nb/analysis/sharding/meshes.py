"""Counts a program's devices, and describes them in terms of the user's mesh."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from ...compilation import Compilation
from ...compilation.stages import JAXPR
from ...ir.sharding import Mesh, Tiling
from ...ir.syntax import integers_in

_SEARCH_LENGTH = 2**22
"""How many characters at the start of a text are searched for a device count."""
_SHARDY_MESH = re.compile(r"sdy\.mesh[^<\n]{0,80}<\[([^\]\n]+)\]")
_SHARDY_AXIS = re.compile(r'\\?"([^"\\]*)\\?"=(\d{1,19})')


class Span(NamedTuple):
    """A mesh axis along which a group of devices lies."""

    axis: str
    is_whole: bool
    """The group has a device at each place on the axis."""

    def __str__(self) -> str:
        return self.axis if self.is_whole else f"part of {self.axis}"


def count_devices(compilation: Compilation) -> int:
    return compilation.cached(
        count_devices, lambda: count_replicas(compilation) * count_partitions(compilation)
    )


def count_replicas(compilation: Compilation) -> int:
    return _first_product(compilation, r"replica_count=(\d+)", r"num_replicas = (\d+)")


def count_partitions(compilation: Compilation) -> int:
    """Lowered HLO does not state the number, so there it is read from a sharding."""
    patterns = r"num_partitions ?= ?(\d+)", r"\{devices=\[([\d,]+)\]"
    return compilation.cached(count_partitions, lambda: _first_product(compilation, *patterns))


def _first_product(compilation: Compilation, *patterns: str) -> int:
    """The product of the numbers that the first matching pattern captures, or 1 if none does."""
    texts = [content.text for stage, content in compilation.stages.items() if stage is not JAXPR]
    matches = (re.compile(p).search(text, 0, _SEARCH_LENGTH) for p in patterns for text in texts)
    match = next(filter(None, matches), None)
    count = math.prod(integers_in(match[1])) if match else 1
    return count if 0 < count < 2**63 else 1  # XLA takes no other


def mesh_of(compilation: Compilation, device_count: int) -> Mesh:
    """The program's mesh. Empty unless exactly one of its meshes has ``device_count`` devices."""
    texts = (content.text for content in compilation.stages.values())
    axis_lists = {axes for text in texts for axes in _SHARDY_MESH.findall(text)}
    named = {tuple((x, int(size)) for x, size in _SHARDY_AXIS.findall(axes)) for axes in axis_lists}
    signature = compilation.call.signature
    meshes = named | {signature.mesh if signature else ()}
    fitting = [m for m in meshes if m and math.prod(size for _, size in m) == device_count]
    return fitting[0] if len(fitting) == 1 else ()


def axes_along(devices: Sequence[int], mesh: Mesh) -> list[Span]:
    """The mesh axes along which ``devices`` differ, with the fastest-changing axis last."""
    found = []
    stride = 1
    for name, size in reversed(mesh):
        coordinates = [device // stride % size for device in devices]
        stride *= size
        if (count := len(set(coordinates))) > 1:
            first_change = next(
                n for n, coordinate in enumerate(coordinates) if coordinate != coordinates[0]
            )
            found.append((-first_change, Span(name, count == size)))
    return [span for _, span in sorted(found)]


def tiling_in_words(tiling: Tiling, mesh: Mesh) -> str:
    """Describes a tiling, as a ``PartitionSpec`` if the mesh is known."""
    grid, holders = tiling
    if not grid:
        return "replicated" if len(holders[0]) > 1 else f"on device {holders[0][0]}"
    if not mesh:
        return f"{' × '.join(map(str, grid))} tiles"
    parts = []
    for n, count in enumerate(grid):
        stride = math.prod(grid[n + 1 :])
        spans = axes_along([holders[k * stride][0] for k in range(count)], mesh)
        axes = list(map(str, spans))
        parts.append(f"({', '.join(axes)})" if len(axes) > 1 else "".join(axes) or "None")
    return f"P({', '.join(parts)})"
