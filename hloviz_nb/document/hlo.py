"""Encodes one HLO module: its instructions in columns, and the tables that they share."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Generic, TypeVar

from ..analysis.instructions.bodies import bodies_of
from ..analysis.instructions.captions import shown_opcode
from ..analysis.instructions.kinds import Kind
from ..analysis.instructions.layouts import explain_layout
from ..analysis.outline.build import Outlines
from ..analysis.outline.items import Group, Item
from ..analysis.outline.pytrees import Branch, result_tree
from ..ir.metadata import Metadata, Source, Stack
from ..ir.module import Computation, Instruction, Numbering, callers_in
from ..ir.printer import header_line, printed_attribute
from ..ir.shape import Shape
from . import schema

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

LONGEST_CONSTANT = 2000
"""A value with more characters is left out, as XLA and JAX leave out a function's constants."""


class _Table(dict[K, int], Generic[K, V]):
    """A table that has each distinct value once. Looking one up gives its row number."""

    def __init__(self, encode: Callable[[K], V]) -> None:
        self._encode = encode
        self.rows: list[V] = []

    def __missing__(self, key: K) -> int:
        self.rows.append(self._encode(key))
        self[key] = len(self.rows) - 1
        return self[key]


def _once_each(
    instructions: list[Instruction], keys: Iterable[Hashable], encode: Callable[[Instruction], V]
) -> list[V]:
    """Builds a column with one call of ``encode`` for each distinct key, since most repeat."""
    values: dict[Hashable, V] = {}
    return [
        values[key] if key in values else values.setdefault(key, encode(i))
        for key, i in zip(keys, instructions, strict=True)
    ]


class Tables:
    """The values that instructions share. Several modules may share them too."""

    def __init__(self, encode_source: Callable[[Source], schema.Source]) -> None:
        self.operations = _Table(_operation)
        self.shapes = _Table(self._shape)
        self.attributes = _Table(_attribute)
        self.origins = _Table(self._origin)
        self.sources = _Table(encode_source)

    def rows(self) -> schema.SharedTables:
        return {
            "operations": self.operations.rows,
            "shapes": self.shapes.rows,
            "attributes": self.attributes.rows,
            "origins": self.origins.rows,
            "sources": self.sources.rows,
        }

    def _shape(self, shape: Shape) -> schema.Shape:
        return {
            "text": shape.with_layout,
            "bare": shape.without_layout,
            "bytes": shape.nbytes,
            "layout": explain_layout(shape),
            "elements": [self.shapes[e] for e in shape.elements] if shape.is_tuple else None,
        }

    def _origin(self, key: tuple[str | None, Stack, Stack, tuple[str, ...]]) -> schema.Origin:
        op_name, stack, frames, calls = key
        origin: schema.Origin = {"opName": op_name, "stack": [self.sources[s] for s in stack]}
        if len(frames) > len(stack):
            origin["frames"] = [self.sources[frame] for frame in frames]
        if calls:
            origin["calls"] = calls
        return origin


def encode_module(
    outlines: Outlines,
    tables: Tables,
    corrected: Mapping[Instruction, Metadata] | None = None,
    result_names: Sequence[str] = (),
) -> schema.ModuleData:
    """Encodes a module. ``corrected`` has origins that replace XLA's."""
    return _Encoder(outlines).encode(tables, corrected or {}, result_names)


def _result(branch: Branch) -> schema.Result:
    label, inside = branch
    return {
        "label": label,
        "inside": inside if isinstance(inside, int) else [*map(_result, inside)],
    }


