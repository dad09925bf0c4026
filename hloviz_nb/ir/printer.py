"""Prints a ``Module`` as XLA's printer would. ``js/src/model/print.ts`` is its port."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from .module import CALL_ATTRIBUTES, Computation, Instruction, Module
from .shape import Shape
from .syntax import GROUP, NAME, join_list

# The attributes that XLA prints even with ``extra_attributes`` off.
_NEVER_EXTRA = {
    "control-predecessors",
    "frontend_attributes",
    "is_composite",
    "origin",
    "result_accuracy",
    "statistics",
}
_NAME = re.compile(NAME)
_NESTED_METADATA = re.compile(rf" ?metadata={GROUP}")


@dataclass(frozen=True)
class PrintOptions:
    """Which optional parts of HLO text are printed."""

    metadata: bool = True
    layouts: bool = True
    extra_attributes: bool = True
    backend_config: bool = True
    operand_shape: bool = False
    percent: bool = True


Toggle = Literal[
    "metadata", "layouts", "extra_attributes", "backend_config", "operand_shape", "percent"
]
TOGGLES: tuple[Toggle, ...] = get_args(Toggle)
"""The fields of ``PrintOptions``."""


class PrintedAttribute(NamedTuple):
    """An attribute, and what the print options do to it."""

    key: str
    value: str
    needs: Toggle | None = None
    """The attribute is printed only while this option is on."""
    shortened_without: Toggle | None = None
    """While this option is off, ``short_value`` is printed in place of ``value``."""
    short_value: str = ""


def printed_attribute(opcode: str, key: str, value: str) -> PrintedAttribute:
    if key == "metadata":
        return PrintedAttribute(key, value, "metadata")
    if key == "backend_config":
        return PrintedAttribute(key, value, "backend_config")
    if key == "sharding":
        return PrintedAttribute(key, value, None, "metadata", _NESTED_METADATA.sub("", value))
    if is_name_attribute(key):
        needs: Toggle | None = (
            "extra_attributes" if key in CALL_ATTRIBUTES and _is_async_shorthand(opcode) else None
        )
        without = value.replace("%", "")
        with_percent = _NAME.sub(lambda name: f"%{name[0]}", without)
        return PrintedAttribute(key, with_percent, needs, "percent", without)
    return PrintedAttribute(key, value, None if key in _NEVER_EXTRA else "extra_attributes")


def is_name_attribute(key: str) -> bool:
    """Whether the attribute's value consists of names of computations or instructions."""
    return key in CALL_ATTRIBUTES or key == "control-predecessors"


def printed_attributes(instruction: Instruction, options: PrintOptions) -> list[tuple[str, str]]:
    def is_on(option: str | None) -> bool:
        return option is None or bool(getattr(options, option))

    every = (
        printed_attribute(instruction.opcode, *pair) for pair in instruction.attributes.items()
    )
    return [
        (a.key, a.value if is_on(a.shortened_without) else a.short_value)
        for a in every
        if is_on(a.needs)
    ]


def _is_async_shorthand(opcode: str) -> bool:
    """Whether the opcode is XLA's shorthand for an ``async-start``.

    The shorthand is named after the wrapped operation, and carries that operation's attributes.
    """
    return opcode.endswith("-start") and opcode not in ("async-start", "all-reduce-start")


def header_line(module: Module) -> str:
    attributes = "".join(f", {key}={value}" for key, value in module.attributes.items())
    return f"HloModule {module.name}{attributes}"


def signature(computation: Computation) -> str:
    parameters = ", ".join(f"{p.name}: {p.shape.without_layout}" for p in computation.parameters)
    return f"({parameters}) -> {computation.root.shape.without_layout}"


def print_module(module: Module, options: PrintOptions) -> str:
    sigil = "%" if options.percent else ""
    lines = [header_line(module), ""]
    if options.metadata and module.frame_tables:
        lines += [module.frame_tables, "", ""]
    for computation in module.computations:
        entry = "ENTRY " if computation is module.entry else ""
        lines.append(f"{entry}{sigil}{computation.name} {signature(computation)} {{")
        for instruction in computation.instructions:
            root = "ROOT " if instruction is computation.root else ""
            lines.append(f"  {root}{print_instruction(instruction, options)}")
        lines += [f"}}{computation.trailer}", ""]
    return "\n".join(lines) + "\n"


def print_instruction(instruction: Instruction, options: PrintOptions) -> str:
    sigil = "%" if options.percent else ""

    def shape(shape: Shape) -> str:
        return shape.with_layout if options.layouts else shape.without_layout

    inside = instruction.literal or join_list(
        [
            (f"{shape(operand.shape)} " if options.operand_shape else "") + sigil + operand.name
            for operand in instruction.operands
        ]
    )
    text = f"{sigil}{instruction.name} = {shape(instruction.shape)} {instruction.opcode}({inside})"
    return text + "".join(
        f", {key}={value}" for key, value in printed_attributes(instruction, options)
    )
