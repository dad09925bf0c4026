"""Builds the tree of nested boxes in a picture. ``js/src/graph/tree.ts`` is its port."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from ...analysis.instructions.bodies import Body, bodies_of
from ...analysis.outline.build import Outlines
from ...analysis.outline.items import Group, Item
from ...ir.module import Computation, Instruction


class Frame:
    """One call of a computation."""

    def __init__(
        self,
        computation: Computation,
        owner: Box,
        outlines: Outlines,
        caller: tuple[InstructionBox, Body] | None = None,
    ) -> None:
        self.computation = computation
        self.outlines = outlines
        self.caller = caller
        self.role = caller[1].role if caller else None
        self.boxes: dict[Instruction, InstructionBox] = {}
        """The box of each instruction. One that is folded into another node has none."""
        self.items = self.build(outlines.of(computation).items, owner)

    def build(self, items: list[Item], parent: Box) -> list[Box]:
        return [
            GroupBox(parent, self, item)
            if isinstance(item, Group)
            else self.boxes.setdefault(item, InstructionBox(parent, self, item))
            for item in items
        ]


class Box:
    """Something in a picture that is drawn as one node or, if it is open, around its children."""

    def __init__(self, parent: Box | None) -> None:
        self.parent = parent

    @cached_property
    def children(self) -> list[Box]:
        return []

    def path(self) -> Iterator[Box]:
        """Yields this box, and then the boxes around it from the inside out."""
        box: Box | None = self
        while box:
            yield box
            box = box.parent

    def instructions(self) -> Iterator[InstructionBox]:
        """Yields the instruction boxes inside this box, but not those nested in another one."""
        for child in self.children:
            yield from [child] if isinstance(child, InstructionBox) else child.instructions()


class GroupBox(Box):
    """The box of one of an outline's groups."""

    def __init__(self, parent: Box, frame: Frame, group: Group) -> None:
        super().__init__(parent)
        self.group = group
        self.children = frame.build(group.items, self)


class ComputationBox(Box):
    """The box of a whole computation: the root, a loop's body or condition, or a branch."""

    def __init__(
        self,
        computation: Computation,
        outlines: Outlines,
        caller: tuple[InstructionBox, Body] | None = None,
    ) -> None:
        super().__init__(caller[0] if caller else None)
        self.frame = Frame(computation, self, outlines, caller)
        self.children = self.frame.items
        self.is_entry = computation is outlines.module.entry


class SelectorBox(Box):
    """The node inside an open conditional that receives the operand which chooses the branch."""

    parent: InstructionBox


class InstructionBox(Box):
    """The box of one instruction. Its children are the contents of the bodies that it calls."""

    def __init__(self, parent: Box, frame: Frame, instruction: Instruction) -> None:
        super().__init__(parent)
        self.frame = frame
        self.instruction = instruction
        self.bodies = bodies_of(instruction)
        self.inner_frames: list[Frame] = []
        """A frame for each of ``bodies``. The list is empty until ``children`` is first read."""

    @cached_property
    def children(self) -> list[Box]:
        outlines, opcode = self.frame.outlines, self.instruction.opcode
        boxed = self.bodies if opcode in ("while", "conditional") else []
        if self.instruction in outlines.first_open:
            boxed = [body for body in boxed if body.role == "condition"]
        found: list[Box] = [SelectorBox(self)] if opcode == "conditional" else []
        for body in self.bodies:
            if body in boxed:
                box = ComputationBox(body.computation, outlines, (self, body))
                self.inner_frames.append(box.frame)
                found.append(box)
            else:
                self.inner_frames.append(Frame(body.computation, self, outlines, (self, body)))
                found += self.inner_frames[-1].items
        return found


def holds_arguments(box: Box) -> bool:
    return isinstance(box, GroupBox) and box.group.basis == "arguments"
