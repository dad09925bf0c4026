"""Finds a library's own option for a remedy, in the source of the functions that did the work."""

from __future__ import annotations

import ast
import linecache
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..analysis.program_analysis import StageAnalysis
from ..ir.metadata import Source, Stack, package_of
from ..support.python_syntax import syntax_nodes

FOR_PIECES = re.compile(r"(?:\w+_)?(?:batch|chunk)_?size|(?:num|n)_chunks")
FOR_GRADIENTS = re.compile(r"(?:\w+_)?(?:remat|checkpointing)|checkpoints|adjoint|implicit_diff")

_METHOD = re.compile(r"[A-Z]\w*\.")
_Definition = ast.FunctionDef | ast.ClassDef


class LibraryOption(NamedTuple):
    package: str
    owner: str
    """The function or class that takes it."""
    name: str

    def __str__(self) -> str:
        return f"the option `{self.name}` of `{self.owner}` in {self.package}"


def library_option(
    analysis: StageAnalysis, stacks: Iterable[Stack], names: re.Pattern[str]
) -> LibraryOption | None:
    """An optional argument with one of the ``names``, as near to the user's own call as can be.

    It is judged by its name alone, so a finding says to try it.
    """
    if not analysis.traced.ops:
        return None  # the program was only read, so its files may not be this machine's
    frames = dict.fromkeys(frame for stack in stacks for frame in stack)
    return next((option for frame in frames for option in _options_at(frame, names)), None)


def from_last_method(frames: Stack) -> Stack:
    """The frames from the innermost method on. A loop there is that class's, and no other's."""
    methods = (n for n, frame in enumerate(frames) if _METHOD.match(frame.function or ""))
    return frames[max(methods, default=0) :]


def _options_at(frame: Source, names: re.Pattern[str]) -> Iterator[LibraryOption]:
    """Those of the public functions and classes that the frame's line is in."""
    package = package_of(frame.file)
    text = "".join(linecache.getlines(frame.file)) if package else ""
    if not package or not names.search(text):
        return
    for node in syntax_nodes(text):
        if (
            isinstance(node, _Definition)
            and node.lineno <= frame.line <= (node.end_lineno or 0)
            and not node.name.startswith("_")
        ):
            for name in filter(names.fullmatch, _optional_arguments(node)):
                yield LibraryOption(package, node.name, name)


def _optional_arguments(node: _Definition) -> Iterator[str]:
    """A class takes those of its ``__init__`` or, as a dataclass, its fields with a default."""
    if isinstance(node, ast.FunctionDef):
        args = node.args
        yield from (arg.arg for arg in args.args[len(args.args) - len(args.defaults) :])
        yield from (arg.arg for arg in args.kwonlyargs)
        return
    for member in node.body:
        if isinstance(member, ast.FunctionDef) and member.name == "__init__":
            yield from _optional_arguments(member)
        elif isinstance(member, ast.AnnAssign) and member.value:
            yield ast.unparse(member.target)
