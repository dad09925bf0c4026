"""Finds the values that are the same on every trip of a loop, or for every element of a batch."""

from __future__ import annotations

from .axes import ELEMENTWISE
from .graph import VIEWS, Op, reachable


def invariant_in(ops: list[Op]) -> set[Op]:
    """The operations in loops that do not depend on the trip of their innermost loop."""
    varies_in: dict[Op, Op | None] = {}
    for op in ops:
        loops = {varies_in[operand] for operand in op.inputs}
        is_state = op.primitive in ("element", "loop_result") or (op.next and op.next is not op)
        varies_in[op] = op.loop if is_state or op.loop in loops else next(filter(None, loops), None)
    return {op for op in ops if op.loop and varies_in[op] is not op.loop}


def is_uniform(value: Op) -> bool:
    """Whether all of its elements are equal, because it is made of repeated scalars alone."""

    def sources(op: Op) -> list[Op]:
        spreads = op.primitive in VIEWS or op.primitive == "broadcast_in_dim"
        return op.inputs if op.size > 1 and (spreads or op.equation.opcode in ELEMENTWISE) else []

    return all(op.size == 1 or sources(op) for op in reachable([value], sources))
