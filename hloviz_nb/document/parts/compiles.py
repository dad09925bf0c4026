"""What the cell compiled, and why, for the Compiles tab."""

from __future__ import annotations

from ...run import Run
from ..schema import Compile


class RunsCompile(Compile):
    """A compile, as it is stored with the run."""

    programs: list[int]
    """The numbers of the programs of its function."""


def encode_run(run: Run) -> list[RunsCompile] | None:
    functions = [{c.function_id for c in program.compiles} for program in run.programs]
    return [
        {
            "function": c.function,
            "line": c.source.place if c.source else None,
            "cause": c.cause,
            "count": c.count,
            "isAgain": bool(c.changes),
            "programs": [n for n, own in enumerate(functions) if c.function_id in own],
            "isCached": c.cached,
            "traceSeconds": c.trace_seconds,
            "lowerSeconds": c.lower_seconds,
            "compileSeconds": c.compile_seconds,
        }
        for c in run.compiles
    ] or None
