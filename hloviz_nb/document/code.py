"""The Python in a document: the functions that a program was traced through."""

from __future__ import annotations

import ast
import linecache
from collections import defaultdict
from collections.abc import Collection

from ..analysis.program_analysis import ProgramAnalysis
from ..analysis.source.lines import (
    library_lines,
    may_still_run,
    optimized_away,
    program_lines,
    stacks_in,
)
from ..compilation.trace import TracedLine
from ..ir.metadata import Source, SourceLocation, is_library_file
from ..support.python_syntax import syntax_nodes
from .schema import CodeLine
from .sources import LONGEST_LINE, shown_path

_LONGEST_FUNCTION = 400
_CONTEXT = 3


def encode_code(program: ProgramAnalysis, *, is_local: bool) -> dict[SourceLocation, CodeLine]:
    """One row for each line. The files are read only if ``is_local``: see ``ProgramContext``."""
    stacks = {stage: stacks_in(analysis.module) for stage, analysis in program.stages.items()}
    gone: set[SourceLocation] = set()
    if (last := program.last) and (earlier := last.stage.optimized_from):
        asked = [*program.compilation.trace.lines, *map(TracedLine, stacks.get(earlier, ()))]
        gone = optimized_away(
            asked, stacks[last.stage], has_full_stacks=bool(last.module.frame_tables)
        )
        if gone and last.unoptimized:
            gone -= may_still_run(gone, last.unoptimized.breakdown, last.breakdown)
    lines = program_lines(set().union(*stacks.values()))
    modules = (analysis.module for analysis in program.stages.values())
    in_libraries = set().union(*map(library_lines, modules))
    own = _rows(lines - in_libraries, gone, is_local=is_local)
    return own | _rows(in_libraries, (), is_local=is_local)


def _rows(
    sources: Collection[Source], gone: Collection[SourceLocation], *, is_local: bool
) -> dict[SourceLocation, CodeLine]:
    by_file: dict[str, dict[int, str | None]] = defaultdict(dict)
    # A line with a lambda is in two functions. The outer one, whose name is shorter, comes last.
    for source in sorted(sources, key=lambda s: s.function or "", reverse=True):
        by_file[source.file][source.line] = source.function
    rows: dict[SourceLocation, CodeLine] = {}
    for file in sorted(by_file, key=lambda f: (-len(by_file[f]), f)):
        functions, is_library = by_file[file], is_library_file(file)
        text = linecache.getlines(file) if is_local else []
        shown = (_near if is_library else _around)(functions, text)
        name = shown_path(file)
        for line in sorted({*functions, *shown}):
            rows[file, line] = {
                "file": name,
                "line": line,
                "function": functions.get(line),
                "text": text[line - 1].rstrip()[:LONGEST_LINE] if line in shown else None,
                "isGone": (file, line) in gone,
            }
            if is_library:
                rows[file, line]["isLibrary"] = True
    return rows


def _near(lines: Collection[int], text: list[str]) -> set[int]:
    """A few lines on either side of each. A library's functions are too many to carry whole."""
    return {
        n
        for line in lines
        for n in range(max(line - _CONTEXT, 1), min(line + _CONTEXT, len(text)) + 1)
    }


def _around(lines: Collection[int], text: list[str]) -> set[int]:
    """The lines of the innermost function around each line. The rest may hold secrets."""
    spans = _function_spans("".join(text))
    found: set[int] = set()
    for line in lines:
        span = min((s for s in spans if line in s), key=len, default=range(0))
        is_short = len(span) <= _LONGEST_FUNCTION
        found.update(n for n in span if is_short or abs(n - line) <= _CONTEXT)
    return found


def _function_spans(text: str) -> list[range]:
    return [
        range(
            min(part.lineno for part in [node, *getattr(node, "decorator_list", [])]),
            (node.end_lineno or node.lineno) + 1,
        )
        for node in syntax_nodes(text)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
    ]
