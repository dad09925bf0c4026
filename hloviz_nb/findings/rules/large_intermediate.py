"""Finds buffers between kernels that are far larger than all arguments and results together."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ...analysis.jaxpr.axes import ELEMENTWISE
from ...analysis.jaxpr.graph import VIEWS, Op, reachable
from ...analysis.program_analysis import StageAnalysis
from ...compilation.stages import OPTIMIZED
from ...ir.metadata import Metadata, Source, is_library_file
from ...ir.module import Instruction
from ...ir.queries import distances, users
from ...ir.shape import Shape
from ...support.units import format_bytes
from ..finding import LARGE, Finding
from ..library_options import (
    FOR_GRADIENTS,
    FOR_PIECES,
    from_last_method,
    lean_variant,
    library_option,
)
from ..patterns import (
    describe_shape,
    is_backward,
    last_operation,
    line_of,
    operations_in,
    size_of,
    unfused_instructions,
)
from ..wording import libraries_in, line_beside, line_that_calls

STAGES = (OPTIMIZED,)
REMEDY = "compute it in pieces"
IS_A_SYMPTOM = True

_MIN_RATIO = 8
"""A buffer must be this many times the size of the arguments, results and constants together."""
_TEMPORARIES_DIVISOR = 10
"""A buffer must also be at least the total of the temporaries divided by this."""
_LEAST_FOR_A_WARNING = 40 * LARGE
"""Working in pieces complicates the code, so it must free this much to be worth it."""
_HUGE = 256 * LARGE
_LONG_AXIS = 1000
_LEFT_BY_PIECES = 0.1
_FACTORINGS = ("lu", "cholesky", "qr", "geqrf", "eigh", "eig", "svd")


class _Advice(NamedTuple):
    is_sure: bool
    text: str
    remedy: str = ""


_BY_MAKER = {
    "diffrax": _Advice(
        True,
        "Diffrax makes room for `max_steps` steps where it saves each step or a dense solution. "
        "Lower `max_steps` to what the solve takes, `stats['num_steps']`, or save at fixed times "
        "with `SaveAt(ts=...)`.",
        "lower `max_steps`",
    ),
    "jax.random.categorical": _Advice(
        True,
        "`jax.random.categorical` draws a number for each pair of sample and class. For many "
        "samples of one distribution, use `jax.random.choice(key, n, shape, p=probabilities)`. "
        "The draws differ, and their distribution is the same.",
        "use `jax.random.choice`",
    ),
}
_PER_EXAMPLE = _Advice(
    True,
    "`jax.vmap` holds a gradient for every example at once. Scan over small batches, and add up "
    "what you need of each in the carry.",
    "accumulate over small batches",
)
_PER_EXAMPLE_IN_A_LOOP = _Advice(
    False,
    "Under `jax.vmap`, the gradient of a loop holds one of the weights for every example. To hold "
    "only one, give the loop the whole batch in place of the `vmap`.",
)
_MADE_AHEAD = _Advice(
    True,
    "It is made whole before a loop that reads one slice on each trip. Make each slice in the "
    "loop's body. For random numbers, scan over keys; the draws may then differ.",
    "make each slice inside the loop",
)
_STACKED = _Advice(
    True,
    "A loop stacks it. If you need only a summary, keep that in the carry.",
    "keep a running summary in the carry",
)
_STACKED_IN_A_LIBRARY = _Advice(
    True,
    "A loop inside a library stacks it, along the first axis. If you need only a summary, call the "
    "library on a few entries at a time, in a `lax.scan` of your own that carries the summary.",
    "call it on a few entries at a time, and keep a running summary",
)
_CARRY_SAVED = _Advice(
    False,
    "The gradient stores the carry of each trip. To store fewer, split the loop into two nested "
    "scans, and wrap the inner one in `jax.checkpoint`.",
)
_TRIPS_SAVED = _Advice(
    True,
    "The gradient stores it for each trip: wrap the body in `jax.checkpoint`.",
    "recompute with `jax.checkpoint`",
)
_TRIPS_SAVED_IN_A_LIBRARY = (
    "The gradient stores it for each trip of a loop inside a library. `jax.checkpoint` helps only "
    "around that loop's body"
)
_ACTIVATIONS = _Advice(
    False, "That is usual for activations. `jax.checkpoint` or a smaller batch saves some."
)
_FACTORED = _Advice(False, "A matrix of this size is factored, which needs it whole.")
_IN_PIECES = _Advice(
    True,
    "Compute it in pieces, as with `jax.lax.map(f, xs, batch_size=...)`, where `xs` runs along one "
    "of its long axes, and `f` does the work for one entry with the other axes whole. Under "
    "`jax.grad`, wrap that `f` in `jax.checkpoint`.",
)
_ONE_PIECE = _Advice(
    True,
    "It is made for one piece of a `lax.map`. Lower that map's `batch_size`, if it has one, or cut "
    "up the work within a piece.",
    "use smaller pieces",
)


class _Array(NamedTuple):
    writer: Instruction
    shape: Shape
    nbytes: int
    origin: Metadata | None


def check(analysis: StageAnalysis) -> Iterator[Finding]:
    entry, temporaries = analysis.module.entry, analysis.footprint.totals.temporaries
    every = (kernel.instruction for kernel in unfused_instructions(analysis))
    # The sizes come from shapes, since XLA's totals leave out what is offloaded to the host.
    io_bytes = sum(
        map(size_of, [*entry.parameters, entry.root, *(i for i in every if i.opcode == "constant")])
    )
    min_size = max(_MIN_RATIO * max(io_bytes, LARGE), temporaries // _TEMPORARIES_DIVISOR)
    large = [
        _Array(buffer.value.writer, buffer.value.shape, buffer.size, origin)
        for buffer, purpose, origin, _ in analysis.buffers
        if buffer.role == "temporary" and purpose != "workspace" and buffer.size >= min_size
    ]
    if (scratch := analysis.likely_scratch) and scratch.nbytes >= min_size:
        large.append(_Array(scratch.kernel, scratch.shape, scratch.nbytes, scratch.origin))
    # What is computed from one large array is as large, and has the same cause.
    sizes = {array.shape.size for array in large}
    lines: dict[int | None, Source | None] = {}
    for array in sorted(large, key=lambda array: not _batching_line(array)):
        if array.shape.size not in lines:
            lines[array.shape.size] = _batching_line(array) or _first_line(analysis, array, sizes)
    by_line: dict[Source | None, list[_Array]] = defaultdict(list)
    for array in large:
        by_line[lines[array.shape.size]].append(array)
    for source, arrays in by_line.items():
        first = arrays[0]
        is_sure, advice, remedy = min(
            (_advice(analysis, a, arrays) for a in arrays), key=lambda a: (not a.remedy, a.is_sure)
        )
        nbytes = sum(a.nbytes for a in arrays)
        is_written = _is_written(analysis, first)
        is_sure = is_sure and is_written
        more = len(arrays) - 1
        if "/cond/branch_" in (first.writer.op_name or ""):
            advice += " It is in a branch, for which XLA makes room whether or not it runs."
        others = {0: "", 1: ", as is one more"}.get(more, f", as are {more} more like it")
        yield Finding(
            "warning" if is_sure and nbytes >= _LEAST_FOR_A_WARNING else "note",
            f"An intermediate of {describe_shape(first.shape)} {'is' if is_written else 'may be'} "
            f"written to memory{others}, while all arguments and results come to "
            f"{format_bytes(io_bytes)}. {advice}",
            [array.writer for array in arrays],
            source,
            saves={"memory_bytes": round(nbytes * (1 - _LEFT_BY_PIECES))} if is_sure else {},
            _remedy=remedy,
        )


def _is_written(analysis: StageAnalysis, array: _Array) -> bool:
    """From JAX 0.12, the CPU's library often works in tiles even on an array that is read again."""
    backend, scratch = analysis.compilation.backend, analysis.likely_scratch
    if not scratch or (array.writer, array.nbytes) != (scratch.kernel, scratch.nbytes):
        return True
    return bool(backend and backend.jax_version and backend.jax_version < (0, 12))


