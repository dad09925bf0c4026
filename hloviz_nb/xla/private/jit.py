"""Reads and listens to ``jax.jit``."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
from jax._src import core as jax_core
from jax._src import pjit

from ...support.hooks import if_possible, patched
from .settings import current_caches, separate_caches


def is_tracing() -> bool:
    """Whether the caller is inside ``jit``, ``grad``, ``vmap`` or another transformation."""
    return not jax_core.trace_state_clean()


def is_jax_jit(function: object) -> bool:
    """Whether it has JAX's own ``trace``, which a library's jit and a newer ``pmap`` lack."""
    return type(function).__name__ in ("PjitFunction", "PmapFunction") and hasattr(
        function, "trace"
    )


class JitCall(NamedTuple):
    """A call as it reaches ``jax.jit``."""

    function: Any
    options: Any
    """JAX's ``PjitInfo``."""
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    jaxpr: Any
    arrays: Sequence[Any]
    """One for each input of the jaxpr."""


def jit_again(function: Any, options: Any) -> Any:
    """A jitted function that shares JAX's caches with the one that has this ``PjitInfo``."""
    return pjit._cpp_pjit(function, options)


def reporting_jit_calls(
    report: Callable[[JitCall], None],
) -> contextlib.AbstractContextManager[None]:
    """Reports each call of a jitted function that misses JAX's fast path, once it is traced."""

    def infer_params(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        result = original(*args, **kwargs)
        with if_possible():
            function, options, call_args, call_kwargs = args
            params, arrays = result
            report(
                JitCall(function, options, call_args, call_kwargs, params.params["jaxpr"], arrays)
            )
        return result

    return patched(pjit, "_infer_params", infer_params)


@contextlib.contextmanager
def tracing_apart(key: int, on_donation: Callable[[], None]) -> Iterator[None]:
    """Like ``separate_caches``, but a jitted function that the user has called keeps that trace.

    ``on_donation`` is called before a function that is being traced donates a real array.
    """
    thread, users_caches, depth = threading.get_ident(), current_caches(), 0

    def infer_params(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        nonlocal depth
        if threading.get_ident() != thread or len(args) < 2:
            return original(*args, **kwargs)
        donated: Any = getattr(args[1], "donate_argnums", None)
        if depth and donated and not is_tracing():
            on_donation()
        if not str(getattr(args[0], "__module__", "")).startswith("jax._src"):
            with contextlib.suppress(RuntimeError), users_caches(), jax.no_tracing(True):
                return original(*args, **kwargs)
        depth += 1
        try:
            return original(*args, **kwargs)
        finally:
            depth -= 1

    with separate_caches(key), patched(pjit, "_infer_params", infer_params):
        yield


def static_arguments(jitted: Any) -> tuple[tuple[int, ...], tuple[str, ...]]:
    """The positions and names of the static arguments, which a ``Compiled`` does not take."""
    info = getattr(getattr(jitted, "jitted_fn", jitted), "_jit_info", None)
    return getattr(info, "static_argnums", ()), getattr(info, "static_argnames", ())


def jaxpr_as_lowered(traced: Any) -> Any:
    """The jaxpr that JAX lowers.

    It can differ from the traced one, because a newer JAX expands some operations, such as
    ``custom_root``, only as it lowers them.
    """
    return getattr(traced, "lojax", traced).jaxpr


def result_names(closed_jaxpr: Any) -> tuple[str, ...]:
    """Such as ``result['w']``. Until JAX has worked them out, it keeps a placeholder."""
    paths = closed_jaxpr.jaxpr.debug_info.result_paths
    return paths if isinstance(paths, tuple) else ()
