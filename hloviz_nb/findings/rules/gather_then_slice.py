"""Finds sharded values that are gathered on every device, only to be sliced again."""

from __future__ import annotations

from collections.abc import Iterator

from ...analysis.cost.library_calls import is_cublas_or_cudnn
from ...analysis.instructions.kinds import title_of
from ...analysis.program_analysis import StageAnalysis
from ...compilation.stages import OPTIMIZED
from ...ir.metadata import locations_of
from ...ir.module import Instruction
from ...ir.queries import distances, operands
from ..finding import LARGE, Finding
from ..patterns import describe_shape, line_of, operations_in, size_of, unfused_instructions

STAGES = (OPTIMIZED,)
REMEDY = "keep the array sharded"

_MOST_BETWEEN = 4
"""How many instructions may lie between the gather and the slice."""
_INDEX_STEPS = 8
"""How many edges before the slice to search for the ``partition-id`` behind its index."""
# FSDP gathers weights for these on purpose, so such a gather is not reported.
_MATMULS = ("dot", "convolution")


def check(analysis: StageAnalysis) -> Iterator[Finding]:
    for gather, runs, _ in unfused_instructions(analysis):
        if gather.opcode not in ("all-gather", "all-gather-start") or len(gather.operands) != 1:
            continue
        whole = gather if gather.opcode == "all-gather" else next(iter(gather.users), gather)
        if size_of(whole) < LARGE:
            continue
        if chain := _chain_to_slice(whole, size_of(whole) // size_of(gather.operands[0])):
            work = [i for i in chain[:-1] if i.opcode not in ("bitcast", "get-tuple-element")]
            main = next((i for i in work if i.opcode not in ("fusion", "call", "copy")), None)
            is_unavoidable = main is not None and _mixes_every_axis(main)
            if main is None:
                advice = (
                    "Look for a sharding constraint or an operation here that needs the array "
                    "replicated, and keep it sharded, if need be with `jax.shard_map`."
                )
            elif is_unavoidable:
                advice = (
                    f"The {title_of(main)} mixes values along every axis, so it needs them all."
                )
            else:
                advice = (
                    f"If the {title_of(main)} does not mix values along the sharded axis, run it "
                    "under `jax.shard_map`; if it does, shard another axis."
                )
            source = line_of(analysis, main or gather)
            yield Finding(
                "note" if is_unavoidable else "warning",
                f"Every device gathers the whole {describe_shape(whole.shape)}, and then keeps "
                f"only its own slice. {advice}",
                [gather, *work, chain[-1]],
                source,
                explained_lines=locations_of([source]),
                saves={}
                if is_unavoidable
                else {
                    "bytes_accessed": round(size_of(whole) * runs),
                    "memory_bytes": size_of(whole) - size_of(gather.operands[0]),
                    "seconds": sum(analysis.time_shares.by_kernel[i] for i in (gather, *work)),
                },
            )


def _chain_to_slice(whole: Instruction, shards: int) -> list[Instruction]:
    """Returns the chain of sole users from ``whole`` to a slice of each device's own shard.

    The list is empty if the chain forks, or does not soon end in such a slice.
    """
    chain: list[Instruction] = []
    value = whole
    while len(value.users) == 1 and len(chain) <= _MOST_BETWEEN:
        [user] = value.users
        chain.append(user)
        if any(step.opcode in _MATMULS for step in operations_in(user)) or is_cublas_or_cudnn(user):
            break
        if _keeps_a_shard(user, value, shards):
            return chain if _depends_on_partition_id(user) else []
        if size_of(user) * 2 < size_of(whole) or user.opcode in ("tuple", "while"):
            break
        value = user
    return []


def _mixes_every_axis(i: Instruction) -> bool:
    axes = i.attributes.get({"sort": "dimensions", "fft": "fft_length"}.get(i.opcode, ""))
    return axes is not None and axes.count(",") + 1 == len(i.operands[0].shape.extents)


def _keeps_a_shard(user: Instruction, value: Instruction, shards: int) -> bool:
    """Whether ``user`` reads ``value`` only through dynamic slices the size of one shard."""
    pending, seen = [(user, value)], set()
    while pending:
        if (read := pending.pop()) in seen:
            continue
        seen.add(read)
        user, value = read
        if user.opcode in ("fusion", "call") and user.called:
            passed_on = user.called[0].parameters[user.operands.index(value)]
        elif user.opcode in ("bitcast", "copy", "transpose", "convert"):
            passed_on = user
        elif _slices_a_shard(user, value, shards):
            continue
        else:
            return False
        if not passed_on.users:
            return False
        pending += [(reader, passed_on) for reader in passed_on.users]
    return True


def _slices_a_shard(user: Instruction, value: Instruction, shards: int) -> bool:
    slices_value = user.opcode == "dynamic-slice" and user.operands[0] is value
    return slices_value and shards > 1 and size_of(user) * shards == size_of(value)


def _depends_on_partition_id(i: Instruction) -> bool:
    near = distances(i, operands, _INDEX_STEPS)
    return any(step.opcode == "partition-id" for n in near for step in operations_in(n))