def _scanned_as(analysis: StageAnalysis, array: _Array) -> Op | None:
    """A computed value of the array's size that a loop reads slice by slice, and nothing else."""
    scanned = (op.inputs[0] for op in analysis.jaxpr.all("element") if not op.is_backward)
    made = (op for op in scanned if op.primitive != "loop_result" and len(op.users) == 1)
    return next((op for op in made if op.size == array.shape.size), None)


def _stacked_as(analysis: StageAnalysis, array: _Array) -> Op | None:
    """A loop's result of the array's shape, unless a backward pass reads one of that shape."""
    results = (op for op in analysis.jaxpr.all("loop_result") if op.shape.dims == array.shape.dims)
    stacks = [op for op in results if op.size > op.inputs[0].size]
    # JAX 0.6 does not mark the backward pass, but its scans run in reverse.
    is_saved = any(u.is_backward or u.params.get("reverse") for op in stacks for u in op.users)
    return stacks[0] if stacks and not is_saved else None


def _is_only_summed(stack: Op) -> bool:
    """Whether all that is computed from it, element by element, ends in reductions."""

    def keeps_elements(op: Op) -> bool:
        return op.primitive in VIEWS or op.equation.opcode in ELEMENTWISE

    values = reachable([stack], lambda op: filter(keeps_elements, op.users))
    readers = (user for op in values for user in op.users if not keeps_elements(user))
    is_returned = any(op.escapes for op in values)
    return not is_returned and all(reader.equation.opcode == "reduce" for reader in readers)


