"""The trees of the flame graphs in the Cost, Time and Memory tabs."""

from __future__ import annotations

from typing import TypedDict

from ...analysis.cost.flame import Node
from ...analysis.instructions.scopes import Direction
from ...ir.metadata import is_library_file
from ..context import StageContext
from ..schema import NotRequired, RowLink


class FlameNode(RowLink):
    """One bar of a flame graph."""

    name: str
    amounts: tuple[float, float, float, float]
    """FLOPs, bytes moved, seconds, and bytes live at the peak, with those of its children."""
    children: NotRequired[list[FlameNode]]
    kernels: NotRequired[list[int]]
    """The kernels that belong mainly to this leaf."""
    direction: NotRequired[Direction]
    isLibrary: NotRequired[bool]


class Flame(TypedDict):
    """A stage's flame graphs."""

    stack: list[FlameNode]
    scope: list[FlameNode]


def encode_stage(context: StageContext) -> Flame:
    stack, scope = ([_node(context, node) for node in tree] for tree in context.analysis.flames)
    return {"stack": stack, "scope": scope}


def _node(context: StageContext, node: Node) -> FlameNode:
    _, name, frame, direction = node.step
    encoded: FlameNode = {
        "name": name,
        "instruction": context.numbers[node.instruction],
        "code": context.code_row(frame),
        "amounts": node.amounts,
    }
    if node.children:
        encoded["children"] = [_node(context, child) for child in node.children.values()]
    if node.kernels:
        encoded["kernels"] = [context.numbers[kernel] for kernel in node.kernels]
    if direction:
        encoded["direction"] = direction
    if frame and is_library_file(frame.file):
        encoded["isLibrary"] = True
    if node.is_guess:
        encoded["isInferred"] = True
    return encoded
