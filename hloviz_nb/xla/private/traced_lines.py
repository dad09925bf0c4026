"""Finds the user's lines that a trace went through, including those that JAX drops as unused."""

from __future__ import annotations

from traceback import walk_stack
from types import CodeType
from typing import Any

from ...compilation.call import TracedLine
from ...ir.metadata import Source, SourceLocation
from ...ir.toposort import dependencies_first
from ...support.source_text import SourceText, text_that_ran
from .frames import CACHES_CALLERS, TRACING_FUNCTION, is_user_file

Lines = dict[SourceLocation, CodeType]
"""Lines of Python, each with the code that it ran in."""

_CASTS = ("astype", "asarray", "array", "convert_element_type")


def traced_lines(jaxpr: Any) -> frozenset[TracedLine]:
    seen: dict[tuple[tuple[tuple[CodeType, int], ...], bool, bool], Any] = {}
    pending = [jaxpr.jaxpr]
    visited: set[int] = set()
    for current in pending:  # the loop appends to `pending`
        for equation in current.eqns:
            inner = inner_jaxprs(equation)
            # A library's jitted function is not entered, because its cached jaxpr has the lines
            # of whoever called it first.
            is_library_call = equation.primitive.name in ("jit", "pjit") and not all(
                is_user_file(getattr(j.debug_info, "func_src_info", None) or "<frozen ")
                for j in inner
            )
            if not is_library_call:
                pending += [j for j in inner if id(j) not in visited]
                visited.update(map(id, inner))
            if traceback := equation.source_info.traceback:
                codes, offsets = traceback.raw_frames()
                is_cast = equation.primitive.name == "convert_element_type" and any(
                    code.co_name in _CASTS for code in codes
                )
                frames = zip(codes, offsets, strict=True)
                key = tuple(frame for frame in frames if is_user_file(frame[0].co_filename))
                is_opaque = is_library_call or equation.primitive.name.startswith("custom_")
                seen[key, is_opaque, is_cast] = traceback
    return frozenset(
        TracedLine(
            tuple(Source(c.co_filename, traceback.code_addr2line(c, at)) for c, at in frames[::-1]),
            is_library_call,
            is_cast,
        )
        for (frames, is_library_call, is_cast), traceback in seen.items()
        if frames
    )


def own_lines(jaxpr: Any) -> Lines:
    """The user's source lines that this program's metadata may refer to.

    The metadata can name other lines too, because whatever JAX caches keeps the lines of its first
    caller.
    """
    own: Lines = {}
    for current in dependencies_first([jaxpr.jaxpr], called_by):
        for equation in current.eqns:
            if traceback := equation.source_info.traceback:
                for code, offset in zip(*traceback.raw_frames(), strict=True):
                    if CACHES_CALLERS and code.co_name == TRACING_FUNCTION:
                        break
                    if is_user_file(code.co_filename):
                        own[code.co_filename, traceback.code_addr2line(code, offset)] = code
    return own


def current_lines() -> Lines:
    return {(frame.f_code.co_filename, line): frame.f_code for frame, line in walk_stack(None)}


def texts_of(lines: Lines) -> dict[str, SourceText]:
    """The text that ran, of each of the user's files among them."""
    codes: dict[str, set[CodeType]] = {}
    for (file, _), code in lines.items():
        if is_user_file(file):
            codes.setdefault(file, set()).add(code)
    return {file: text_that_ran(file, found) for file, found in codes.items()}


def called_by(jaxpr: Any) -> list[Any]:
    return [inner for equation in jaxpr.eqns for inner in inner_jaxprs(equation)]


def inner_jaxprs(equation: Any) -> list[Any]:
    values = (v for p in equation.params.values() for v in (p if isinstance(p, tuple) else [p]))
    return [getattr(value, "jaxpr", value) for value in values if hasattr(value, "eqns")]
