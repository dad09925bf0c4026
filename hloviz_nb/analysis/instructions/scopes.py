"""Reads JAX's ``op_name``: the user's named scopes, and the forward or backward direction."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Literal, NamedTuple

from ...ir.metadata import Metadata, Source

_TRANSFORM = re.compile(r"(\w+)\((.*)\)", re.DOTALL)
_WRAPS_SCOPES = {"jvp", "transpose", "vmap", "linearize"}
_ENTERS_A_BODY = re.compile(r"(?<![^/])(?:while/(?:body|cond)\w*|cond/branch_\d+_fun)/")
_JAX_WORDS = {"checkpoint", "closed_call", "core_call", "cond", "eval_jaxpr", "shard_map", "while"}
_THREEFRY_PREFIX = "jit(_threefry_"
"""The rest of a path is ignored after this prefix.

JAX 0.9 and 0.10 follow it with the name of whichever function first drew random numbers.
"""
_WORD = re.compile(r"[^\W\d]\w*|\d+")
_MOST_LEVELS = 64

Direction = Literal["forward", "backward"]


class Scope(NamedTuple):
    """The user's named scopes around an operation, outermost first, and its pass."""

    path: tuple[str, ...] = ()
    direction: Direction | None = None
    """``forward`` or ``backward`` under differentiation."""


NO_SCOPE = Scope()


@lru_cache(maxsize=2**15)
def scope_of(op_name: str, within_body: bool = False) -> Scope | None:
    """The scope in an ``op_name``, or ``None`` if that is a bare name with no path.

    With ``within_body``, the path starts inside the innermost loop or branch.
    """
    first = op_name.partition(";")[0]
    if len(parts := _parts(first)) < 2:
        return None
    direction: Direction | None = (
        "backward" if "transpose(" in first else "forward" if "jvp(" in first else None
    )
    *outside, inside = _ENTERS_A_BODY.split(first)
    if outside:
        parts = _parts(inside if within_body else "".join([*outside, inside]))
    *scopes, _primitive = parts
    return Scope(shallow(_user_scopes(scopes)), direction)


def shallow(path: Sequence[str]) -> tuple[str, ...]:
    """The path, with its steps past a limit joined into one, since trees are walked recursively."""
    if len(path) <= _MOST_LEVELS:
        return tuple(path)
    return *path[: _MOST_LEVELS - 1], "/".join(path[_MOST_LEVELS - 1 :])


def scope_name(origin: Metadata | None) -> str:
    """The scope as tables show it, with the backward pass apart."""
    scope = scope_in(origin)
    name = "/".join(scope.path) or "unscoped"
    return f"{name} (backward)" if scope.direction == "backward" else name


def scope_in(origin: Metadata | None) -> Scope:
    return (scope_of(origin.op_name) if origin and origin.op_name else None) or NO_SCOPE


def _parts(path: str) -> list[str]:
    """Splits a path at the slashes outside brackets, or at all if a bracket is never closed."""
    parts: list[str] = []
    depth = 0
    for piece in path.split("/"):
        if depth > 0:
            parts[-1] += f"/{piece}"
        else:
            parts.append(piece)
        count = piece.count
        depth = max(0, depth + count("(") + count("[") - count(")") - count("]"))
    return path.split("/") if depth else parts


def _user_scopes(parts: list[str]) -> list[str]:
    found: list[str] = []
    pending = parts[::-1]
    while pending:
        part = pending.pop()
        if part.startswith(_THREEFRY_PREFIX):
            break
        transform = _TRANSFORM.fullmatch(part)
        if transform and transform[1] in _WRAPS_SCOPES:
            inner = _parts(transform[2])
            # Under custom derivatives and remat, JAX repeats the enclosing scopes.
            if transform[1] == "jvp" and inner[0] in found:
                del found[found.index(inner[0]) :]
            pending += inner[::-1]
        elif (
            part
            and not part.startswith(("jit(", "pjit(", "pmap("))
            and not _is_framework_word(part)
        ):
            found.append(part)
    return found


def _is_framework_word(part: str) -> bool:
    is_einsum = "->" in part
    is_pytorch_operator = part.startswith("aten__")
    return is_einsum or is_pytorch_operator or part in _JAX_WORDS


@lru_cache(maxsize=4096)
def function_label(qualified_name: str) -> str:
    *outer, name = qualified_name.split(".<locals>.")
    if name.startswith("<") and outer:
        return f"{name.strip('<>')} in {outer[-1]}"
    return name.removesuffix(".__call__")


def function_name(frame: Source | None) -> str:
    """A frame's function as tables show it. Where XLA recorded no name, that is its line."""
    if frame is None:
        return "no function"
    return function_label(frame.function) if frame.function else frame.place


def weight_of(parameter_name: str) -> str:
    """The layer that a weight belongs to: ``layers[3]`` for ``state['mu']['layers'][3]['w']``."""
    words: list[str] = _WORD.findall(parameter_name) or [parameter_name]
    for previous, word in pairwise(words):
        if word.isdecimal():
            return f"{previous}[{word}]"
        if word[-1].isdecimal():
            return word
    return words[-1]
