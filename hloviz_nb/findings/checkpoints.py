"""What the rules about a gradient's memory share."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from ..analysis.memory.purposes import ExplainedBuffer
from ..analysis.program_analysis import StageAnalysis
from ..ir.metadata import Metadata
from .finding import LARGE

_LEAST_SHARE = 0.5
_LEAST_RATIO = 3
"""How many times the arguments and results a gradient must keep, as most keep a good deal."""
_FEWEST_REPEATS = 4
_BARRIER_PASS = "cse_barrier_expander"

KEEP_CHECKPOINTS = (
    f'give the outermost jit `compiler_options={{"xla_disable_hlo_passes": "{_BARRIER_PASS}"}}`, '
    "since on a CPU this JAX undoes a checkpoint that is not the body of a scan"
)
TRADE = "The backward pass then computes the rest again, which can take a third more time."


def bytes_of(buffers: Iterable[ExplainedBuffer]) -> int:
    return sum(b.buffer.size for b in buffers)


def is_most_of_the_memory(analysis: StageAnalysis, nbytes: int) -> bool:
    totals = analysis.footprint.totals
    return nbytes >= max(
        _LEAST_SHARE * totals.total, _LEAST_RATIO * (totals.total - totals.temporaries), LARGE
    )


def undoes_checkpoints(analysis: StageAnalysis) -> bool:
    """Whether XLA drops the barriers of a recomputation, as on a CPU before JAX 0.11.1."""
    backend = analysis.compilation.backend
    if not backend or backend.platform != "cpu" or not backend.jax_version:
        return False
    is_old = backend.jax_version < (0, 11, 1)
    return is_old and _BARRIER_PASS not in str(analysis.compilation.options)


def is_recomputed(origin: Metadata) -> bool:
    return any(word in (origin.op_name or "") for word in ("checkpoint", "rematted_computation"))


def repeats_in(buffers: Iterable[ExplainedBuffer]) -> list[list[ExplainedBuffer]]:
    """The groups of buffers of one origin and size, which layers or a Python loop leave."""
    alike: dict[object, list[ExplainedBuffer]] = defaultdict(list)
    for b in buffers:
        if b.origin:
            alike[b.origin.frames, b.origin.primitive, b.buffer.size].append(b)
    return [same for same in alike.values() if len(same) >= _FEWEST_REPEATS]