def _is_a_gradient_for_each_example(analysis: StageAnalysis, array: _Array) -> bool:
    """Whether a backward pass under ``vmap`` carries a batch of some weight through a loop."""
    weights = {op.dims for op in analysis.jaxpr.all("argument") if len(op.dims) > 1}
    carries = (op for op in analysis.jaxpr.all("carry") if op.is_backward)
    return array.shape.dims[1:] in weights and any(
        op.dims == array.shape.dims and "vmap(" in (op.origin.op_name or "") for op in carries
    )


def _batching_line(array: _Array) -> Source | None:
    """The call of ``vmap``, if the array is a gradient for each example."""
    origin = array.origin
    if origin and "vmap(transpose(" in (origin.op_name or ""):
        return line_that_calls(origin, "vmap")
    return None


def _first_line(analysis: StageAnalysis, array: _Array, sizes: set[int | None]) -> Source | None:
    """The line at which the values of these sizes that lead to the array begin."""
    if scanned := _scanned_as(analysis, array):
        return line_beside(scanned, scanned.users[0])
    if (stack := _stacked_as(analysis, array)) and not stack.origin.library_file:
        return stack.origin.source
    source = array.origin.source if array.origin else line_of(analysis, array.writer)
    alike = [op for op in analysis.jaxpr.ops if op.size in sizes and not op.is_backward]
    own = [op for op in alike if op.origin.source == source]
    earlier = set(reachable(own, lambda op: (o for o in op.inputs if o.size in sizes)))
    starts = (op for op in alike if op in earlier and op.primitive != "broadcast_in_dim")
    return next(filter(None, (op.origin.source for op in starts if op.inputs)), source)


