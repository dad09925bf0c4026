"""Gives each instruction a kind and a title, taking into account its role in the module."""

from __future__ import annotations

import re
from collections import Counter
from functools import cache

from ...ir.jaxpr import Equation
from ...ir.module import Instruction, Module
from .arguments import short_names
from .bodies import bodies_of, carries, roles_in, unwrapped
from .kinds import Kind, kind_of, title_of
from .scopes import function_label, scope_in, scope_of

_INNER_JIT = re.compile(r"(?<=[/(])p?jit\((?!main\))_*([^()/]+)\)")
_BY_ATTRIBUTES = ("custom-call", "custom-call-start", "custom-call-done", "while")


class Captions:
    """Gives the kind and the title of each instruction of one module."""

    def __init__(self, module: Module) -> None:
        self.roles = roles_in(module)
        self._of_fusion = cache(lambda fusion: (kind_of(fusion), title_of(fusion)))
        named = {p: p.op_name for p in module.entry.parameters if p.op_name}
        titles = zip(named, short_names(list(named.values())), strict=True)
        self._by_role: dict[Instruction, tuple[Kind, str]] = {p: ("input", t) for p, t in titles}
        root = module.entry.root
        if root.opcode in ("tuple", "get-tuple-element"):
            self._by_role[root] = "input", "results" if root.shape.is_tuple else "result"
        for computation, role in self.roles.items():
            for read, index in carries(computation, role).items():
                self._by_role[read] = "input", f"carry {index}"
            if role == "body" and computation.root.opcode == "tuple":
                self._by_role[computation.root] = "control", "next carry"

    def of(self, instruction: Instruction) -> tuple[Kind, str]:
        if instruction in self._by_role:
            return self._by_role[instruction]
        if instruction.opcode == "fusion":
            return self._of_fusion(instruction)
        inner = unwrapped(instruction)
        if inner.opcode in ("while", "conditional"):
            title = " · ".join(filter(None, [title_of(inner), _name_of_body(inner)]))
            direction = scope_in(inner.metadata).direction
            return "control", f"{title} ({direction})" if direction else title
        return kind_of(instruction), title_of(instruction)

    def keys(self, instructions: list[Instruction]) -> list[Instruction | str]:
        """Cache keys: instructions with equal keys have the same caption."""
        by_role = self._by_role
        return [
            i if i.called or i.opcode in _BY_ATTRIBUTES or i in by_role else shown_opcode(i)
            for i in instructions
        ]


def shown_opcode(i: Instruction) -> str:
    """The opcode to show. For an equation that is its primitive, unless it calls a body.

    The viewer knows a loop or a call by its opcode.
    """
    return i.primitive if isinstance(i, Equation) and not i.called else i.opcode


def _name_of_body(control: Instruction) -> str | None:
    """A name for a loop or a conditional.

    In order of preference: the library function that made it, the user's function that it runs, or
    its innermost scope.
    """
    op_name = control.op_name or ""
    if inner := _INNER_JIT.search(op_name, max(op_name.rfind("while/body"), 0)):
        return inner[1]
    outer_functions = {source.function for source in control.metadata.stack}
    bodies = (body.computation for body in bodies_of(control) if body.role != "condition")
    stacks = (i.metadata.stack for body in bodies for i in body.instructions)
    entered = (
        next((s.function for s in stack if s.function not in outer_functions), None)
        for stack in stacks
    )
    commonest = Counter(filter(None, entered)).most_common(1)
    if commonest:
        return function_label(commonest[0][0])
    scope = scope_of(op_name, within_body=True)
    return scope.path[-1] if scope and scope.path else None
