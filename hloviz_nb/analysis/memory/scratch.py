"""Estimates the memory that the CPU's library kernels allocate themselves, outside XLA's plan."""

from __future__ import annotations

import re
from typing import NamedTuple

from ...ir.metadata import Metadata
from ...ir.module import Instruction, Module, calls_by_opcode
from ...ir.queries import readers_through
from ...ir.shape import Shape
from ..source.attribution import Origins
from .estimate import bytes_along

_LIBRARY_FUSION = re.compile(r"__(?:ynn|xnn|onednn)_fusion")
_NOT_ALLOCATED = ("parameter", "constant", "broadcast", "bitcast", "reshape")


class Scratch(NamedTuple):
    """The memory that one library kernel may allocate for itself."""

    nbytes: int
    kernel: Instruction
    shape: Shape
    """The shape of the largest array that the kernel holds."""
    origin: Metadata | None
    """Where that array comes from."""
    is_likely: bool
    """False if that array is a matmul's result with one reader, which may be made in tiles."""


def scratches_in(module: Module, origins: Origins) -> list[Scratch]:
    """What each kernel may allocate, the most first. The library frees it when the kernel ends."""
    fusions = calls_by_opcode(module, "fusion")
    found = (
        _scratch_of(i, origins)
        for i in fusions
        if _LIBRARY_FUSION.search(i.attributes.get("backend_config", ""))
    )
    return sorted(filter(None, found), key=lambda scratch: -scratch.nbytes)


def _scratch_of(kernel: Instruction, origins: Origins) -> Scratch | None:
    body = kernel.called[0]
    last_read: dict[Instruction, int] = {}
    for step, i in reversed(list(enumerate(body.instructions))):
        # A view keeps its operand alive for as long as it is read itself.
        end = last_read.get(i, step) if i.opcode in _NOT_ALLOCATED else step
        for operand in i.operands:
            last_read[operand] = max(last_read.get(operand, 0), end)
    inner = {i for i in body.instructions if i.opcode not in _NOT_ALLOCATED and i is not body.root}
    # The library streams an array to its one reader in tiles, and holds one that is read again.
    read_again = max((i.shape.nbytes or 0 for i in inner if len(_readers(i)) > 1), default=0)
    # Whether it holds the result of a matmul depends on the shapes, in no simple way.
    largest_held = max([read_again, *(i.shape.nbytes or 0 for i in inner if i.opcode == "dot")])
    spans = {
        i: (step, last_read.get(i, step), i.shape.nbytes or 0)
        for step, i in enumerate(body.instructions)
        if i in inner and (i.shape.nbytes or 0) <= largest_held
    }
    if not spans:
        return None
    peak = max(bytes_along(list(spans.values()), len(body.instructions)))
    largest = max(spans, key=lambda i: spans[i][2])
    origin = origins.own(largest) or origins.of(kernel)
    return Scratch(peak, kernel, largest.shape, origin, is_likely=read_again == largest_held)


def _readers(array: Instruction) -> list[Instruction]:
    return readers_through(array, lambda user: user.opcode in _NOT_ALLOCATED)
