"""The known causes of a large intermediate, one function for each.

Each gets the array and all those that begin on its line, and returns its advice, or ``None`` if it
is not the cause. It must look only at work that touches those arrays, and not at the whole program.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ...analysis.jaxpr.axes import ELEMENTWISE
from ...analysis.jaxpr.graph import VIEWS, Op, reachable
from ...ir.extract import reachable_from
from ..checkpoints import is_recomputed
from ..libraries import FOR_GRADIENTS, known_libraries
from ..library_options import from_last_method, library_option
from ..patterns import is_backward, last_operation, unfused_instructions
from .array import Advice, Intermediate, sizes_of

Cause = Callable[[Intermediate, Sequence[Intermediate]], Advice | None]

_FACTORINGS = ("lu", "cholesky", "qr", "geqrf", "eigh", "eig", "svd")


def _weights_for_each_example(array: Intermediate, _: Sequence[Intermediate]) -> Advice | None:
    """A backward pass under ``vmap`` carries a batch of some weight's gradient through a loop."""
    jaxpr = array.analysis.jaxpr
    weights = {op.dims for op in jaxpr.all("argument") if len(op.dims) > 1}
    carries = (op for op in jaxpr.all("carry") if op.is_backward and op.dims == array.shape.dims)
    is_batched = any("vmap(" in (op.origin.op_name or "") for op in carries)
    if not is_batched or array.shape.dims[1:] not in weights or array.batching_line:
        return None
    return Advice(
        False,
        "Under `jax.vmap`, the gradient of a loop holds one of the weights for every example. To "
        "hold only one, give the loop the whole batch in place of the `vmap`.",
    )


def _known_in_a_library(array: Intermediate, _: Sequence[Intermediate]) -> Advice | None:
    for library in known_libraries([array.origin]):
        if known := library.large_array:
            is_sure = known.is_sure_under_grad or not array.is_under_grad
            return Advice(is_sure, known.advice, known.remedy)
    return None


def _gradient_for_each_example(array: Intermediate, _: Sequence[Intermediate]) -> Advice | None:
    if not array.batching_line:
        return None
    return Advice(
        True,
        "`jax.vmap` holds a gradient for every example at once. Scan over small batches, and add "
        "up what you need of each in the carry.",
        "accumulate over small batches",
    )


def _made_ahead_of_a_loop(array: Intermediate, _: Sequence[Intermediate]) -> Advice | None:
    if not array.scanned:
        return None
    return Advice(
        True,
        "It is made whole before a loop that reads one slice on each trip. Make each slice in the "
        "loop's body. For random numbers, scan over keys; the draws may then differ.",
        "make each slice inside the loop",
    )


def _stacked_by_a_loop(array: Intermediate, _: Sequence[Intermediate]) -> Advice | None:
    if not _is_filled_by_a_loop(array) or (array.is_under_grad and not array.stack):
        return None
    is_sure = array.stack is not None and _is_only_summed(array.stack)
    if array.stack and array.stack.origin.library_file:
        return Advice(
            is_sure,
            "A loop inside a library stacks it, along the first axis. If you need only a summary, "
            "call the library on a few entries at a time, in a `lax.scan` of your own that carries "
            "the summary.",
            "call it on a few entries at a time, and keep a running summary",
        )
    return Advice(
        is_sure,
        "A loop stacks it. If you need only a summary, keep that in the carry.",
        "keep a running summary in the carry",
    )


def _saved_by_a_librarys_loop(array: Intermediate, _: Sequence[Intermediate]) -> Advice | None:
    if not _is_filled_by_a_loop(array) or not array.is_under_grad:
        return None
    # JAX's caches can leave another program's lines in HLO, so the jaxpr has the first say.
    results = array.analysis.jaxpr.all("loop_result")
    loops = [op.origin for op in results if op.size == array.shape.size]
    if not any(origin.library_file for origin in loops or [array.writer.metadata]):
        return None
    stacks = (from_last_method(origin.frames) for origin in loops)
    option = library_option(array.analysis, stacks, FOR_GRADIENTS)
    step = f"try {option}" if option else "look for the library's option to checkpoint"
    return Advice(
        False,
        "The gradient stores it for each trip of a loop inside a library. `jax.checkpoint` helps "
        f"only around that loop's body, so {step}.",
    )


def _saved_on_each_trip(array: Intermediate, _: Sequence[Intermediate]) -> Advice | None:
    if not _is_filled_by_a_loop(array) or not array.is_under_grad:
        return None
    if _is_read_by_a_checkpointed_loop(array):
        return Advice(
            False,
            "The gradient stores the carry of each trip. To store fewer, split the loop into two "
            "nested scans, and wrap the inner one in `jax.checkpoint`.",
        )
    return Advice(
        True,
        "The gradient stores it for each trip: wrap the body in `jax.checkpoint`.",
        "recompute with `jax.checkpoint`",
    )


def _activations(array: Intermediate, related: Sequence[Intermediate]) -> Advice | None:
    """A convolution holds the array, or reads or writes one of its size."""
    sizes, writers = sizes_of(related), {other.writer for other in related}
    every = array.analysis.module.all_instructions()
    if not any(
        i in writers or any(value.shape.size in sizes for value in (i, *i.operands))
        for i in every
        if "conv_general_dilated" in (i.op_name or "")
    ):
        return None
    return Advice(
        False, "That is usual for activations. `jax.checkpoint` or a smaller batch saves some."
    )


def _factored(array: Intermediate, related: Sequence[Intermediate]) -> Advice | None:
    sizes = sizes_of(related)
    if not any(op.inputs[0].size in sizes for op in array.analysis.jaxpr.all(*_FACTORINGS)):
        return None
    return Advice(False, "A matrix of this size is factored, which needs it whole.")


CAUSES: tuple[Cause, ...] = (
    _weights_for_each_example,
    _known_in_a_library,
    _gradient_for_each_example,
    _made_ahead_of_a_loop,
    _stacked_by_a_loop,
    _saved_by_a_librarys_loop,
    _saved_on_each_trip,
    _activations,
    _factored,
)
"""The first that gives advice is taken, so the more particular come first."""


def _is_filled_by_a_loop(array: Intermediate) -> bool:
    """Whether it is written a slice at a time, or is the blank array that a loop starts from."""
    opcode = last_operation(array.writer).opcode
    is_carried = any(i.opcode == "while" for i in array.nearby)
    is_blank = opcode in ("broadcast", "custom-call")
    return opcode == "dynamic-update-slice" or (is_carried and is_blank)


def _is_only_summed(stack: Op) -> bool:
    """Whether all that is computed from it, element by element, ends in reductions."""

    def keeps_elements(op: Op) -> bool:
        return op.primitive in VIEWS or op.equation.opcode in ELEMENTWISE

    values = reachable([stack], lambda op: filter(keeps_elements, op.users))
    readers = (user for op in values for user in op.users if not keeps_elements(user))
    is_returned = any(op.escapes for op in values)
    return not is_returned and all(reader.equation.opcode == "reduce" for reader in readers)


def _is_read_by_a_checkpointed_loop(array: Intermediate) -> bool:
    """Whether a loop that holds an array of its size recomputes a forward pass."""
    every = (counted.instruction for counted in unfused_instructions(array.analysis))
    return any(
        is_backward(i) and is_recomputed(i.metadata)
        for loop in every
        if loop.opcode == "while"
        if any(shape.size == array.shape.size for _, shape in loop.shape.arrays())
        for body in loop.called
        for computation in reachable_from(body)
        for i in computation.instructions
    )
