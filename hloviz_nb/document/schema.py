"""The types of the document. ``make schema`` generates the viewer's types from them.

This file has the fields that every document has. Each module in ``parts/`` declares one optional
field of a stage or a program.

Users keep documents in their notebooks, so a key never changes its name or its meaning. An
instruction is referred to by its number: its position in the module's text, counted from 0.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypedDict

from ..analysis.instructions.kinds import Kind
from ..analysis.outline.items import Basis, Phase
from ..ir.printer import Toggle

VERSION = 1


class Operation(TypedDict):
    opcode: str
    kind: Kind
    title: str


class Shape(TypedDict):
    text: str
    bare: str
    """The text without layouts."""
    bytes: int | None
    layout: str
    """The layout, explained in words."""
    elements: list[int] | None
    """For a tuple, the rows of its elements in ``shapes``."""


class ShortValue(TypedDict):
    """The value to print while the toggle ``without`` is off."""

    without: Toggle
    value: str


class Attribute(TypedDict):
    key: str
    value: str
    needs: Toggle | None
    """The attribute is printed only while this toggle is on."""
    short: ShortValue | None


class _OptionalInOrigin(TypedDict, total=False):
    frames: list[int]
    """Like ``stack``, with the frames of libraries too. Absent if there are none."""
    calls: Sequence[str]
    """The public functions of JAX that it was made in, the outermost first."""


class Origin(_OptionalInOrigin):
    opName: str | None
    stack: list[int]
    """Rows of ``sources``, the outermost call first."""


class _OptionalInSource(TypedDict, total=False):
    code: int | None
    """Its row in the program's ``code``, which leaves out the callers of the traced function."""


class Source(_OptionalInSource):
    """One frame of a call stack."""

    file: str
    line: int
    function: str | None
    text: str | None
    """The line itself, if it is known and may be shown."""


class SharedTables(TypedDict):
    """Each distinct value once, for instructions to refer to by row."""

    operations: list[Operation]
    shapes: list[Shape]
    attributes: list[Attribute]
    origins: list[Origin]
    sources: list[Source]


class Instructions(TypedDict):
    """Columns with one entry for each instruction."""

    name: Sequence[str]
    operation: Sequence[int]
    shape: Sequence[int]
    operands: Sequence[Sequence[int]]
    """How many instructions back each operand is."""
    literal: Sequence[str | None]
    """A constant's value, or a parameter's number."""
    attributes: Sequence[Sequence[int]]
    origin: Sequence[int]
    host: Sequence[int]
    """How many instructions back the node is that it is folded into. 0 if it is a node itself."""


class Group(TypedDict):
    """A box in the outline."""

    path: str
    label: str
    basis: Basis
    direction: Phase | None
    items: list[int | Group]


class ComputationData(TypedDict):
    name: str
    trailer: str
    count: int
    """How many instructions it has. They follow those of the computation before it."""
    root: int
    items: list[int | Group]
    """The outline, in which every instruction that is not folded appears once."""


class _OptionalInCall(TypedDict, total=False):
    role: str
    """Present if the computation opens in place, which a reducer does not."""
    operand: int | None
    """The operand that becomes its only parameter. Null if operand n becomes parameter n."""


class Call(_OptionalInCall):
    computation: int


class ModuleStructure(TypedDict):
    entry: int
    computations: list[ComputationData]
    calls: dict[int, list[Call]]
    """The computations that each calling instruction calls."""


class Result(TypedDict):
    """A branch of the pytree of results."""

    label: str
    inside: list[Result] | int
    """For a leaf, its position in the entry's root tuple."""


class _OptionalInModuleData(TypedDict, total=False):
    firstOpen: list[int]
    """The loops and calls that are open in the first view, the outermost first."""
    results: list[Result]
    """The branches along which the entry's root tuple opens. Empty unless that is a node."""


class ModuleData(ModuleStructure, SharedTables, _OptionalInModuleData):
    header: str
    frameTables: str
    instructions: Instructions


class ChangeData(TypedDict):
    """How a later module differs from an earlier one."""

    earlier: list[int]
    """Each later instruction's number in the earlier module, or -1. See ``as_runs``."""
    changed: dict[int, str]
    """What differs, by later instruction."""


class _OptionalInRowLink(TypedDict, total=False):
    isInferred: bool
    """The line is a guess: XLA gave the instruction none, and this is a neighbour's."""


class RowLink(_OptionalInRowLink):
    """The instruction and the line that a row of a table links to."""

    instruction: int
    """For a row that sums several instructions, the costliest of them."""
    code: int | None
    """A row of the program's ``code``."""


class _OptionalInCodeLine(TypedDict, total=False):
    isLibrary: bool


class CodeLine(_OptionalInCodeLine):
    file: str
    line: int
    function: str | None
    text: str | None
    isGone: bool
    """The line made operations, and no optimized instruction refers to it."""


class _OptionalInStage(TypedDict, total=False):
    text: str
    hlo: ModuleData


class Stage(_OptionalInStage):
    """Has `text`, or `hlo` and the parts. A jaxpr has both, and `hlo` is its graph."""

    name: str


class _OptionalInProgram(TypedDict, total=False):
    code: list[CodeLine]
    """The user's functions, line by line, and then the lines of libraries."""
    options: str | None
    """The compiler options that it was given."""
    withoutValues: list[tuple[str, str]]
    """Each phrase that has a static argument's value, and the same without the value."""


class Program(_OptionalInProgram):
    name: str
    signature: str
    backend: str | None
    notes: list[str]
    stages: list[Stage]


class HloDocument(TypedDict):
    version: int
    paths: list[tuple[str, str]]
    """Each absolute path as the texts spell it, with what replaces it in a report."""
    programs: list[Program]
