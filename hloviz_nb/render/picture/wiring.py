"""Follows values through what a picture does not draw. ``js/src/graph/wiring.ts`` is its port."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

from ...ir.module import Instruction
from .boxes import Box, Frame, InstructionBox, SelectorBox

_Value = tuple[Frame, Instruction, tuple[str, ...]]
"""An instruction in one call of its computation, and the tuple indices still to take from it."""


@dataclass
class Input:
    """Where one operand comes from."""

    boxes: list[InstructionBox] = field(default_factory=list)
    folded: list[Instruction] = field(default_factory=list)
    """Constants and parameters that have no node."""


def is_bypassed(box: Box) -> bool:
    """Whether the box is a parameter of an opened call, which edges skip and which is not drawn.

    If the called computation has only parameters to show, they are drawn.
    """
    return (
        isinstance(box, InstructionBox)
        and box.instruction.opcode == "parameter"
        and box.frame.caller is not None
        and any(other.opcode != "parameter" for other in box.frame.boxes)
    )


def inputs_of(box: InstructionBox | SelectorBox, opened: Collection[Box]) -> list[Input]:
    if isinstance(box, SelectorBox):
        return inputs_of(box.parent, opened)[:1]
    frame, instruction = box.frame, box.instruction
    if instruction.opcode == "parameter":
        return [follow_back(value, opened) for value in _step_back((frame, instruction, ()))]
    path = (_index(instruction),) if instruction.opcode == "get-tuple-element" else ()
    is_next_state = frame.role == "body" and instruction is frame.computation.root
    return [
        Input()
        if is_next_state and _is_unchanged_state(operand, n)
        else follow_back((frame, operand, path), opened)
        for n, operand in enumerate(instruction.operands)
    ]


def follow_back(start: _Value, opened: Collection[Box]) -> Input:
    """Follows a value back to the drawn boxes and the folded instructions that it comes from."""
    found = Input()
    pending, seen = [start], {start}
    for value in pending:
        frame, instruction, path = value
        box = frame.boxes.get(instruction)
        earlier: list[_Value] = []
        if box and box in opened:
            earlier = [
                (f, f.computation.root, path) for f in box.inner_frames if f.role != "condition"
            ]
        elif box and not is_bypassed(box):
            found.boxes.append(box)
        elif not (earlier := _step_back(value)):
            found.folded.append(instruction)
        pending += [further for further in earlier if further not in seen]
        seen.update(earlier)
    return found


def _step_back(value: _Value) -> list[_Value]:
    """The values one step back: a parameter's argument, a tuple's element, or the operands."""
    frame, instruction, path = value
    operands = instruction.operands
    if instruction.opcode == "parameter" and frame.caller:
        box, body = frame.caller
        position = int(instruction.literal or 0) if body.operand is None else body.operand
        return [(box.frame, o, path) for o in box.instruction.operands[position : position + 1]]
    if instruction.opcode == "get-tuple-element":
        return [(frame, operand, (_index(instruction), *path)) for operand in operands]
    if instruction.opcode == "tuple" and path and path[0].isdecimal():
        return [(frame, operand, path[1:]) for operand in operands[int(path[0]) :][:1]]
    return [(frame, operand, ()) for operand in operands]


def _index(instruction: Instruction) -> str:
    index = instruction.attributes.get("index", "?")
    return index if len(index) < 20 else "?"  # XLA's is an int64


def _is_unchanged_state(operand: Instruction, position: int) -> bool:
    """Whether the operand is element ``position`` of the loop's state, unchanged."""
    return (
        operand.opcode == "get-tuple-element"
        and _index(operand) == str(position)
        and all(source.opcode == "parameter" for source in operand.operands)
    )