def _advice(analysis: StageAnalysis, array: _Array, related: list[_Array]) -> _Advice:
    module, writer, traced = analysis.module, array.writer, analysis.jaxpr
    backward = [i for i in module.all_instructions() if is_backward(i)]
    makers = [*libraries_in([array.origin]), *(array.origin.calls if array.origin else ())]
    if _is_a_gradient_for_each_example(analysis, array) and not _batching_line(array):
        return _PER_EXAMPLE_IN_A_LOOP
    if known := next(filter(None, map(_BY_MAKER.get, makers)), None):
        return known._replace(is_sure=not backward or "diffrax" not in makers)
    if _batching_line(array):
        return _PER_EXAMPLE
    is_carried = any(
        s.opcode == "while" for i in distances(writer, users, 3) for s in operations_in(i)
    )
    if _scanned_as(analysis, array):
        return _MADE_AHEAD
    is_filled = last_operation(writer).opcode in ("broadcast", "custom-call")
    if last_operation(writer).opcode == "dynamic-update-slice" or (is_carried and is_filled):
        if (stack := _stacked_as(analysis, array)) or not backward:
            advice = _STACKED_IN_A_LIBRARY if stack and stack.origin.library_file else _STACKED
            return advice._replace(is_sure=stack is not None and _is_only_summed(stack))
        # JAX's caches can leave another program's lines in HLO, so the jaxpr has the first say.
        loops = [op.origin for op in traced.all("loop_result") if op.size == array.shape.size]
        if any(origin.library_file for origin in loops or [writer.metadata]):
            stacks = (from_last_method(origin.frames) for origin in loops)
            option = library_option(analysis, stacks, FOR_GRADIENTS)
            step = f"try {option}" if option else "look for the library's option to checkpoint"
            return _Advice(False, f"{_TRIPS_SAVED_IN_A_LIBRARY}, so {step}.")
        is_checkpointed = any("checkpoint" in (i.op_name or "") for i in backward)
        return _CARRY_SAVED if is_checkpointed else _TRIPS_SAVED
    if any("conv_general_dilated" in (i.op_name or "") for i in module.all_instructions()):
        return _ACTIVATIONS
    # Any activation could be cut up. That pays only for all pairs of two long axes, or a huge one.
    sizes = {a.shape.size for a in related}
    if any(op.inputs[0].size in sizes for op in traced.all(*_FACTORINGS)):
        return _FACTORED
    alike = (op.dims for op in traced.ops if op.size in sizes)
    is_pairwise = any(
        sum((n or 0) >= _LONG_AXIS for n in dims) > 1 for dims in (array.shape.dims, *alike)
    )
    advice = _in_pieces(analysis, related, has_gradient=bool(backward))
    # Where one edit cuts them all, they count together. A gradient's have `saved-for-backward`.
    is_one_edit = advice.remedy and not backward
    nbytes = sum(a.nbytes for a in related) if is_one_edit else array.nbytes
    return advice._replace(is_sure=is_pairwise or nbytes >= _HUGE)


def _in_pieces(analysis: StageAnalysis, arrays: list[_Array], *, has_gradient: bool) -> _Advice:
    origins = [array.origin for array in arrays if array.origin]
    if option := library_option(analysis, (origin.frames for origin in origins), FOR_PIECES):
        caveat = " It saves less if the gradient then stores each piece." if has_gradient else ""
        return _Advice(True, f"To compute it in pieces, try {option}.{caveat}", f"try {option}")
    if any(call.endswith("lax.map") for origin in origins for call in origin.calls):
        return _ONE_PIECE
    if not (libraries := libraries_in(origins)):
        return _IN_PIECES
    mapped = (line_that_calls(o, "vmap(") for o in origins if "vmap(" in (o.op_name or ""))
    if (line := next(filter(None, mapped), None)) and not is_library_file(line.file):
        wrap = " Wrap that `f` in `jax.checkpoint`, for the gradient." if has_gradient else ""
        return _Advice(
            True,
            f"The `vmap` at {line.place} makes it for all entries at once. Use `jax.lax.map(f, xs, "
            f"batch_size=...)` in its place, which does a few at a time.{wrap}",
            "use `lax.map` in place of `vmap`",
        )
    if variant := lean_variant(analysis, (origin.frames for origin in origins)):
        return _Advice(True, f"It is made inside a library. Try {variant}.", f"try {variant}")
    return _Advice(
        True,
        f"It is made inside `{libraries[0]}`, where no function on the way has a batch size. "
        "Split that call's input only if its entries do not interact. Otherwise write the step "
        f"yourself. {_IN_PIECES.text}",
    )
