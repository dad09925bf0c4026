"""A jaxpr in the form of a ``Module``, so that it is outlined, searched and costed as HLO is."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from typing import Any

from .metadata import Metadata, Stack, is_library_file, user_stack
from .module import Instruction, Module

Address = tuple[int | str, ...]
"""The way to an equation: its index, after the index and the role of each body that it is in.

``(3, "body", 5)`` is the sixth equation in the body of the loop that is the fourth.
"""

_WORD = re.compile(r"[\w.\-]+")
_STRUCTURE = re.compile(
    r"p?jit|main|jvp|while|body|cond|closed_call|eval_jaxpr|checkpoint|branch_\d+_fun"
)


@dataclass(eq=False, repr=False, slots=True)
class Equation(Instruction):
    """One operation of a jaxpr. Its ``opcode`` is that of the HLO that it is most like."""

    primitive: str = ""
    index: int = 0
    """Its place among the equations of its jaxpr."""
    params: Mapping[str, Any] = field(default_factory=dict)
    """Its parameters that are plain data: numbers, strings and tuples of them."""
    roles: tuple[str, ...] = ()
    """The role of each computation in ``called``, such as ``body``. Parameter n is operand n."""


def link_to_jaxpr(module: Module, jaxpr: Module) -> None:
    """Gives each instruction the JAX call and the whole stack of the equation that it came from.

    XLA keeps no reference to an equation, so they are matched by line and by name. Where several
    match, the instruction gets only what they agree on.
    """
    frames: dict[Hashable, Stack | None] = {}
    calls: dict[Hashable, tuple[str, ...] | None] = {}
    for made in {i.metadata for i in jaxpr.all_instructions() if i.metadata.frames}:
        for key in _keys(made):
            frames[key] = made.frames if frames.get(key, made.frames) == made.frames else None
            known = calls.get(key, made.calls)
            if known and known != made.calls:
                known = known[-1:] if known[-1:] == made.calls[-1:] else None
            calls[key] = known

    @cache
    def linked(own: Metadata) -> Metadata:
        keys = list(_keys(own))
        whole = next(filter(None, map(frames.get, keys)), own.frames)
        # An older JAX records only the innermost frame, which may be a library's.
        stack = user_stack(whole) if is_library_file(own.stack[-1].file) else own.stack
        return replace(
            own, stack=stack, frames=whole, calls=next(filter(None, map(calls.get, keys)), ())
        )

    for i in module.all_instructions():
        if i.metadata.frames:
            i.metadata = linked(i.metadata)


def _keys(metadata: Metadata) -> Iterator[Hashable]:
    """The keys by which to match an instruction to an equation, the most exact first."""
    lines = tuple(frame.location for frame in metadata.frames)
    words = _words(metadata.op_name or "")
    yield "all", lines, words
    yield "name", lines[-1], words
    yield "stack", lines, metadata.primitive
    yield "primitive", lines[-1], metadata.primitive
    yield "line", lines[-1]


@lru_cache(maxsize=8192)
def _words(op_name: str) -> tuple[str, ...]:
    """The scopes, functions and primitive in a name, without what differs from stage to stage."""
    path = op_name.partition(";")[0].partition("/")[2]
    return tuple(word for word in _WORD.findall(path) if not _STRUCTURE.fullmatch(word))
