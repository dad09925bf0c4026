"""What the cell compiled, and why, for the Compiles tab."""

from __future__ import annotations

from typing import TypedDict

from ..context import ProgramContext


class Compile(TypedDict):
    function: str
    line: str | None
    """The file and line that made the call, as in `In[3]:5`."""
    cause: str
    """Backticks mark code."""
    count: int
    """How many compiles the row stands for."""
    isAgain: bool
    """The function had been compiled before."""
    isOwn: bool
    """It is a compile of this program's function."""
    isCached: bool
    """It came from the persistent cache."""
    traceSeconds: float
    lowerSeconds: float
    compileSeconds: float


def encode_program(context: ProgramContext) -> list[Compile] | None:
    program = context.compilation
    return [
        {
            "function": c.function,
            "line": c.source.place if c.source else None,
            "cause": c.cause,
            "count": c.count,
            "isAgain": bool(c.changes),
            "isOwn": c.function_id is not None and c.function_id == program.function_id,
            "isCached": c.cached,
            "traceSeconds": c.trace_seconds,
            "lowerSeconds": c.lower_seconds,
            "compileSeconds": c.compile_seconds,
        }
        for c in program.compiles
    ] or None
