"""Finds a gradient whose memory is mostly values that the forward pass keeps for it."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from ...analysis.memory.purposes import ExplainedBuffer
from ...analysis.operations.graph import Op, reachable
from ...analysis.ops.scopes import function_label
from ...analysis.program_analysis import StageAnalysis
from ...compilation.stages import OPTIMIZED
from ...ir.metadata import Metadata, Source, locations_of
from ...support.units import counted, format_bytes
from ..finding import LARGE, Finding
from ..library_options import FOR_GRADIENTS, library_option
from ..wording import call_of, elsewhere, libraries_in

STAGES = (OPTIMIZED,)
REMEDY = "recompute with `jax.checkpoint`"

_LEAST_SHARE = 0.5
_LEAST_RATIO = 3
"""Most gradients keep a lot, so it counts only at this many times the arguments and results."""
_FEWEST_REPEATS = 4
_FEWEST_TRIPS_TO_NEST = 32
_MOST_LEFT = 0.75
_MOST_LEFT_WITHOUT_NESTING = 0.4
_LEFT_BETWEEN_BLOCKS = 0.25
_CHECKPOINTS = {"flax": "`nn.remat` or `nnx.remat`", "equinox": "`eqx.filter_checkpoint`"}
_TRADE = "The backward pass then computes the rest again, which takes about a third more time."
_BARRIER_PASS = "cse_barrier_expander"
_KEEP_CHECKPOINTS = (
    f'give the outermost jit `compiler_options={{"xla_disable_hlo_passes": "{_BARRIER_PASS}"}}`, '
    "since on a CPU this JAX undoes a checkpoint that is not the body of a scan"
)

_Plan = tuple[float, str, str, Source | None]
"""The bytes that it frees, the cause, the remedy, and the line to name."""


def check(analysis: StageAnalysis) -> Iterator[Finding]:
    saved = [b for b in analysis.buffers if b.purpose == "saved for backward" and b.origin]
    nbytes = sum(b.buffer.size for b in saved)
    if undone := _undone_checkpoints(analysis):
        yield undone
    if undone or not _is_most_of_the_memory(analysis, nbytes):
        return
    lines: Counter[Source | None] = Counter()
    for buffer, _, origin, _ in saved:
        lines[origin.source if origin else None] += buffer.size
    source = lines.most_common(1)[0][0]
    in_a_scan = _in_a_scan(analysis, nbytes, source)
    if not (found := in_a_scan or _in_repeated_blocks(saved, nbytes, source)):
        return
    gain, cause, remedy, source = found
    origins = [b.origin for b in saved if b.origin]
    if tool := next(filter(None, map(_CHECKPOINTS.get, libraries_in(origins))), None):
        remedy += f", or its module in {tool}"
    # The user cannot wrap what a library repeats.
    if option := library_option(analysis, (origin.frames for origin in origins), FOR_GRADIENTS):
        remedy = f"Try {option}, or else {remedy[0].lower()}{remedy[1:]}"
    if not in_a_scan and _undoes_checkpoints(analysis):
        remedy += f". Then {_KEEP_CHECKPOINTS}"
    yield Finding(
        "warning",
        f"The forward pass keeps {format_bytes(nbytes)} in {counted(len(saved), 'buffer')} for the "
        f"gradient, {cause}. {remedy}. {_TRADE}",
        [b.buffer.value.writer for b in saved[:12]],
        source,
        saves={"memory_bytes": round(gain)},
        _remedy=f"try {option}" if option else "",
        _lines=locations_of(lines),
    )


def _is_most_of_the_memory(analysis: StageAnalysis, nbytes: int) -> bool:
    totals = analysis.footprint.totals
    return nbytes >= max(
        _LEAST_SHARE * totals.total, _LEAST_RATIO * (totals.total - totals.temporaries), LARGE
    )


def _undoes_checkpoints(analysis: StageAnalysis) -> bool:
    """Before JAX 0.12, XLA for a CPU drops the barriers that keep a recomputation in its place."""
    backend = analysis.compilation.backend
    is_old_cpu = backend and backend.platform == "cpu" and (backend.jax_version or (1,)) < (0, 12)
    return bool(is_old_cpu) and _BARRIER_PASS not in str(analysis.compilation.options)


def _undone_checkpoints(analysis: StageAnalysis) -> Finding | None:
    """Finds the recomputed values of many blocks in memory at once."""
    if not _undoes_checkpoints(analysis):
        return None
    recomputed = (b for b in analysis.buffers if b.origin and _is_recomputed(b.origin))
    repeated = _repeated(recomputed)
    held = [b for same in repeated for b in same]
    nbytes = sum(b.buffer.size for b in held)
    if not _is_most_of_the_memory(analysis, nbytes):
        return None
    repeats = min(map(len, repeated))
    largest = max(held, key=lambda b: b.buffer.size)
    return Finding(
        "warning",
        f"`jax.checkpoint` saves nothing here: {format_bytes(nbytes)} that it recomputes is held "
        f"at once, a set for each of {repeats} repeats of the same lines. To mend that, "
        f"{_KEEP_CHECKPOINTS}. {_TRADE}",
        [b.buffer.value.writer for b in held[:12]],
        largest.origin.source if largest.origin else None,
        saves={"memory_bytes": round(nbytes * (1 - 1 / repeats))},
        _remedy="keep XLA from undoing `jax.checkpoint`",
        _lines=locations_of(b.origin.source for b in held if b.origin),
    )


def _repeated(buffers: Iterable[ExplainedBuffer]) -> list[list[ExplainedBuffer]]:
    """Layers, or the trips of a Python loop, leave buffers that are alike."""
    alike: dict[object, list[ExplainedBuffer]] = defaultdict(list)
    for b in buffers:
        if b.origin:
            alike[b.origin.frames, b.origin.primitive, b.buffer.size].append(b)
    return [same for same in alike.values() if len(same) >= _FEWEST_REPEATS]


def _in_a_scan(analysis: StageAnalysis, nbytes: int, source: Source | None) -> _Plan | None:
    stacks: dict[Op, list[Op]] = defaultdict(list)
    for op in analysis.traced.all("loop_result"):
        is_stack = len(op.dims) > len(op.inputs[0].dims)
        if is_stack and not op.is_backward and any(user.is_backward for user in op.users):
            stacks[op.inputs[1]].append(op)
    loop = max(stacks, key=lambda loop: _bytes(stacks[loop]), default=None)
    if loop is None or loop.origin.library_file or 2 * _bytes(stacks[loop]) < nbytes:
        return None
    trips = stacks[loop][0].dims[0]
    sources = reachable(
        (op.inputs[0] for op in stacks[loop]), lambda op: op.inputs if op.loop else ()
    )
    # A checkpoint still keeps, for each trip, the part of the carry that those values came from.
    left = (
        trips * _bytes(op for op in sources if op.primitive == "carry" and op.loop is loop)
        + nbytes / trips
    )
    trips_of = f"a set for each of the {trips:,} trips of {call_of(loop)}"
    cause = trips_of + elsewhere(loop, source)
    is_checkpointed = any(_is_recomputed(op.origin) for op in analysis.traced.ops)
    can_nest = trips >= _FEWEST_TRIPS_TO_NEST
    if is_checkpointed:
        return None
    if left < (_MOST_LEFT_WITHOUT_NESTING if can_nest else _MOST_LEFT) * nbytes:
        body = _function_below(loop.origin, [op.inputs[0].origin for op in stacks[loop]])
        return (
            nbytes - left,
            cause,
            f"Give it `jax.checkpoint({body})` in place of `{body}`",
            source,
        )
    if not can_nest:
        return None
    side = round(math.sqrt(trips))
    remedy = (
        f"Nest two scans of about {side} trips each, and wrap the inner one in `jax.checkpoint`"
    )
    return nbytes * (1 - 2 / side), trips_of, remedy, loop.origin.source


def _in_repeated_blocks(
    saved: list[ExplainedBuffer], nbytes: int, source: Source | None
) -> _Plan | None:
    repeated = _repeated(b for b in saved if b.origin and not _is_recomputed(b.origin))
    sizes = [sum(b.buffer.size for b in same) for same in repeated]
    # One kind of buffer alone is the state between the blocks, which a checkpoint keeps too.
    if len(repeated) < 2 or 2 * sum(sizes) < nbytes:
        return None
    repeats = min(map(len, repeated))
    stacks = [same[0].origin.stack for same in repeated if same[0].origin]
    shared = [
        frames[0].function
        for frames in zip(*stacks, strict=False)
        if len({f.function for f in frames}) == 1
    ]
    name = function_label(shared[-1]) if len(shared) > 1 and shared[-1] else None
    remedy = f"Wrap {f'`{name}`' if name else 'the body of the loop'} in `jax.checkpoint`"
    gain = sum(sizes) * (1 - 1 / repeats - _LEFT_BETWEEN_BLOCKS)
    return gain, f"a set for each of {repeats} repeats of the same lines", remedy, source


def _is_recomputed(origin: Metadata) -> bool:
    return any(word in (origin.op_name or "") for word in ("checkpoint", "rematted_computation"))


def _bytes(ops: Iterable[Op]) -> int:
    return sum(op.shape.nbytes or 0 for op in ops)


def _function_below(loop: Metadata, origins: list[Metadata]) -> str:
    """The name of the function that a loop runs."""
    inner = (
        o.frames[len(loop.frames)].function for o in origins if len(o.frames) > len(loop.frames)
    )
    name = function_label(next(inner, None) or "body")
    return name if name.isidentifier() else "body"
