"""Finds costly results of which only a small part is ever read."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from ...analysis.jaxpr.axes import ELEMENTWISE, axes_through
from ...analysis.jaxpr.graph import PLAIN_MATMUL, VIEWS, Op, reachable
from ...analysis.jaxpr.jacobians import JACOBIANS
from ...analysis.jaxpr.reads import Read
from ...analysis.jaxpr.structure import scalar_value
from ...analysis.program_analysis import StageAnalysis
from ...compilation.stages import JAXPR, OPTIMIZED
from ...ir.metadata import Source, locations_of
from ..finding import Finding
from ..gains import confirmed
from ..wording import ROUNDING, at_other_line, call_of, line_beside, name_of, sized

STAGES = (OPTIMIZED,)
NEEDS = (JAXPR,)
REMEDY = "compute only the part that is read"

_MOST_READ = 0.26
_LEAST_LEFT_BY_TOP_K = 0.03
_FEWEST_TRIPS = 8
_CHEAP = (*ELEMENTWISE, "broadcast", "gather", "slice", "dynamic-slice", "iota", "constant")
_FLOPS_OF_A_LIGHT_PRODUCT = 1e7


def check(analysis: StageAnalysis) -> Iterator[Finding]:
    jaxpr = analysis.jaxpr
    by_reader: dict[Op, dict[Op, float]] = defaultdict(dict)
    for op, read in jaxpr.reads.items():
        if read.reader and read.share <= _MOST_READ and not op.is_backward:
            if _needs_the_rest(op, read):
                continue
            if op.primitive == "sort" and read.along[op.params["dimension"]] < 1:
                yield from _partly_read_sort(analysis, op, read.reader)
            elif op.primitive == "loop_result":
                yield from _partly_read_stack(analysis, op, read.reader)
            elif not any(
                call in JACOBIANS for call in op.origin.calls[len(read.reader.origin.calls) - 1 :]
            ):
                by_reader[read.reader][op] = read.share
    # The layers of a model repeat one line, which is one cause.
    by_line: dict[Source | None, dict[Op, float]] = defaultdict(dict)
    for reader, kept in by_reader.items():
        by_line[reader.origin.source] |= kept
    for kept in by_line.values():
        # An elementwise tail alone, as of a `log_softmax`, is cheap beside what it follows.
        work = [op for op in kept if op.equation.opcode not in _CHEAP and op.primitive not in VIEWS]
        if not any(map(jaxpr.seconds, work)):
            continue
        costliest = max(work, key=jaxpr.seconds)
        read, source = jaxpr.reads[costliest], costliest.origin.source
        # A slice can move ahead of any call. Other remedies change the operation itself.
        is_a_slice = min(read.along, default=1) < 1
        if read.reader and not (read.reader if is_a_slice else costliest).origin.library_file:
            if is_a_slice:
                is_own = not costliest.origin.library_file
                source = line_beside(costliest, read.reader) if is_own else source
            found = confirmed(
                analysis,
                kept,
                source,
                f"{call_of(costliest)}{at_other_line(costliest, source)} computes all of "
                f"{sized(costliest)}, but "
                f"{call_of(read.reader)}{at_other_line(read.reader, source)} reads only "
                f"{_one_in(read.share)} of its elements. {_remedy(costliest, read)} {ROUNDING}",
            )
            is_light = _is_a_light_product(analysis, costliest)
            yield from (replace(f, severity="note") if is_light else f for f in found)


def _needs_the_rest(op: Op, read: Read) -> bool:
    """Whether the part that is read lies along an axis that the operation mixes, as in a cumsum."""
    reached = {axis for n in range(len(op.inputs)) for axis in axes_through(op, n)}
    is_mixed = any(share < 1 and axis not in reached for axis, share in enumerate(read.along))
    return is_mixed and op.equation.opcode in ("scan", "fft")


def _is_a_light_product(analysis: StageAnalysis, op: Op) -> bool:
    """Whether it is a small matrix times a vector, where slicing first may cost what it saves."""
    work = analysis.jaxpr.work(op)
    is_small = work.flops < _FLOPS_OF_A_LIGHT_PRODUCT * op.runs
    return op.primitive == "dot_general" and is_small and work.flops <= work.bytes_accessed


def _one_in(share: float) -> str:
    return f"one in {1 / share:,.0f}"


def _remedy(op: Op, read: Read) -> str:
    if op.equation.opcode == "all-gather":
        return "Send only that part, as `lax.ppermute` does between neighbours."
    if op.primitive != "dot_general":
        return "Select that part of the inputs first, and compute only that."
    a, b = name_of(op.inputs[0], "a"), name_of(op.inputs[1], "b")
    is_plain = op.params["dimension_numbers"] == PLAIN_MATMUL and len(op.dims) == 2
    if min(read.along) < 1:
        example = f"{a}[rows] @ {b}" if read.along[0] < 1 else f"{a} @ {b}[:, columns]"
        return f"Select that part of the inputs first{f', as in `{example}`' if is_plain else ''}."
    example = f'jnp.einsum("ij,ji->i", {a}, {b})' if is_plain else "(a * b).sum(-1)"
    return f"Multiply only the pairs that are read. For a diagonal, that is `{example}`."


def _partly_read_sort(analysis: StageAnalysis, sort: Op, reader: Op) -> Iterator[Finding]:
    axis, length = sort.params["dimension"], sort.dims[sort.params["dimension"]]
    if len(reader.dims) != len(sort.dims) or (start := _start_of(reader, axis)) is None:
        return
    first, last = start + reader.dims[axis], length - start
    k = min(first, last)
    if k > _MOST_READ * length / 2:
        return  # a middle element, such as a median, needs the sort
    after = reachable(reader.inputs[:1], lambda op: () if op is sort else op.inputs[:1])
    before = reachable(
        sort.inputs[:1], lambda op: op.inputs if op.primitive in ("neg", "rev") else ()
    )
    negations = sum(op.primitive == "neg" for op in before)
    flips = sum(op.primitive == "rev" for op in after) + negations
    is_largest = (last < first) != (flips % 2 == 1)
    x, end = name_of(before[-1], "x"), "max" if is_largest else "min"
    top_k = f"lax.top_k({'' if is_largest else '-'}{x}, {k})"
    remedy = (
        f"`{top_k}` finds them with their indices, along the last axis, and leaves the rest "
        "unsorted."
    )
    # `top_k` gives the most extreme first, which the far end of a sort has last.
    is_flipped_next = all(user.primitive == "rev" for user in reader.users) and not reader.escapes
    order = "[..., ::-1]" if (last < first) != is_flipped_next else ""
    gives_indices = len(sort.inputs) > 1
    sign = "-" if not gives_indices and is_largest == (negations % 2 == 1) else ""
    if k == 1:
        remedy = f"`jnp.arg{end}({x})` and `jnp.{end}({x})` need no sort."
    elif order or sign:
        remedy += f" To keep the result as it is, write `{sign}{top_k}[{gives_indices:d}]{order}`."
    sorts, ties = [sort], "Ties may come in another order."
    if (sort.call or "").startswith("jax.random."):
        remedy = f"`lax.top_k(jax.random.uniform(key, ({length},)), {k})[1]` draws as many indices."
        sorts = [op for op in analysis.jaxpr.all("sort") if op.is_within(sort)]
        ties = "The draws differ, and their distribution is the same."
    yield from confirmed(
        analysis,
        dict.fromkeys(sorts, _LEAST_LEFT_BY_TOP_K + 2 * k / length),
        sort.origin.source,
        f"{call_of(sort)} sorts {length:,} elements, and only {k:,} at one end are read"
        f"{at_other_line(reader, sort.origin.source)}. {remedy} {ties}",
        "use `lax.top_k` in place of the sort",
    )


def _start_of(reader: Op, axis: int) -> int | None:
    """The index at which a slice starts, if it is fixed."""
    if reader.primitive == "slice":
        return int(reader.params["start_indices"][axis])
    start = scalar_value(reader.inputs[1 + axis]) if reader.primitive == "dynamic_slice" else None
    return None if start is None else int(start)


def _partly_read_stack(analysis: StageAnalysis, stack: Op, reader: Op) -> Iterator[Finding]:
    is_stack = len(stack.dims) > len(stack.inputs[0].dims) and stack.dims[0] >= _FEWEST_TRIPS
    buffers = [b for b, *_ in analysis.buffers if b.value.shape.dims == stack.shape.dims]
    if is_stack and buffers and not stack.origin.library_file:
        share = analysis.jaxpr.reads[stack].share
        source = stack.origin.source
        yield Finding(
            "warning",
            f"{call_of(stack)} stacks {sized(stack)}, a slice for each trip, but {call_of(reader)}"
            f"{at_other_line(reader, source)} reads only {_one_in(share)} of its elements. Return "
            "only what is needed from the body. For the last trip's value, keep it in the carry.",
            [buffers[0].value.writer],
            source,
            saves={"memory_bytes": round(buffers[0].size * (1 - share))},
            operations=(stack,),
            remedy="stack only what is read",
            explained_lines=locations_of([source, stack.inputs[0].origin.source]),
        )
