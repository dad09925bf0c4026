"""The module after each of XLA's passes, for the Passes tab.

A pass leaves most instructions as they were. So all steps share one pool of instructions, and
each step lists the rows of the pool that it has.
"""

from __future__ import annotations

from functools import partial
from typing import Any, cast

from ...analysis.diff.changes import compare
from ...analysis.outline.build import Outlines
from ...compilation.stages import OPTIMIZED, PassSnapshot
from ...errors import HloError
from ...ir.module import Module
from ...support.source_text import NO_TEXT
from ...support.units import format_bytes
from ..changes import as_runs, encode_changes
from ..context import ProgramContext
from ..hlo import Tables, encode_module
from ..schema import ChangeData, Instructions, ModuleStructure, SharedTables
from ..sources import encode_source

MOST_BYTES = 256 * 2**20
"""The limit on the text of all steps together. That much takes about a minute to encode."""


class Step(ModuleStructure):
    """The module after one pass."""

    name: str
    pipeline: str
    rows: list[int]
    """Its instructions, as rows of the pool. See ``as_runs``."""
    changes: ChangeData | None
    """How it differs from the step before."""


class PassData(SharedTables):
    """All the steps of a compile, and the instructions that they share."""

    steps: list[Step]
    """The first step is the module as XLA received it."""
    instructions: Instructions
    """The pool."""
    optimized: ChangeData | None
    """Pairs the instructions of the optimized stage with those of the last step."""
    isAsked: bool
    """The user asked for the passes, so the view starts at their tab."""


def encode_program(context: ProgramContext) -> PassData | None:
    read = context.compilation.read_passes
    try:
        return _encode(read(), context) if read else None
    except HloError as error:
        context.notes.append(f"The passes are left out. {error}")
        return None


def _encode(snapshots: list[PassSnapshot], context: ProgramContext) -> PassData:
    if (size := sum(sum(map(len, snapshot.lines)) for snapshot in snapshots)) > MOST_BYTES:
        raise HloError(
            f"They have {format_bytes(size)} of text. Show one with passes()[n].program.show()."
        )
    tables = Tables(partial(encode_source, code_rows={}, read=lambda _: NO_TEXT))
    pool: dict[tuple[object, ...], int] = {}
    steps: list[Step] = []
    before = None
    for n, snapshot in enumerate(snapshots):
        context.progress.phase(f"Reading pass {n + 1} of {len(snapshots)}")
        module = snapshot.hlo().module
        hlo = encode_module(Outlines(module), tables)
        columns: dict[str, Any] = dict(hlo["instructions"])
        for name in ("operands", "attributes"):
            columns[name] = map(tuple, columns[name])  # a key of the pool must be hashable
        rows = zip(*columns.values(), strict=True)
        steps.append(
            {
                "name": snapshot.name,
                "pipeline": snapshot.pipeline,
                "rows": as_runs(pool.setdefault(row, len(pool)) for row in rows),
                "changes": _changes(before, module) if before else None,
                "entry": hlo["entry"],
                "computations": hlo["computations"],
                "calls": hlo["calls"],
            }
        )
        before = module
    optimized = context.analysis.stages.get(OPTIMIZED)
    return {
        "steps": steps,
        "instructions": cast(
            Instructions, dict(zip(columns, zip(*pool, strict=True), strict=True))
        ),
        "optimized": _changes(before, optimized.module) if before and optimized else None,
        "isAsked": context.compilation.compiler is not None,
        **tables.rows(),
    }


def _changes(before: Module, after: Module) -> ChangeData:
    return encode_changes(compare(before, after, by_name=True), before, after)
