"""What tracing a call tells about a program, and its HLO does not."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ..ir.metadata import SourceLocation, Stack
from ..ir.sharding import Mesh
from ..support.privacy import HIDDEN
from ..support.source_text import SourceText


class Argument(NamedTuple):
    """One argument of a call, described in a few words."""

    name: str
    """Empty if the function's signature does not name it."""
    type: str | None = None
    """Such as ``f32[32,784]`` or ``6 arrays``. ``None`` if the argument is shown by its value."""
    value: str | None = None

    def __str__(self) -> str:
        separator, text = ("=", self.value) if self.type is None else (": ", self.type)
        return f"{self.name}{separator}{text}" if self.name else str(text)


@dataclass(frozen=True)
class Signature:
    """The arguments of a call. It prints as ``params: 6 arrays, x: f32[32,784], heads=4``."""

    arguments: tuple[Argument, ...]
    mesh: Mesh = ()
    """The mesh that the arguments are sharded over. Only a newer JAX writes it into the HLO."""

    def __str__(self) -> str:
        return ", ".join(map(str, self.arguments))

    def without_values(self) -> Signature:
        hidden = (argument._replace(value=HIDDEN) for argument in self.arguments)
        return Signature(tuple(hidden), self.mesh)


class TracedLine(NamedTuple):
    """The Python that made one operation of the jaxpr."""

    stack: Stack
    is_library_call: bool = False
    is_cast: bool = False
    """The operation is a change of dtype that the user wrote out, and no promotion."""


class Donation(NamedTuple):
    """An array that the call donates."""

    name: str
    nbytes: int
    parameter: int | None
    """Its index, negative from the end. ``None`` if JAX dropped the argument as unused."""


@dataclass(frozen=True)
class CallInfo:
    """What is known of the call that a program was made from, beyond its HLO."""

    signature: Signature | None = None
    """``None`` for a program that was loaded, and so has no call."""
    lines: frozenset[TracedLine] = frozenset()
    own_lines: frozenset[SourceLocation] | None = None
    """The user's lines that this program's metadata may refer to, if they are known.

    JAX's caches can leave the lines of another program in the metadata.
    """
    caller_lines: frozenset[SourceLocation] = frozenset()
    """The lines that were running when the program was made. Their functions were not traced."""
    texts: Mapping[str, SourceText] = field(default_factory=dict)
    """The text of the user's files, as it was when the traced code was imported."""
    donations: tuple[Donation, ...] = ()
    """The donations that JAX was asked for. One that it rejects leaves no mark in the HLO."""
    parameter_names: Mapping[str, str] = field(default_factory=dict)
    """The user's name for each parameter that a library's jit gave a name of its own."""
    result_names: tuple[str, ...] = ()
    """Each result's path in the pytree that the function returns."""
