"""Parses shardings and replica groups, in each of the notations that XLA has for them.

A device is identified by its position in the mesh.
"""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from .module import Instruction

MOST_DEVICES = 2**16
"""The most devices that are listed one by one."""

Mesh = tuple[tuple[str, int], ...]
"""Each axis's name and size, from major to minor."""
Groups = Sequence[Sequence[int]]

_IOTA = re.compile(r"\[([\d,]+)\](?:T\(([\d,]+)\))?")
_MESH = re.compile(r"mesh\[([^\]]*)\](?:, device_ids=\(((?:[^()]|\([^()]*\))*)\))?")
_MESH_WITH_USES = re.compile(r"mesh\[([^\]\n]*)\][^{\n]{0,200}((?:\{[^{}=\n]*\}(?:, )?)+)")
_AXIS = re.compile(r"'([^']*)'(?::\((\d+)\)(\d+))?")
_BRACED = re.compile(r"\{([^{}]*)\}")


class Tiling(NamedTuple):
    """How an array is cut into tiles, and which devices hold each."""

    grid: tuple[int, ...]
    """The number of tiles along each dimension. Empty if the array is not split at all."""
    holders: tuple[tuple[int, ...], ...]
    """The devices that hold each tile, row by row."""


def tiling_of(sharding: str, device_count: int) -> Tiling | None:
    """Parses a sharding. Returns ``None`` if it is a tuple's, manual, partial or invalid."""
    try:
        tiling = _tiling(sharding[1:-1].partition(" metadata=")[0], device_count)
    except (ValueError, LookupError, ZeroDivisionError):
        return None
    return tiling and (tiling if len(tiling.holders) > 1 else tiling._replace(grid=()))


def replica_groups_of(collective: Instruction, device_count: int) -> Groups | None:
    """Returns a collective's replica groups or source-target pairs.

    They are ``None`` if they are invalid, or have too many devices to list.
    """
    attributes = collective.attributes
    text = attributes.get("source_target_pairs") or attributes.get("replica_groups", "{}")
    # `device_ids` is part of the mesh, but follows a comma, so the parser took it for an attribute.
    if "device_ids" in attributes:
        text += f", device_ids={attributes['device_ids']}"
    return _groups(text, device_count)


@lru_cache(maxsize=32)
def _groups(text: str, device_count: int) -> Groups | None:
    """Parses replica groups.

    The result is cached: a few characters can stand for thousands of devices, and most collectives
    have the same groups.
    """
    try:
        if mesh := _MESH.match(text):
            return tuple(zip(*_split(mesh, [text[mesh.end() :]])[1], strict=True))
        if text.startswith("["):
            shape, _, devices = text.partition("<=")
            return _chunks(_devices(devices), _numbers(shape)[0])
        listed = tuple(tuple(_numbers(group)) for group in _BRACED.findall(text))
        return listed if any(listed) else (tuple(_iota([device_count], [0])),)
    except (ValueError, LookupError, ZeroDivisionError):
        return None


def unknown_axes(text: str) -> list[str]:
    """The axes that shardings or replica groups in HLO text name, and that their mesh lacks."""
    uses = set(_MESH_WITH_USES.findall(text)) if "mesh[" in text else ()
    return sorted(
        {x for mesh, used in uses for x, *_ in _AXIS.findall(used) if f"'{x}'" not in mesh}
    )


def _tiling(text: str, device_count: int) -> Tiling | None:
    if re.search(r"manual|unreduced|unknown|^\{", text):
        return None
    if device := re.match(r"maximal\D+(\d+)", text):
        return Tiling((), ((int(device[1]),),))
    if text.endswith("replicated"):
        return Tiling((), (tuple(_iota([device_count], [0])),))
    if mesh := _MESH.match(text):
        dimensions = _BRACED.findall(text[mesh.end() :].partition("]")[0])
        grid, holders = _split(mesh, dimensions)
    elif tiled := re.match(r"devices=\[([\d,]+)\](?:<=)?(\S+)", text):
        grid = _numbers(tiled[1])[: -1 if "replicate" in text else None]
        holders = _chunks(_devices(tiled[2]), math.prod(grid))
    else:
        return None
    return Tiling(tuple(grid), tuple(tuple(sorted(devices)) for devices in holders))


def _split(mesh: re.Match[str], dimensions: Sequence[str]) -> tuple[list[int], Groups]:
    """Splits a mesh's devices into a grid. Returns its shape and the devices in each cell.

    Each of ``dimensions`` lists the mesh axes that one dimension of the grid runs over.
    """
    sizes = {name: int(size) for name, size in re.findall(r"'([^']*)'=(\d+)", mesh[1])}
    devices = _devices(mesh[2] or f"[{math.prod(sizes.values())}]")
    spans, span = {}, len(devices)
    for name, size in sizes.items():
        spans[name], span = span, span // size
    # 'x':(a)b is a sub-axis: with the size of x factored as a × b × the rest, it is the factor b.
    axes = [
        [(spans[x] // int(a or 1), int(b or sizes[x])) for x, a, b in _AXIS.findall(dimension)]
        for dimension in dimensions
    ]
    cells = defaultdict(list)
    for n, device in enumerate(devices):
        cells[tuple(n % span * size // span for each in axes for span, size in each)].append(device)
    grid = [math.prod(size for _, size in each) for each in axes]
    if len(cells) != math.prod(grid):
        raise ValueError(grid)
    return grid, [cells[cell] for cell in sorted(cells)]


def _devices(text: str) -> list[int]:
    """Parses a list of devices, or an iota that is reshaped and transposed: ``[2,4]T(1,0)``."""
    iota = _IOTA.match(text)
    if not iota:
        return _numbers(text)
    sizes = _numbers(iota[1])
    return _iota(sizes, _numbers(iota[2]) if iota[2] else range(len(sizes)))


def _iota(sizes: Sequence[int], order: Sequence[int]) -> list[int]:
    if not 0 < math.prod(sizes) <= MOST_DEVICES or sorted(order) != [*range(len(sizes))]:
        raise ValueError(sizes)
    devices = [0]
    for n in (n for n in order if sizes[n] > 1):
        stride = math.prod(sizes[n + 1 :])
        devices = [first + k * stride for first in devices for k in range(sizes[n])]
    return devices


def _chunks(devices: list[int], count: int) -> Groups:
    size, rest = divmod(len(devices), count)
    if rest:
        raise ValueError(count)
    return tuple(tuple(devices[start : start + size]) for start in range(0, len(devices), size))


def _numbers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"[0-9]+", text)]
