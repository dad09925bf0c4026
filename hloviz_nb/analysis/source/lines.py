"""Finds the lines of Python that belong to a program, and those that XLA optimized away."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import chain

from ...compilation.call import TracedLine
from ...ir.metadata import Source, SourceLocation, Stack, is_library_file
from ...ir.module import Instruction, Module, callers_in
from ..cost.breakdown import CostBreakdown
from ..instructions.bodies import bodies_of
from ..instructions.kinds import kind_of

_WHOLE_CALL = re.compile(r"jit\([^/]*\)")
_NO_WORK = ("fusion", "broadcast", "reshape")
_PLAIN_REDUCER_SIZE = 3
"""The number of instructions in a plain reducer: two parameters and one operation."""


def stacks_in(module: Module) -> set[Stack]:
    """The call stacks in a module's metadata, except those that may not be this program's."""
    # JAX caches a plain reducer, with the lines of whichever program needed it first.
    callers = (i for c in module.computations for i in callers_in(c) if not bodies_of(i))
    reducers = {c for i in callers for c in i.called if len(c.instructions) == _PLAIN_REDUCER_SIZE}
    rest = (c.instructions for c in module.computations if c not in reducers)
    every = {
        i.metadata
        for i in chain.from_iterable(rest)
        if i.opcode != "custom-call" or not _annotates_an_argument(i)
    }
    return {metadata.stack for metadata in every if metadata.stack}


def library_lines(module: Module) -> set[Source]:
    every = {i.metadata for i in module.all_instructions()}
    stacks = {id(metadata.frames): metadata.frames for metadata in every}
    frames = {id(frame): frame for stack in stacks.values() for frame in stack}
    return {frame for frame in frames.values() if is_library_file(frame.file)}


def _annotates_an_argument(custom_call: Instruction) -> bool:
    """Whether JAX added it to annotate an argument, such as a PRNG key.

    It has the ``op_name`` of the whole jitted call, and the line that made that call.
    """
    return _WHOLE_CALL.fullmatch(custom_call.op_name or "") is not None


def program_lines(stacks: Collection[Stack]) -> set[Source]:
    """The lines in ``stacks``, without the outer frames that only lead to the traced function."""
    # A library's line has no text to show, so it is used only if no stack ends in the user's code.
    stacks = [stack for stack in stacks if not is_library_file(stack[-1].file)] or stacks
    innermost = {stack[-1] for stack in stacks}
    lines: dict[tuple[str, str | None], set[int]] = defaultdict(set)
    for source in {source for stack in stacks for source in stack}:
        lines[source.file, source.function].add(source.line)

    def is_outer_frame(source: Source) -> bool:
        has_one_line = (
            len(lines[source.file, source.function]) == 1 or source.function == "<module>"
        )
        return has_one_line and source not in innermost

    found: set[Source] = set()
    for stack in stacks:
        found.update(stack[next(n for n, s in enumerate(stack) if not is_outer_frame(s)) :])
    return found


def optimized_away(
    traced: Iterable[TracedLine], optimized: Iterable[Stack], *, has_full_stacks: bool
) -> set[SourceLocation]:
    """The lines that made operations, and that no optimized instruction refers to.

    ``has_full_stacks`` is false for older metadata, which has only the innermost line.
    """
    remaining = {source.location for stack in optimized for source in stack}
    if not remaining:
        return set()  # the module was printed without metadata
    gone: set[SourceLocation] = set()
    kept = set(remaining)
    for stack, is_library_call, _ in traced:
        # Older metadata has only the innermost line. For a library's function, that may be the line
        # of any of its callers.
        is_kept = not has_full_stacks and (is_library_call or stack[-1].location in remaining)
        (kept if is_kept else gone).update(source.location for source in stack)
    return gone - kept


def may_still_run(
    lines: Collection[SourceLocation], lowered: CostBreakdown, optimized: CostBreakdown
) -> set[SourceLocation]:
    """Those of ``lines`` whose work may be in the optimized program, under another line or none."""
    found = {s.location for origin in optimized.origins.recovered.values() for s in origin.stack}
    rows = [row for row in lowered.by_kernel if row.origin and row.source]
    asked = [
        row for row in rows if row.origin and any(s.location in lines for s in row.origin.stack)
    ]
    sizes = {row.instruction.shape.size for row in asked}
    made = {(row.instruction.opcode, row.source.location) for row in rows if row.source}
    unexplained = set()
    for i in (i for c in optimized.costs.runs for i in c.instructions if i.shape.size in sizes):
        origin = optimized.origins.own(i)
        is_explained = origin and origin.source and (i.opcode, origin.source.location) in made
        if not is_explained and i.opcode not in _NO_WORK:
            unexplained.add((kind_of(i), i.shape.size))
    for row in asked:
        i = row.instruction
        if row.origin and i.opcode not in _NO_WORK and (kind_of(i), i.shape.size) in unexplained:
            found.update(source.location for source in row.origin.stack)
    return found