class _Encoder:
    """The encoder of one module."""

    def __init__(self, outlines: Outlines) -> None:
        self._outlines = outlines
        self._module = module = outlines.module
        self._numbers = Numbering(module)
        self._computation_index = {c: n for n, c in enumerate(module.computations)}
        self._captions = outlines.captions
        self._offsets: dict[tuple[int, ...], tuple[int, ...]] = {}
        """One copy of each entry of the operands' column, since most repeat."""
        self._operands: list[tuple[int, ...]] = []
        self._hosts: list[int] = []

    def encode(
        self,
        tables: Tables,
        corrected: Mapping[Instruction, Metadata],
        result_names: Sequence[str],
    ) -> schema.ModuleData:
        module, numbers = self._module, self._numbers
        instructions = list(module.all_instructions())
        computations = list(map(self._computation, module.computations))
        operations, attributes = tables.operations, tables.attributes

        def operation(i: Instruction) -> int:
            return operations[(shown_opcode(i), *self._captions.of(i))]

        def origin(i: Instruction) -> int:
            made = corrected.get(i, i.metadata)
            return tables.origins[i.op_name, made.stack, made.frames, made.calls]

        def attribute_rows(i: Instruction) -> list[int]:
            # The opcode affects the printing only of attributes that name computations.
            return [
                attributes[(i.opcode if i.called else "", *pair)] for pair in i.attributes.items()
            ]

        shapes = _once_each(
            instructions, (id(i.shape) for i in instructions), lambda i: tables.shapes[i.shape]
        )
        root = module.entry.root
        is_drawn = root.opcode == "tuple" and not self._hosts[numbers[root]]
        result_count = len(root.operands) if is_drawn else 0
        columns: schema.Instructions = {
            "name": [i.name for i in instructions],
            "operation": _once_each(instructions, self._captions.keys(instructions), operation),
            "shape": shapes,
            "operands": self._operands,
            "literal": [i.literal and _unless_long(i.literal) for i in instructions],
            "attributes": _once_each(
                instructions,
                (i if i.called else id(i.attributes) for i in instructions),
                attribute_rows,
            ),
            "origin": _once_each(
                instructions, (i if i in corrected else i.metadata for i in instructions), origin
            ),
            "host": self._hosts,
        }
        return {
            "header": header_line(module),
            "frameTables": module.frame_tables,
            "entry": self._computation_index[module.entry],
            "computations": computations,
            "instructions": columns,
            "calls": {
                numbers[i]: self._calls(i) for c in module.computations for i in callers_in(c)
            },
            "firstOpen": [numbers[i] for i in self._outlines.first_open],
            "results": list(map(_result, result_tree(result_names, result_count))),
            **tables.rows(),
        }

    def _computation(self, computation: Computation) -> schema.ComputationData:
        """Also adds to the two columns that refer to other instructions."""
        outline, numbers = self._outlines.of(computation), self._numbers.within(computation)
        offsets = [
            tuple([n - numbers[o] for o in i.operands]) if i.operands else ()
            for i, n in numbers.items()
        ]
        self._operands += map(self._offsets.setdefault, offsets, offsets)
        hosts = outline.hosts
        self._hosts += [n - numbers[hosts[i]] if i in hosts else 0 for i, n in numbers.items()]
        return {
            "name": computation.name,
            "trailer": computation.trailer,
            "count": len(computation.instructions),
            "root": numbers[computation.root],
            "items": _items(outline.items, numbers, "", set()),
        }

    def _calls(self, instruction: Instruction) -> list[schema.Call]:
        index = self._computation_index
        if bodies := bodies_of(instruction):
            return [
                {"computation": index[body.computation], "role": body.role, "operand": body.operand}
                for body in bodies
            ]
        return [{"computation": index[computation]} for computation in instruction.called]


def _items(
    items: list[Item], numbers: Mapping[Instruction, int], prefix: str, taken: set[str]
) -> list[int | schema.Group]:
    return [
        _group(item, numbers, prefix, taken) if isinstance(item, Group) else numbers[item]
        for item in items
    ]


def _group(
    group: Group, numbers: Mapping[Instruction, int], prefix: str, taken: set[str]
) -> schema.Group:
    path = prefix + group.prefix + group.label
    if group.direction == "backward" and " (backward)" not in prefix:
        outermost, slash, rest = group.prefix.partition("/")
        marked = f"{prefix}{outermost} (backward)/{rest}{group.label}"
        path = marked if slash else f"{path} (backward)"
    while path in taken:
        path += "'"
    taken.add(path)
    # Runs and parts stay out of paths, so that a layer has the same path in or out of one.
    inner_prefix = prefix if group.basis in ("run", "part") else f"{path}/"
    return {
        "path": path,
        "label": group.label,
        "basis": group.basis,
        "direction": group.direction,
        "items": _items(group.items, numbers, inner_prefix, taken),
    }


def _unless_long(literal: str) -> str:
    return literal if len(literal) <= LONGEST_CONSTANT else "{...}"


def _operation(row: tuple[str, Kind, str]) -> schema.Operation:
    opcode, kind, title = row
    return {"opcode": opcode, "kind": kind, "title": title}


def _attribute(row: tuple[str, str, str]) -> schema.Attribute:
    key, value, needs, without, short_value = printed_attribute(*row)
    short = schema.ShortValue(without=without, value=short_value) if without else None
    return {"key": key, "value": value, "needs": needs, "short": short}
