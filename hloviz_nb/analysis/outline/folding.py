"""Decides which instructions are drawn as part of a neighbour, not as nodes of their own."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from ...ir.module import Instruction

_LONGEST_INLINE_CONSTANT = 8
_MAY_FOLD = {"tuple", "get-tuple-element", "constant", "broadcast", "parameter", "bitcast"}


def count_unfoldable(instructions: list[Instruction]) -> int:
    """The fewest nodes that ``fold`` can leave."""
    return len([i for i in instructions if i.opcode not in _MAY_FOLD])


def fold(
    ordered: list[Instruction], keep: Collection[Instruction], *, large: bool
) -> dict[Instruction, Instruction]:
    """Map each folded instruction to the node that holds it. ``ordered`` has operands first."""
    plumbing = (i for i in ordered if i.opcode in _MAY_FOLD and i not in keep)
    candidates = [i for i in plumbing if _is_foldable(i, large=large)]
    if not candidates:
        return {}
    undecided = set(candidates)
    hosts: dict[Instruction, Instruction] = {}

    def join(instruction: Instruction, neighbours: Iterable[Instruction]) -> bool:
        for neighbour in neighbours:
            if neighbour not in undecided:
                hosts[instruction] = hosts.get(neighbour, neighbour)
                undecided.remove(instruction)
                return True
        return False

    unused = [i for i in reversed(candidates) if not join(i, i.users)]
    for instruction in reversed(unused):
        if not join(instruction, instruction.operands):
            # With no neighbour to hold it, it stays a node: folding never loses an instruction.
            undecided.remove(instruction)
    return hosts


def _is_foldable(instruction: Instruction, *, large: bool) -> bool:
    opcode = instruction.opcode
    if opcode in ("tuple", "get-tuple-element"):
        return True
    if opcode == "constant":
        size = instruction.shape.size
        return large or (size is not None and size <= _LONGEST_INLINE_CONSTANT)
    if opcode == "broadcast":
        return all(o.opcode == "constant" and o.shape.size == 1 for o in instruction.operands)
    return large
