"""The Python in a document: the functions that a program was traced through."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection

from ..analysis.program_analysis import ProgramAnalysis
from ..analysis.source.lines import (
    library_lines,
    may_still_run,
    optimized_away,
    program_lines,
    stacks_in,
)
from ..compilation.call import TracedLine
from ..ir.metadata import Source, SourceLocation, is_library_file
from ..support.source_text import SourceText
from .schema import CodeLine
from .sources import LONGEST_LINE, shown_path

_LONGEST_FUNCTION = 400
_CONTEXT = 3


def encode_code(
    program: ProgramAnalysis, read: Callable[[str], SourceText]
) -> dict[SourceLocation, CodeLine]:
    """One row for each line. ``read`` gives the text of a file."""
    stacks = {stage: stacks_in(analysis.module) for stage, analysis in program.stages.items()}
    gone: set[SourceLocation] = set()
    if (last := program.last) and (earlier := last.stage.optimized_from):
        asked = [*program.compilation.call.lines, *map(TracedLine, stacks.get(earlier, ()))]
        gone = optimized_away(
            asked, stacks[last.stage], has_full_stacks=bool(last.module.frame_tables)
        )
        if gone and last.unoptimized:
            gone -= may_still_run(gone, last.unoptimized.breakdown, last.breakdown)
    lines = program_lines(set().union(*stacks.values()))
    modules = (analysis.module for analysis in program.stages.values())
    in_libraries = set().union(*map(library_lines, modules))
    trace = program.compilation.call
    if trace.own_lines is None:  # without a jaxpr, only the name tells which function was traced
        start = f"def {program.compilation.name.removeprefix('jit_')}("
        traced = {s.location for s in lines if _first_def(s.line, read(s.file)).startswith(start)}
    else:
        traced = set(trace.own_lines - trace.caller_lines)
    return _rows(lines - in_libraries, gone, traced, read) | _rows(in_libraries, (), (), read)


def _rows(
    sources: Collection[Source],
    gone: Collection[SourceLocation],
    traced: Collection[SourceLocation],
    read: Callable[[str], SourceText],
) -> dict[SourceLocation, CodeLine]:
    by_file: dict[str, dict[int, str | None]] = defaultdict(dict)
    # A line with a lambda is in two functions. The outer one, whose name is shorter, comes last.
    for source in sorted(sources, key=lambda s: s.function or "", reverse=True):
        by_file[source.file][source.line] = source.function
    rows: dict[SourceLocation, CodeLine] = {}
    for file in sorted(by_file, key=lambda f: (-len(by_file[f]), f)):
        functions, is_library, text = by_file[file], is_library_file(file), read(file)
        if is_library:
            shown = _near(functions, text)
        else:
            shown = _around(functions, {line for other, line in traced if other == file}, text)
        name = shown_path(file)
        for line in sorted({*functions, *shown}):
            rows[file, line] = {
                "file": name,
                "line": line,
                "function": functions.get(line),
                "text": text.lines[line].rstrip()[:LONGEST_LINE] if line in shown else None,
                "isGone": (file, line) in gone,
            }
            if is_library:
                rows[file, line]["isLibrary"] = True
    return rows


def _function_at(line: int, text: SourceText) -> range:
    return min((span for span in text.functions if line in span), key=len, default=range(0))


def _first_def(line: int, text: SourceText) -> str:
    """The ``def`` line of the innermost function around a line."""
    lines = (text.lines[n].strip() for n in _function_at(line, text))
    return next((each for each in lines if each.startswith("def ")), "")


def _near(lines: Collection[int], text: SourceText) -> set[int]:
    """A few lines on either side of each. A library's functions are too many to carry whole."""
    around = (n for line in lines for n in range(line - _CONTEXT, line + _CONTEXT + 1))
    return {n for n in around if n in text.lines}


def _around(lines: Collection[int], traced: Collection[int], text: SourceText) -> set[int]:
    """The lines of the innermost function around each line. The rest may hold secrets.

    So may a function that only called the program, and of that there is just the one line.
    """
    by_span: dict[range, list[int]] = defaultdict(list)
    for line in lines:
        if span := _function_at(line, text):
            by_span[span].append(line)
    found: set[int] = set()
    for span, inside in by_span.items():
        if len(inside) == 1 and inside[0] not in traced:
            found.update(inside)
        else:
            found.update(span if len(span) <= _LONGEST_FUNCTION else _near(inside, text) & {*span})
    return found
