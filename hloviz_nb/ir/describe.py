"""Describes an instruction or a computation in a few lines of text."""

from __future__ import annotations

from collections.abc import Iterable

from ..printable import printable
from .module import Computation, Instruction, Module


def describe(module: Module, subject: Instruction | Computation) -> str:
    if isinstance(subject, Computation):
        called = dict.fromkeys(callee for i in subject.instructions for callee in i.called)
        rows: dict[str, str | list[str]] = {
            "computation": f"{subject.name} (entry)" if subject is module.entry else subject.name,
            "instructions": str(len(subject.instructions)),
            "parameters": _names_and_shapes(subject.parameters),
            "root": _names_and_shapes([subject.root]),
            "calls": ", ".join(callee.name for callee in called),
            "called by": ", ".join(
                i.name for i in module.all_instructions() if subject in i.called
            ),
        }
    else:
        source = subject.source
        rows = {
            "instruction": subject.name,
            "in": module.owner_of(subject).name,
            "opcode": subject.opcode + (f"({subject.literal})" if subject.literal else ""),
            "shape": str(subject.shape),
            "op_name": subject.op_name or "",
            "source": f"{source.file}:{source.line}" if source else "",
            **{key: value for key, value in subject.attributes.items() if key != "metadata"},
            "operands": _names_and_shapes(subject.operands),
            "users": _names_and_shapes(subject.users),
        }
    width = max(map(len, rows)) + 2
    return "\n".join(
        printable(f"{'' if n else key + ':':{width}}{line}")
        for key, value in rows.items()
        if value
        for n, line in enumerate([value] if isinstance(value, str) else value)
    )


def _names_and_shapes(instructions: Iterable[Instruction]) -> list[str]:
    return [f"{i.name} {i.shape}" for i in instructions]
