"""Works out how often a loop runs its body."""

from __future__ import annotations

import json
import re

from ...ir.jaxpr import Equation
from ...ir.module import Instruction
from ...ir.syntax import unquote
from ..instructions.bodies import bodies_of

_INDEX = re.compile(r"[0-9]{1,9}")
_INTEGER = re.compile(r"-?[0-9]{1,20}")


def trip_count(loop: Instruction) -> int | None:
    """XLA's known trip count, or else that of a plain counting loop, or else ``None``.

    XLA records no count before optimization.
    """
    if isinstance(loop, Equation):
        length: int | None = loop.params.get("length")
        return length
    try:
        config = json.loads(unquote(loop.attributes.get("backend_config", "")))
        count = str(config["known_trip_count"].get("n", 0))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        count = ""
    return max(0, int(count)) if _INTEGER.fullmatch(count) else _trips_from_counter(loop)


def _trips_from_counter(loop: Instruction) -> int | None:
    """The trip count of ``i = start; while i < stop: i += step``, if all three are constants."""
    roots = {body.role: body.computation.root for body in bodies_of(loop)}
    try:
        test, (counter, bound) = _through_fusion(roots["condition"])
        index = _state_index(counter)
        first, last = loop.operands[0], roots["body"]
        if index is None or not first.opcode == last.opcode == "tuple":
            return None
        addition, (previous, increment) = _through_fusion(_through_copies(last.operands[index]))
        start, stop, step = map(_integer, (first.operands[index], bound, increment))
    except (LookupError, ValueError):
        return None
    is_counter = addition.opcode == "add" and _state_index(previous) == index and step > 0
    is_bounded = test.opcode == "compare" and test.attributes.get("direction") == "LT"
    return max(0, -((start - stop) // step)) if is_counter and is_bounded else None


def _through_copies(value: Instruction) -> Instruction:
    while value.opcode in ("copy", "bitcast") and value.operands:
        value = value.operands[0]
    return value


def _through_fusion(value: Instruction) -> tuple[Instruction, list[Instruction]]:
    """An operation and its operands, looking through a fusion that holds only that operation."""
    if value.opcode != "fusion" or not value.called:
        return value, value.operands
    root = value.called[0].root
    return root, [
        value.operands[int(o.literal or 0)] if o.opcode == "parameter" else o for o in root.operands
    ]


def _state_index(value: Instruction) -> int | None:
    """The index in the loop's state tuple that ``value`` reads, if it reads one."""
    read = _through_copies(value)
    is_state = read.opcode == "get-tuple-element" and read.operands[0].opcode == "parameter"
    index = read.attributes.get("index", "")
    return int(index) if is_state and _INDEX.fullmatch(index) else None


def _integer(value: Instruction) -> int:
    constant = _through_copies(value)
    is_integer = constant.opcode == "constant" and constant.shape.dtype[0] in "su"
    if not is_integer or not _INTEGER.fullmatch(constant.literal or ""):
        raise ValueError(value.name)
    return int(constant.literal or 0)
