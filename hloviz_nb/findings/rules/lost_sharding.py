"""Finds a batch that comes in sharded, and whose activations every device then holds whole."""

from __future__ import annotations

from collections.abc import Iterator

from ...analysis.instructions.arguments import path_of
from ...analysis.instructions.kinds import kind_of
from ...analysis.jaxpr.graph import reachable
from ...analysis.program_analysis import StageAnalysis
from ...compilation.stages import LOWERED, OPTIMIZED
from ...ir.metadata import locations_of
from ...ir.module import Instruction
from ...ir.queries import distances
from ...support.units import format_bytes
from ..finding import LARGE, Finding
from ..patterns import describe_shape, parameter_name, parameters_with_shards, size_of
from ..repeated_matmuls import repeated_matmuls, seconds_spared
from ..wording import at_other_line, call_of

STAGES = (OPTIMIZED,)
NEEDS = (LOWERED,)
REMEDY = "pin the batch's sharding"

_STEPS_TO_A_MATMUL = 3

_Sharded = tuple[Instruction, Instruction]
"""A parameter, and the part of it that one device gets."""


def check(analysis: StageAnalysis) -> Iterator[Finding]:
    if not analysis.collectives:
        return
    pairs = parameters_with_shards(analysis)
    split = [
        (whole, shard) for whole, shard in pairs if whole.shape.dims[:1] != shard.shape.dims[:1]
    ]
    yield from _scanned_along_the_sharded_axis(analysis, split)
    for size, (whole, shard) in _batches(analysis, split).items():
        moved = [
            c
            for c in analysis.collectives
            if c.mostly_moves("activation", "activation's gradient")
            and _holds(c.instruction, size)
            and not c.is_explicit
        ]
        forward = [c for c in moved if c.mostly_moves("activation")]
        near = [i for c in forward for i in _matmuls_beside(c.instruction)]
        if not near:
            continue
        largest = max(forward, key=lambda c: c.nbytes)
        # Indices, such as tokens, are small and may well be gathered.
        first = next((c for c in forward if _moves_floats(c.instruction)), largest)
        spared = 1 - (shard.shape.dims[0] or 1) / (size or 1)
        sizes = {c.nbytes for c in moved if c.nbytes >= LARGE}
        held = sum(
            b.size
            for b, purpose, *_ in analysis.buffers
            if b.size in sizes and purpose != "argument"
        )
        source = first.origin.source if first.origin else None
        axis = largest.spans[0].axis if largest.spans else "batch"
        is_for_an_fft = all(i.opcode == "fft" for i in near)
        advice = (
            "XLA cannot split an FFT, whatever the constraint. Run it under `jax.shard_map`."
            if is_for_an_fft
            else "Pin this line's result: "
            f'`jax.lax.with_sharding_constraint(x, NamedSharding(mesh, P("{axis}")))`.'
        )
        yield Finding(
            "warning",
            f"`{parameter_name(whole)}` comes in split along its first axis, but from here on XLA "
            f"shards other axes, so each device holds all {size} rows of values such as "
            f"{describe_shape(largest.received)}, and sends "
            f"{format_bytes(sum(c.nbytes * c.trips for c in moved))} of them. {advice}",
            [c.instruction for c in moved],
            source,
            saves={
                "seconds": sum(analysis.time_shares.by_kernel[c.instruction] for c in moved),
                "memory_bytes": round(held * spared),
            },
            remedy="use `jax.shard_map`" if is_for_an_fft else "",
            explained_lines=locations_of(c.origin.source for c in moved if c.origin),
        )


def _batches(analysis: StageAnalysis, split: list[_Sharded]) -> dict[int | None, _Sharded]:
    """For each number of rows, the largest argument with as many that is not a weight."""
    returned = {op.shape.dims for op in analysis.jaxpr.ops if op.escapes}
    is_training = any(op.is_backward for op in analysis.jaxpr.ops)

    def is_weight(whole: Instruction) -> bool:
        """A weight, or its state, is part of a tree, and comes back as a gradient or an update."""
        is_in_a_tree = len(path_of(parameter_name(whole))) > 1
        return is_training and is_in_a_tree and whole.shape.dims in returned

    by_size = sorted(split, key=lambda pair: size_of(pair[0]))
    return {pair[0].shape.dims[0]: pair for pair in by_size if not is_weight(pair[0])}


def _scanned_along_the_sharded_axis(
    analysis: StageAnalysis, split: list[_Sharded]
) -> Iterator[Finding]:
    """Finds a scan whose slices each lie on one device, so that XLA gathers the whole array."""
    shards = {parameter_name(whole): (whole, shard) for whole, shard in split}
    for element in analysis.jaxpr.all("element"):
        scanned = reachable(
            element.inputs, lambda op: op.inputs if op.primitive == "reshape" else ()
        )
        name = scanned[-1].origin.op_name if scanned[-1].primitive == "argument" else None
        if name not in shards or element.is_backward:
            continue
        whole, shard = shards[name]
        gathers = [
            c
            for c in analysis.collectives
            if c.kind == "all-gather" and c.nbytes >= max(size_of(whole), LARGE)
            if any(shape.size == whole.shape.size for _, shape in c.instruction.shape.arrays())
        ]
        if gathers:
            spared = 1 - size_of(shard) / size_of(whole)
            source = (scanned[0] if len(scanned) > 1 else element).origin.source
            in_loop = [op for op in analysis.jaxpr.ops if op.loop is element.loop]
            repeats = {op: r for op, r in repeated_matmuls(analysis).items() if op.loop}
            sending = sum(analysis.time_shares.by_kernel[c.instruction] for c in gathers)
            # Only rows that were cut into trips can be cut another way.
            advice = (
                "Let each trip take a part of every shard, as in "
                f"`{name}.reshape(-1, {scanned[0].dims[0]}, *{name}.shape[1:]).swapaxes(0, 1)`. "
                "That changes which rows share a trip."
                if scanned[0].dims[0] != whole.shape.dims[0]
                else "Shard another of its axes."
            )
            yield Finding(
                "warning",
                f"`{name}` is split over the devices along the axis that {call_of(element)}"
                f"{at_other_line(element, source)} steps through, so each device gathers all of "
                f"{describe_shape(whole.shape)}"
                f"{', and all do the same work' if repeats else ''}. {advice}",
                [c.instruction for c in gathers],
                source,
                saves={
                    "seconds": sending + seconds_spared(analysis, repeats),
                    "memory_bytes": round(size_of(whole) * spared),
                },
                operations=(element,),
                remedy="scan over an axis that is not sharded",
                explained_lines=locations_of([source, *(op.origin.source for op in in_loop)]),
            )
            return


def _holds(collective: Instruction, rows: int | None) -> bool:
    return any(
        len(shape.dims) > 1 and shape.dims[0] == rows for _, shape in collective.shape.arrays()
    )


def _moves_floats(collective: Instruction) -> bool:
    """Whether any of its arrays has floats. XLA may combine collectives into one of a tuple."""
    return any("f" in shape.dtype for _, shape in collective.shape.arrays())


def _matmuls_beside(collective: Instruction) -> list[Instruction]:
    near = distances(collective, lambda i: [*i.operands, *i.users], _STEPS_TO_A_MATMUL)
    return [i for i in near if kind_of(i) == "matmul"]
