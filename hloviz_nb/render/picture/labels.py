"""Writes the label of each box in a picture. ``js/src/graph/labels.ts`` is its port."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

from ...analysis.instructions.captions import Captions
from ...analysis.outline.items import Group
from ...ir.metadata import Metadata
from ...ir.module import Instruction
from ...ir.printer import PrintOptions, is_name_attribute, printed_attributes
from ...support.units import counted, format_bytes
from .boxes import Box, ComputationBox, GroupBox, InstructionBox, holds_arguments
from .scene import Node

Style = Literal["title", "plain", "code", "faint", "result"]
Line = list[tuple[Style, str]]

_IN_DETAILS_ONLY = ("metadata", "backend_config", "frontend_attributes")


class Labels:
    """Writes the styled lines of text in each box, under the given print options."""

    def __init__(
        self, captions: Captions, options: PrintOptions, corrected: Mapping[Instruction, Metadata]
    ) -> None:
        self._corrected = corrected
        self._captions = captions
        self._options = options

    def kind(self, box: Box) -> str:
        if isinstance(box, InstructionBox):
            return self._captions.of(box.instruction)[0]
        if holds_arguments(box):
            return "input"
        return "group" if isinstance(box, GroupBox) else "control"

    def header(self, box: Box) -> Line:
        """The one-line label of an open box."""
        return [*self._title(box), ("plain", _subtitle(box))]

    def node(self, node: Node) -> list[Line]:
        box = node.box
        if isinstance(box, InstructionBox):
            return self._instruction(node, box.instruction)
        if holds_arguments(box):
            return [
                [*self._title(box), ("plain", _arrays([b.instruction for b in box.instructions()]))]
            ]
        count = sum(1 for _ in box.instructions())
        about = " · ".join(filter(None, [_subtitle(box), counted(count, "node")]))
        return [[*self._title(box), ("plain", about if box.children else "")]]

    def _title(self, box: Box) -> Line:
        if isinstance(box, InstructionBox):
            return [("title", self._captions.of(box.instruction)[1])]
        if isinstance(box, ComputationBox):
            return [("title", box.frame.role or "")]
        if not isinstance(box, GroupBox):
            return [("title", "choose a branch")]
        group = box.group
        count = sum(
            len(i.items) if isinstance(i, Group) and i.basis == "part" else 1 for i in group.items
        )
        return [("title", group.label), ("title", f"×{count}" if group.basis == "run" else "")]

    def _instruction(self, node: Node, instruction: Instruction) -> list[Line]:
        kind, title = self._captions.of(instruction)
        if instruction.opcode == "tuple" and kind == "input":
            return [[("title", title), ("plain", _arrays(instruction.operands))]]
        is_named_input = kind == "input" and title != instruction.opcode
        shape = instruction.shape
        shape_text = shape.with_layout if self._options.layouts else shape.without_layout
        if len(shape.elements) > 2:
            shape_text = f"tuple of {len(shape.elements)}"
        attributes = [
            f"{key}={value}"
            for key, value in printed_attributes(instruction, self._options)
            if key not in _IN_DETAILS_ONLY
            and not is_name_attribute(key)
            and not (is_named_input and key == "index")
        ]
        has_origin = self._options.metadata and not is_named_input
        results = ", ".join(map(str, node.results))
        return [
            [("title", title), ("code", _constant_arguments(node, instruction))],
            [("plain", "" if is_named_input else instruction.name), ("code", shape_text)],
            [("plain", self._undrawn_inputs(node)), ("result", results and f"→ result {results}")],
            [
                ("faint", " ".join(attributes)),
                ("faint", self._origin(instruction) if has_origin else ""),
            ],
        ]

    def _origin(self, instruction: Instruction) -> str:
        if source := self._corrected.get(instruction, instruction.metadata).source:
            return source.place
        return instruction.metadata.primitive

    def _undrawn_inputs(self, node: Node) -> str:
        """Names the first of the inputs that have no visible edge, and counts the others."""

        def name(i: Instruction) -> str:
            return self._captions.of(i)[1] if i.opcode == "parameter" and i.op_name else i.name

        names = [
            name(i) for source in node.inputs for i in source.folded if i.opcode == "parameter"
        ]
        for box in (feeder.box for feeder in node.hidden):
            if isinstance(box, InstructionBox):
                names.append(name(box.instruction))
            elif holds_arguments(box):
                sources = (b for source in node.inputs for b in source.boxes)
                names += [name(b.instruction) for b in sources if box in b.path()]
            else:
                names.append(self._title(box)[0][1])
        if not names:
            return ""
        more = len(set(names)) - 1
        return f"← {names[0]} +{more}" if more else f"← {names[0]}"


def _arrays(values: list[Instruction]) -> str:
    size = format_bytes(sum(value.shape.nbytes or 0 for value in values))
    return f"{counted(len(values), 'array')} · {size}"


def _subtitle(box: Box) -> str:
    if isinstance(box, InstructionBox):
        return box.instruction.name
    if isinstance(box, ComputationBox):
        return box.frame.computation.name
    if isinstance(box, GroupBox) and box.group.direction != box.group.label:
        return box.group.direction or ""
    return ""


def _constant_arguments(node: Node, instruction: Instruction) -> str:
    """Lists the operands as in ``(•, 2)``: a folded constant's value, or else a dot."""
    values = [
        source.folded[0].literal
        if not source.boxes and [i.opcode for i in source.folded] == ["constant"]
        else None
        for source in node.inputs
    ]
    is_informative = all(values) if instruction.opcode == "fusion" else any(values)
    return (
        f"({', '.join(v or '•' for v in values)})"
        if is_informative and 0 < len(values) <= 4
        else ""
    )
