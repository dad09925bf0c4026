"""Represents a call of a function, and finds the jitted function behind a callable."""

from __future__ import annotations

import functools
import inspect
import sys
import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ...ir.metadata import is_library_file

_JIT_PACKAGES = ("jax", "jaxlib", "flax", "equinox")
_MOST_LAYERS = 32


@dataclass(frozen=True)
class Call:
    """A function together with the arguments that it is called with."""

    function: Any
    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    bound: int | None = 0
    """How many of the first ``args`` were bound to the function, as ``self`` is to a method.

    ``None`` if that is unknown, because the call was seen only when it reached JAX.
    """

    @property
    def name(self) -> str:
        function = self.function
        while isinstance(function, functools.partial) or is_method(function):
            function = function.__func__ if is_method(function) else function.func
        function = inspect.unwrap(function, stop=lambda f: hasattr(f, "__name__"))
        return str(getattr(function, "__name__", type(function).__name__))

    def with_arguments(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Call:
        """This call with further arguments. Its present positional ones count as bound."""
        return Call(self.function, self.args + args, {**self.kwargs, **kwargs}, len(self.args))


def is_method(function: object) -> bool:
    return type(function) is types.MethodType or _is_equinox(type(function), "BoundMethod")


def _package(thing: object) -> str:
    return str(getattr(thing, "__module__", "")).partition(".")[0]


def is_jitted(function: object) -> bool:
    if isinstance(function, types.FunctionType):
        # `pmap` returns a plain function with a `lower` attribute. `functools.wraps` copies that
        # attribute to a decorator's wrapper, which must not count as jitted.
        attributes = vars(function)
        return "lower" in attributes and attributes["lower"] is not getattr(
            attributes.get("__wrapped__"), "lower", None
        )
    kind = type(function)
    lowers_calls = hasattr(kind, "lower") and callable(function) and kind.__name__ != "Traced"
    return lowers_calls and _package(kind) in _JIT_PACKAGES


def find_jitted(function: Any) -> Call | None:
    """Finds the jitted function behind partials, methods and ``__call__``.

    Returns a call of it with the arguments that those bind, or ``None`` if there is none.
    """
    kind = type(function)
    if is_jitted(function):
        return Call(function)
    if bound := _bound_call(function):
        inner = bound
    elif kind is types.FunctionType and function.__code__.co_name == "cache_args_wrapper":
        closure = inspect.getclosurevars(function).nonlocals  # of `nnx.cached_partial`
        inner = Call(closure.get("f"), closure.get("cached_args", ()))
    elif is_jitted(method := _call_method(kind)):
        inner = Call(method, (function,))
    else:
        return None
    found = find_jitted(inner.function)
    return found and found.with_arguments(inner.args, inner.kwargs)


def find_python_function(function: Any) -> Call | None:
    """Like ``find_jitted``, but finds the function that has the Python code."""
    if isinstance(function, types.FunctionType):
        return Call(function)
    if bound := _bound_call(function):
        inner = bound
    elif callable(function) and is_method(function.__call__):
        inner = Call(function.__call__)
    else:
        return None
    found = find_python_function(inner.function)
    return found and found.with_arguments(inner.args, inner.kwargs)


def _bound_call(function: Any) -> Call | None:
    """What a method or a partial calls, with the arguments that it binds."""
    if is_method(function):
        return Call(function.__func__, (function.__self__,))
    if isinstance(function, functools.partial) or _is_equinox(type(function), "Partial"):
        return Call(function.func, tuple(function.args), function.keywords)
    return None


def layers_of(function: Any) -> list[Any]:
    """The callable, and then each one that it wraps or binds, down to the user's own."""
    layers = [function]
    while len(layers) < _MOST_LAYERS:
        last = layers[-1]
        if is_method(last):
            layers.append(last.__func__)
        elif isinstance(last, functools.partial):
            layers.append(last.func)
        elif (wrapped := getattr(last, "__wrapped__", None)) is not None:
            layers.append(wrapped)
        else:
            break
    return layers


def _is_equinox(kind: type, name: str) -> bool:
    return kind.__name__ == name and _package(kind) == "equinox"


def is_filter_jit(jitted: object) -> bool:
    return _package(type(jitted)) == "equinox"


def _call_method(kind: type) -> object:
    return next((vars(base)["__call__"] for base in kind.__mro__ if "__call__" in vars(base)), None)


def is_library_function(jitted: Any) -> bool:
    """Whether an installed package jitted it: true of ``jnp.sin``, not ``jax.jit(jnp.sin)``."""
    module = sys.modules.get(getattr(jitted, "__module__", None) or "")
    installed = _package(jitted) == "jax" or is_library_file(
        getattr(module, "__file__", None) or ""
    )
    return installed and getattr(module, getattr(jitted, "__name__", ""), None) is jitted


def names_in_signature(function: Callable[..., Any]) -> set[str]:
    """The names of the parameters that can be given by keyword."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return set()
    return {p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
