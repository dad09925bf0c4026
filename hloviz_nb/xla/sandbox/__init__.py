"""Traces a function so that the process is afterwards as it was, or refuses before any harm.

A function that was not written for ``jit`` may append to a list, rebind a global, keep its results
in ``self`` or save them to a file. Traced as it is, it would leave tracers in place of the user's
arrays. Even a jitted one would leave its trace in JAX's cache, with today's globals built in.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax

from ...support.gc_pause import gc_paused
from ..private.executables import has_callbacks
from ..private.jit import tracing_apart
from ..tracing.arguments import is_array, is_nnx_object
from ..tracing.calls import Call, find_jitted
from ..tracing.jitting import Wrap, add_note
from .copying import Copier
from .guard import Guard
from .undoing import Undo

T = TypeVar("T")


class _NeedsTheOriginalsError(Exception):
    """The trace on the copy is of no use. ``__cause__`` is its error, if it had one."""

    def __init__(self, *results: Any) -> None:
        self.results = results
        """The trace, if it is better than none."""


def trace_safely(call: Call, jit: Callable[[Wrap], Call], trace: Callable[[Call], T]) -> T:
    """Returns ``trace(jit(wrap))``, where ``wrap`` makes a function work on a copy."""
    __tracebackhide__ = True
    if find_jitted(call.function):
        jitted = jit(lambda function: function)
        # If the user has called it, JAX has the trace that their calls use, and runs no Python.
        with contextlib.suppress(Exception), jax.no_tracing(True):
            return trace(jitted)
    try:
        return contextvars.copy_context().run(_attempt, call, jit, trace, None)
    except _NeedsTheOriginalsError as error:
        first = error
    return contextvars.copy_context().run(_attempt, call, jit, trace, first)


def _attempt(
    call: Call,
    jit: Callable[[Wrap], Call],
    trace: Callable[[Call], T],
    first: _NeedsTheOriginalsError | None,
) -> T:
    """The first attempt works on a copy. A second pins everything, and undoes its changes."""
    __tracebackhide__ = True
    guard = Guard(call)
    with guard.watching(), Undo() as undo:
        undo.save_global_random_state()
        undo.forget_imports()
        copier = Copier(guard, undo, pins_all=first is not None)
        with gc_paused():
            jitted = _jit_a_copy(call, jit, copier)
        if first and copier.is_contested():
            if first.results:
                return first.results[0]  # type: ignore[no-any-return]
            raise first.__cause__ or guard.refuse(
                "does not work on a copy, and another thread uses its objects"
            )
        try:
            with tracing_apart(copier.fingerprint, lambda: guard.refuse("donates a real array")):
                traced = trace(jitted)
        except Exception as error:
            _explain(error, call, guard)
            # Some objects do not work when copied, as where a table is keyed by their ids.
            if not first and copier.has_copies and not isinstance(error, jax.errors.JAXTypeError):
                raise _NeedsTheOriginalsError from error
            raise
        if guard.refusal:
            raise guard.refusal
        if not first and copier.may_mislead():
            raise _NeedsTheOriginalsError
        # A callback would go on writing to the copy, where the user could never see it.
        if not first and copier.has_copies and has_callbacks(getattr(traced, "lowered", None)):
            raise _NeedsTheOriginalsError(traced)
        return traced


def _jit_a_copy(call: Call, jit: Callable[[Wrap], Call], copier: Copier) -> Call:
    """``jit`` rebuilds the nodes of pytrees, so only their leaves can be copies."""
    __tracebackhide__ = True
    nodes: list[Any] = []

    def note_class(node: Any) -> bool:
        nodes.append(type(node))
        return False

    module = getattr(call.function, "__self__", call.function)
    structure: Any
    leaves, structure = jax.tree.flatten((module, call.args, call.kwargs), is_leaf=note_class)
    structure.walk(lambda _, static: nodes.append(static), lambda _: None, leaves)
    leaves = [leaf for leaf in leaves if not is_array(leaf)]
    is_wrapped = False

    def wrap(function: Any) -> Any:
        nonlocal is_wrapped
        is_wrapped = True
        target, *_ = copier.copy([function, *leaves], pinned=nodes)

        @functools.wraps(function, updated=())
        def call_the_copy(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            args, kwargs = jax.tree.map(copier.find, (args, kwargs), is_leaf=is_nnx_object)
            return target(*args, **kwargs)

        call_the_copy.__name__ = Call(function).name
        return call_the_copy

    jitted = jit(wrap)
    if not is_wrapped:
        copier.copy([], pinned=[call.function, *leaves, *nodes])
    return jitted


def _explain(error: Exception, call: Call, guard: Guard) -> None:
    """Raises a refusal if that is what the error comes to, and otherwise adds any advice to it."""
    __tracebackhide__ = True
    if guard.refusal:
        raise guard.refusal from None
    if isinstance(error, ValueError) and "read-only" in str(error):
        guard.refuse("writes to a large or read-only NumPy array")
    is_misuse = isinstance(error, jax.errors.JAXTypeError) or "TraceContext" in type(error).__name__
    if is_misuse and not find_jitted(call.function):
        add_note(error, f"{call.name} may not be meant for jax.jit. {guard.advice}")
