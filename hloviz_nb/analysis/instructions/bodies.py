"""Finds the computations that run as part of an instruction, and how its operands reach them."""

from __future__ import annotations

from typing import NamedTuple

from ...ir.jaxpr import Equation
from ...ir.module import Computation, Instruction, Module, calls_by_opcode


class Body(NamedTuple):
    """A computation that an instruction runs, and its role there, such as ``condition``."""

    computation: Computation
    role: str
    operand: int | None = None
    """The operand that becomes its only parameter. ``None`` if operand n becomes parameter n."""


def bodies_of(instruction: Instruction) -> list[Body]:
    """The computations that an instruction runs on its operands, which the graph opens in place.

    A reducer or a comparator is not one of them, since it takes single elements.
    """
    if isinstance(instruction, Equation):
        return list(map(Body, instruction.called, instruction.roles))
    if not (called := instruction.called):
        return []
    if instruction.opcode in ("fusion", "call", "fusion-start", "call-start", "async-start"):
        return [Body(called[0], instruction.opcode)]
    if instruction.opcode == "while":
        keys = [key for key in instruction.attributes if key in ("condition", "body")]
        return [Body(computation, role, 0) for computation, role in zip(called, keys, strict=False)]
    if instruction.opcode == "conditional":
        if "true_computation" in instruction.attributes:
            keys = [key for key in instruction.attributes if key.endswith("_computation")]
            return [
                Body(computation, key.partition("_")[0], 1 if key == "true_computation" else 2)
                for computation, key in zip(called, keys, strict=False)
            ]
        return [Body(computation, f"branch {n}", n + 1) for n, computation in enumerate(called)]
    return []


def unwrapped(node: Instruction) -> Instruction:
    """The one instruction inside ``node`` if that is a wrapper call added by XLA, else ``node``."""
    if node.opcode == "call" and node.called and not isinstance(node, Equation):
        wrapped = node.called[0].root
        is_alone = all(i is wrapped or i.opcode == "parameter" for i in node.called[0].instructions)
        return wrapped if is_alone and node.op_name in (None, wrapped.op_name) else node
    return node


def roles_in(module: Module) -> dict[Computation, str]:
    """Which computations are the ``entry``, or a loop's ``body`` or ``condition``."""
    loops = calls_by_opcode(module, "while")
    # A jaxpr's loop passes its state as separate values, and not in one tuple.
    bodies = (body for loop in loops if not isinstance(loop, Equation) for body in bodies_of(loop))
    roles = {body.computation: body.role for body in bodies}
    return roles | {module.entry: "entry"}


def carries(computation: Computation, role: str | None) -> dict[Instruction, str]:
    """The reads of a loop's state that can change from trip to trip, with their tuple indices."""
    if role in (None, "entry"):
        return {}
    reads = {
        user: user.attributes.get("index", "?")
        for parameter in computation.parameters
        for user in parameter.users
        if user.opcode == "get-tuple-element"
    }
    root = computation.root
    results = root.operands if role == "body" and root.opcode == "tuple" else []
    passed_on = {str(n) for n, result in enumerate(results) if reads.get(result) == str(n)}
    return {read: index for read, index in reads.items() if index not in passed_on and read.users}
