"""Works out the nodes and edges that the viewer shows of a computation at a given depth.

``scene.ts`` and ``hideEdges.ts`` in ``js/src/graph`` are its ports. A browser test compares them
with this module.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from ...analysis.outline.build import Outlines
from ...errors import HloError
from ...ir.module import Computation
from ...ir.toposort import dependencies_first
from .boxes import Box, ComputationBox, GroupBox, InstructionBox, SelectorBox, holds_arguments
from .wiring import Input, follow_back, inputs_of, is_bypassed

_ORDER_IS_IRRELEVANT = {
    "add",
    "multiply",
    "maximum",
    "minimum",
    "and",
    "or",
    "xor",
    "fusion",
    "while",
}
_MOST_REPEATED_BOXES = 20_000
_FEW_NODES = 12
"""A scene of at most this many nodes keeps the edges of its late reads."""
_FEW_READS = 3
"""A scalar with more readers than this, such as a loop's counter, has edges only to the first."""


@dataclass(eq=False)
class Node:
    """A box that is drawn closed, with the edges into it."""

    box: Box
    inputs: list[Input] = field(default_factory=list)
    """Where each operand comes from, if the node is an instruction."""
    edges: dict[Node, list[int]] = field(default_factory=dict)
    """The nodes that feed this one, each with its operand numbers if their order matters."""
    hidden: list[Node] = field(default_factory=list)
    """The nodes that feed this one by an edge that is not drawn."""
    results: list[int] = field(default_factory=list)
    """The positions in the computation's result tuple that this node supplies."""


@dataclass
class Scene:
    """What a picture shows: which boxes are open, and the nodes that are then visible."""

    root: ComputationBox
    opened: set[Box]
    nodes: dict[Box, Node]


def scene_of(computation: Computation, outlines: Outlines, depth: int) -> Scene:
    """Returns the scene that the viewer shows after ``depth`` presses of "Open one level"."""
    root = ComputationBox(computation, outlines)
    opened: set[Box] = set()
    for instruction in outlines.first_open if root.is_entry else ():
        boxes = (box for box in _visible(root, opened) if isinstance(box, InstructionBox))
        opened.add(next(box for box in boxes if box.instruction is instruction))
    size = sum(len(c.instructions) for c in outlines.module.computations)
    most_boxes = 2 * size + _MOST_REPEATED_BOXES
    for level in range(depth):
        closed = [box for box in _visible(root, opened) if box.children]
        closed = [box for box in closed if not holds_arguments(box)] or closed
        if not closed:
            break
        for box in [box for box in closed if isinstance(box, GroupBox)] or closed:
            bodies = (child for child in box.children if isinstance(child, ComputationBox))
            opened |= {box, *(body for body in bodies if not _is_condition(body))}
        if sum(len(box.children) for box in opened) > most_boxes:
            raise HloError(
                f"At depth {depth}, the picture of {outlines.module.name} has over {most_boxes:,} "
                f"boxes, since each call is drawn. Give a depth of at most {level}."
            )
    scene = Scene(root, opened, {box: Node(box) for box in _visible(root, opened)})
    _connect(scene)
    _hide_edges(list(scene.nodes.values()))
    return scene


def _visible(parent: Box, opened: set[Box]) -> Iterator[Box]:
    for box in parent.children:
        if box in opened:
            yield from _visible(box, opened)
        elif not is_bypassed(box):
            yield box


def _is_condition(box: Box) -> bool:
    return isinstance(box, ComputationBox) and box.frame.role == "condition"


def _connect(scene: Scene) -> None:
    def nodes_of(source: Input) -> dict[Node, None]:
        paths = (box.path() for box in source.boxes)
        return {scene.nodes[box]: None for path in paths for box in path if box in scene.nodes}

    for box, node in scene.nodes.items():
        if isinstance(box, InstructionBox | SelectorBox):
            inputs = node.inputs = inputs_of(box, scene.opened)
        else:
            members = (member for member in box.instructions() if not is_bypassed(member))
            inputs = [source for member in members for source in inputs_of(member, scene.opened)]
        opcode = box.instruction.opcode if isinstance(box, InstructionBox) else None
        is_results = box.parent is scene.root and opcode == "tuple" and scene.root.is_entry
        is_ordered = opcode and opcode not in _ORDER_IS_IRRELEVANT and not is_results
        is_numbered = is_ordered and len(inputs) > 1
        for position, source in enumerate(inputs):
            for feeder in nodes_of(source):
                if feeder is not node:
                    node.edges.setdefault(feeder, []).extend([position] if is_numbered else [])

    frame = scene.root.frame
    if frame.computation.root not in frame.boxes:
        for position, result in enumerate(frame.computation.root.operands):
            for node in nodes_of(follow_back((frame, result, ()), scene.opened)):
                node.results.append(position)


def _hide_edges(nodes: list[Node]) -> None:
    """Moves the edges that would only clutter the picture from ``edges`` to ``hidden``.

    These are edges between groups that a longer path implies, edges into a loop's condition, and
    late reads: edges from an argument or a much-read scalar to nodes below its first readers.
    """
    order = dependencies_first(nodes, lambda node: node.edges, break_cycles=True)
    bit = {node: 1 << n for n, node in enumerate(order)}
    groups = {n: next((b for b in n.box.path() if isinstance(b, GroupBox)), None) for n in nodes}
    upstream: dict[Node, int] = defaultdict(int)
    depth: dict[Node, int] = {}
    first_read: dict[Node, int] = {}
    implied: dict[Node, int] = defaultdict(int)
    for node in order:
        feeders = [feeder for feeder in node.edges if feeder in depth]
        depth[node] = max((depth[feeder] + 1 for feeder in feeders), default=0)
        for feeder in feeders:
            implied[node] |= upstream[feeder]
            upstream[node] |= upstream[feeder] | bit[feeder]
            first_read[feeder] = min(depth[node], first_read.get(feeder, depth[node]))

    reads = Counter(feeder for node in nodes for feeder in node.edges)

    def is_hidden(feeder: Node, node: Node) -> bool:
        box = feeder.box
        lateness = depth[node] - first_read.get(feeder, 0)
        if holds_arguments(box) and lateness > 0:
            return True
        is_late = False
        if isinstance(box, InstructionBox):
            shape = box.instruction.shape
            is_busy_scalar = reads[feeder] > _FEW_READS and not (shape.extents or shape.is_tuple)
            is_late = (
                lateness > 0
                if is_busy_scalar
                else box.instruction.opcode == "parameter" and lateness > 1
            )
        is_implied = bool(implied[node] & bit[feeder]) and groups[feeder] is not groups[node]
        return is_implied or _is_condition(node.box) or (is_late and len(nodes) > _FEW_NODES)

    for node in nodes:
        node.hidden = [feeder for feeder in node.edges if is_hidden(feeder, node)]
        for feeder in node.hidden:
            del node.edges[feeder]
