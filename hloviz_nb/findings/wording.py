"""Names values, calls and places in the user's own terms."""

from __future__ import annotations

import linecache
import re
from collections.abc import Iterable

from ..analysis.jaxpr.graph import VIEWS, Op
from ..ir.metadata import Metadata, Source, package_of
from .patterns import describe_shape

ROUNDING = "The result changes only by rounding."

_ASSIGNMENT = re.compile(r"\s*(\w+)\s*(?::[^=]+)?=[^=]")


def name_of(op: Op, default: str) -> str:
    """The argument or variable that holds the value, as code, or else ``default``."""
    if op.primitive == "argument":
        return op.origin.op_name or default
    if op.primitive == "shard":
        return name_of(op.inputs[0], default)
    source = op.origin.source
    is_used_on_another_line = any(
        user.origin.source != source for user in op.users if not user.is_backward
    )
    if (
        source
        and is_used_on_another_line
        and (target := _ASSIGNMENT.match(linecache.getline(source.file, source.line)))
    ):
        return target[1]
    if op.primitive == "transpose" and len(op.dims) == 2 and (inner := name_of(op.inputs[0], "")):
        return f"{inner}.T"
    is_same = op.primitive in VIEWS and op.primitive != "transpose" and op.dims == op.inputs[0].dims
    return name_of(op.inputs[0], default) if is_same else default


def call_of(op: Op) -> str:
    return f"`{op.call or op.primitive}`"


def sized(op: Op) -> str:
    return describe_shape(op.shape)


def at_other_line(op: Op, source: Source | None) -> str:
    """The operation's place, such as `` at model.py:12``, or nothing if that is ``source``."""
    own = op.origin.source
    return f" at {own.place}" if own and source and own.location != source.location else ""


def libraries_in(origins: Iterable[Metadata | None]) -> list[str]:
    """The packages that the work passed through after it left the user's code, outermost first."""
    found: dict[str, None] = {}
    for origin in filter(None, origins):
        inner: list[str] = []
        for frame in origin.frames:
            package = package_of(frame.file)
            inner = [*inner, package] if package else []
        found |= dict.fromkeys(inner)
    return list(found)


def line_that_calls(origin: Metadata, name: str) -> Source | None:
    """The innermost of the user's lines on the way to an operation that has ``name`` in it."""
    lines = reversed(origin.stack)
    return next((s for s in lines if name in linecache.getline(s.file, s.line)), None)


def line_beside(op: Op, other: Op) -> Source | None:
    """The line that leads to ``op`` in the innermost function that also leads to ``other``."""
    line = None
    for own, theirs in zip(op.origin.stack, other.origin.stack, strict=False):
        if (own.file, own.function) != (theirs.file, theirs.function):
            break
        line = own
        if own.location != theirs.location:
            break
    return line or op.origin.source
