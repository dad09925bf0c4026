"""The advice for a large intermediate with no known cause: to compute it in pieces, and where."""

from __future__ import annotations

from collections.abc import Sequence

from ...ir.metadata import is_library_file
from ..finding import LARGE
from ..libraries import FOR_PIECES
from ..library_options import lean_variant, library_option
from ..wording import libraries_in, line_that_calls
from .array import Advice, Intermediate, sizes_of

_HUGE = 256 * LARGE
_LONG_AXIS = 1000
_WITH_A_MAP = (
    "Compute it in pieces, as with `jax.lax.map(f, xs, batch_size=...)`, where `xs` runs along one "
    "of its long axes, and `f` does the work for one entry with the other axes whole. Under "
    "`jax.grad`, wrap that `f` in `jax.checkpoint`."
)


def in_pieces(array: Intermediate, related: Sequence[Intermediate]) -> Advice:
    """Advice to cut the work up. That pays only for all pairs of two long axes, or a huge array."""
    is_under_grad = any(other.is_under_grad for other in related)
    text, remedy = _where_to_cut(array, related, is_under_grad=is_under_grad)
    sizes = sizes_of(related)
    alike = (op.dims for op in array.analysis.jaxpr.ops if op.size in sizes)
    is_pairwise = any(
        sum((n or 0) >= _LONG_AXIS for n in dims) > 1 for dims in (array.shape.dims, *alike)
    )
    # If one edit cuts up all the related arrays, their sizes are added. Under a gradient they are
    # not, since `saved-for-backward` reports many arrays that are large only together.
    is_one_edit = bool(remedy) and not is_under_grad
    nbytes = sum(other.nbytes for other in related) if is_one_edit else array.nbytes
    return Advice(is_pairwise or nbytes >= _HUGE, text, remedy)


def _where_to_cut(
    array: Intermediate, related: Sequence[Intermediate], *, is_under_grad: bool
) -> tuple[str, str]:
    """The advice, and the same in a few words if it names one edit."""
    origins = [other.origin for other in related if other.origin]
    stacks = [origin.frames for origin in origins]
    if option := library_option(array.analysis, stacks, FOR_PIECES):
        caveat = " It saves less if the gradient then stores each piece." if is_under_grad else ""
        return f"To compute it in pieces, try {option}.{caveat}", f"try {option}"
    if any(call.endswith("lax.map") for origin in origins for call in origin.calls):
        return (
            "It is made for one piece of a `lax.map`. Lower that map's `batch_size`, if it has "
            "one, or cut up the work within a piece.",
            "use smaller pieces",
        )
    if not (libraries := libraries_in(origins)):
        return _WITH_A_MAP, ""
    mapped = (line_that_calls(o, "vmap(") for o in origins if "vmap(" in (o.op_name or ""))
    if (line := next(filter(None, mapped), None)) and not is_library_file(line.file):
        wrap = " Wrap that `f` in `jax.checkpoint`, for the gradient." if is_under_grad else ""
        return (
            f"The `vmap` at {line.place} makes it for all entries at once. Use `jax.lax.map(f, xs, "
            f"batch_size=...)` in its place, which does a few at a time.{wrap}",
            "use `lax.map` in place of `vmap`",
        )
    if variant := lean_variant(array.analysis, stacks):
        return f"It is made inside a library. Try {variant}.", f"try {variant}"
    return (
        f"It is made inside `{libraries[0]}`, where no function on the way has a batch size. "
        "Split that call's input only if its entries do not interact. Otherwise write the step "
        f"yourself. {_WITH_A_MAP}",
        "",
    )
