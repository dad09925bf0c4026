"""Counts the bytes that a kernel reads and writes.

Each operand counts once. Of an operand that is only sliced, only the slices count.
"""

from __future__ import annotations

from ...ir.module import FUSIONS, Instruction
from ...ir.shape import Shape
from .library_calls import declared_cost, is_cublas_or_cudnn, is_marker

_READS_A_PART = ("slice", "dynamic-slice", "gather")
WRITES_A_PART = ("dynamic-update-slice", "scatter")


def bytes_moved(kernel: Instruction) -> int:
    """The bytes that a kernel reads and writes. Raises ``ValueError`` if a size is unknown."""
    if kernel.opcode == "custom-call" and is_marker(kernel):
        return 0
    if kernel.opcode == "custom-call" and (declared := declared_cost(kernel).get("bytes_accessed")):
        return declared
    if kernel.opcode in FUSIONS and kernel.called:
        body = kernel.called[0]
        parameters = (i for i in body.instructions if i.opcode == "parameter")
        return sum(bytes_read(p, p.users) for p in parameters) + bytes_written(body.root)
    if kernel.opcode.startswith("ragged-all-to-all"):
        return 2 * _bytes(kernel.operands[0].shape)  # the second operand is the result's buffer
    if kernel.opcode.endswith("-start"):
        return _bytes_moved_asynchronously(kernel)
    return sum(bytes_read(o, [kernel]) for o in set(kernel.operands)) + bytes_written(kernel)


def part_written(writer: Instruction) -> Instruction:
    """The operand that holds the update, for an opcode in ``WRITES_A_PART``."""
    return writer.operands[-1 if writer.opcode == "scatter" else 1]


def _bytes_moved_asynchronously(start: Instruction) -> int:
    """The bytes that an asynchronous operation reads and writes.

    The result's size comes from the ``-done``, since a ``-start``'s shape also holds its operands
    and a context.
    """
    ends = [user for user in start.users if user.opcode.endswith("-done")]
    written = _bytes(ends[0].shape) if ends else sum(_bytes(o.shape) for o in start.operands)
    is_a_slice = start.opcode.removesuffix("-start") in _READS_A_PART
    return written + (written if is_a_slice else sum(_bytes(o.shape) for o in start.operands))


def bytes_read(value: Instruction, readers: list[Instruction]) -> int:
    """The bytes of ``value`` that ``readers`` read between them."""
    full_size, total = _bytes(value.shape), 0
    for reader in readers:
        if reader.opcode == "bitcast" and value.opcode == "parameter" and reader.users:
            total += bytes_read(reader, reader.users)
        elif reader.operands[0] is not value:
            return full_size
        elif reader.opcode in _READS_A_PART:
            total += _bytes(reader.shape)
        elif reader.opcode == "scatter":
            total += bytes_written(reader)
        elif reader.opcode != "dynamic-update-slice":
            return full_size
    return min(full_size, total) if readers else full_size


def bytes_written(result: Instruction) -> int:
    total = 0
    for part in result.operands if result.opcode == "tuple" else [result]:
        writer = part.operands[0] if part.opcode == "bitcast" else part
        if writer.opcode in WRITES_A_PART:
            total += _bytes(part_written(writer).shape)
        elif writer.shape.elements and is_cublas_or_cudnn(writer):
            *results, last = writer.shape.elements
            is_workspace = results and last.dtype in ("u8", "s8")
            total += sum(map(_bytes, results if is_workspace else writer.shape.elements))
        else:
            total += _bytes(part.shape)
    return total


def _bytes(shape: Shape) -> int:
    count = shape.nbytes
    if count is None:
        raise ValueError(shape)
    return count
