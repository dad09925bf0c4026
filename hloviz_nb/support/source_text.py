"""Finds the text of the Python that ran, which is not its file's text once that is edited."""

from __future__ import annotations

import ast
import dis
import functools
import linecache
import os
import tokenize
import warnings
from collections.abc import Collection, Iterator
from types import CodeType
from typing import NamedTuple

from .python_syntax import syntax_nodes

_OPERATORS = ("BINARY_", "INPLACE_", "UNARY_")


class SourceText(NamedTuple):
    """What is known of one file's text, by the line numbers of the code that ran."""

    lines: dict[int, str]
    functions: list[range]
    """The lines of each function, with its decorators."""


NO_TEXT = SourceText({}, [])


def text_of(file: str) -> SourceText:
    """For a file that nobody edits, such as a library's."""
    return _parsed("".join(linecache.getlines(file)))


def text_that_ran(file: str, codes: Collection[CodeType]) -> SourceText:
    """The text of a user's file, as far as it is sure to be that of ``codes``."""
    if not _may_have_changed(file):
        return text_of(file)
    versions = [_read(file), "".join(linecache.getlines(file))]
    functions = [code for code in codes if code.co_name != "<module>"]
    for text in versions if functions else ():
        if all(code.co_firstlineno in _places(code, text) for code in functions):
            if text is versions[0]:
                linecache.checkcache(file)
            return _parsed(text)
    found = SourceText({}, [])
    for code in functions:
        places = ((version, n) for version in versions for n in _places(code, version))
        text, first = next(places, ("", 0))
        whole, shift = _parsed(text), code.co_firstlineno - first
        for span in (span for span in whole.functions if span.start == first):
            found.lines.update({n + shift: whole.lines[n] for n in span})
            found.functions.append(range(span.start + shift, span.stop + shift))
    return found


def _may_have_changed(file: str) -> bool:
    """Whether it was written after this process started. A notebook's cell is no file."""
    import psutil

    entry = linecache.cache.get(file, ())
    try:
        status = os.stat(file)
    except (OSError, ValueError):
        return False
    is_a_cell = len(entry) > 1 and entry[1] is None
    return not is_a_cell and max(status.st_mtime, status.st_ctime) > psutil.Process().create_time()


def _read(file: str) -> str:
    try:
        with tokenize.open(file) as stream:
            return stream.read()
    except (OSError, SyntaxError, ValueError):
        return ""


@functools.lru_cache(maxsize=32)
def _parsed(text: str) -> SourceText:
    functions = [
        range(
            min(part.lineno for part in [node, *getattr(node, "decorator_list", [])]),
            (node.end_lineno or node.lineno) + 1,
        )
        for node in syntax_nodes(text)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
    ]
    return SourceText(
        dict(enumerate(text.removesuffix("\n").split("\n"), 1) if text else ()), functions
    )


def _places(code: CodeType, text: str) -> list[int]:
    """The lines at which the text has a function that does just what ``code`` does."""
    alike = (other for other in _compiled(text) if other.co_name == code.co_name)
    return [other.co_firstlineno for other in alike if _steps(other) == _steps(code)]


@functools.lru_cache(maxsize=8)
def _compiled(text: str) -> list[CodeType]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return list(_codes_in(compile(text, "", "exec", dont_inherit=True)))
    except (SyntaxError, ValueError, RecursionError):
        return []


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes_in(constant)


def _steps(code: CodeType) -> list[tuple[int, str]]:
    """The names, constants and operators on each line.

    The other bytecode depends on the code around a function, which ``%autoreload`` leaves out.
    """
    named = {*dis.hasconst, *dis.hasname, *dis.haslocal, *dis.hasfree, *dis.hascompare}
    starts, line, steps = dict(dis.findlinestarts(code)), code.co_firstlineno, []
    for step in dis.get_instructions(code):
        line = starts.get(step.offset) or line
        if step.opname.startswith(_OPERATORS):
            steps.append((line - code.co_firstlineno, f"{step.opname} {step.argrepr}"))
        elif step.opcode in named and not isinstance(step.argval, CodeType | frozenset):
            steps.append((line - code.co_firstlineno, repr(step.argval)))
    return steps
