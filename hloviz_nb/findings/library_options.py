"""Finds a library's own option for a remedy, in the source of the functions that did the work."""

from __future__ import annotations

import ast
import linecache
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..analysis.program_analysis import StageAnalysis
from ..ir.metadata import Stack, locations_of, package_of
from ..support.python_syntax import syntax_nodes
from .libraries import LEAN

_METHOD = re.compile(r"[A-Z]\w*\.")
_Definition = ast.FunctionDef | ast.ClassDef


class LibraryOption(NamedTuple):
    """An optional argument of a library's function or class."""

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
    found = (
        LibraryOption(package, node.name, name)
        for package, node, _ in _definitions_on(analysis, stacks, names)
        for name in filter(names.fullmatch, _optional_arguments(node))
    )
    return next(found, None)


def lean_variant(analysis: StageAnalysis, stacks: Iterable[Stack]) -> str | None:
    """A function such as ``pair_neighbor_list``, in the file of the ``pair`` that did the work."""
    found = (
        f"`{other.name}` in place of `{node.name}` in {package}, or what is built on it"
        for package, node, in_file in _definitions_on(analysis, stacks, LEAN)
        for other in in_file
        if other.name != node.name and LEAN.sub("", other.name).strip("_") == node.name
    )
    return next(found, None)


def from_last_method(frames: Stack) -> Stack:
    """The frames from the innermost method on, as only its class has options for a loop in it."""
    methods = (n for n, frame in enumerate(frames) if _METHOD.match(frame.function or ""))
    return frames[max(methods, default=0) :]


def _definitions_on(
    analysis: StageAnalysis, stacks: Iterable[Stack], mentioning: re.Pattern[str]
) -> Iterator[tuple[str, _Definition, list[_Definition]]]:
    """Each public function or class of a library that a frame is in, with its package and file.

    Parsing is slow, so a file in which ``mentioning`` is not found is passed over.
    """
    # Only the jaxpr is sure to have this program's lines, in this machine's files. HLO may have
    # been loaded, and JAX's caches leave the lines of earlier programs in it.
    origins = {op.origin for op in analysis.jaxpr.ops}
    own_lines = locations_of(frame for origin in origins for frame in origin.frames)
    for frame in dict.fromkeys(frame for stack in stacks for frame in stack):
        package = package_of(frame.file) if frame.location in own_lines else None
        if package and mentioning.search(text := "".join(linecache.getlines(frame.file))):
            every = (node for node in syntax_nodes(text) if isinstance(node, _Definition))
            public = [node for node in every if not node.name.startswith("_")]
            for node in public:
                if node.lineno <= frame.line <= (node.end_lineno or 0):
                    yield package, node, public


def _optional_arguments(node: _Definition) -> Iterator[str]:
    """The arguments with a default. For a class, those of its ``__init__``, or its fields."""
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
