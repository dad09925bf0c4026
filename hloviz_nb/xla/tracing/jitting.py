"""Turns a call of any callable into a call of something that can be lowered."""

from __future__ import annotations

import functools
import inspect
import sys
import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from ...errors import HloError
from .arguments import NUMBERS, is_array, is_nnx_module
from .calls import Call, find_jitted, is_filter_jit, is_library_function, is_method

JIT_OPTIONS = ("static_argnums", "static_argnames", "donate_argnums")


Wrap = Callable[[Any], Any]


def as_jitted(call: Call, options: Mapping[str, Any], wrap: Wrap) -> Call:
    """Returns the call with a function that can be lowered. ``options`` are for ``jax.jit``.

    A function that is not jitted yet goes through ``wrap`` first.
    """
    jitted = find_jitted(call.function)
    if jitted and not options:
        jitted = jitted.with_arguments(call.args, call.kwargs)
        return _map_leaves(_array_for_struct, jitted) if is_filter_jit(jitted.function) else jitted
    if jitted and not is_library_function(jitted.function):
        raise HloError(
            f"{jitted.name} is jitted already and keeps its own options. "
            f"Give {', '.join(options)} to its jax.jit, or pass the plain function."
        )
    if with_weights := _with_module_as_argument(call):
        return _jit_with_fixed_leaves(with_weights, _shift_argnums(options), wrap, fixed=())
    if not _is_hashable(call.function) or any(map(_is_module, [*call.args, *call.kwargs.values()])):
        return _jit_with_fixed_leaves(call, options, wrap, fixed=())
    function = jax.jit(wrap(call.function), **options)
    # JAX calls a partial or a callable object "<unnamed function>".
    function.__name__ = call.name  # type: ignore[attr-defined]
    return replace(call, function=function)


def add_static_argument_hint(error: Exception, call: Call) -> None:
    """Adds a note to JAX's error for a traced flag or count, on how to make the value static."""
    kinds = jax.errors.ConcretizationTypeError, jax.errors.TracerIntegerConversionError
    has_numbers = any(isinstance(a, NUMBERS) for a in (*call.args, *call.kwargs.values()))
    if isinstance(error, kinds) and has_numbers and not find_jitted(call.function):
        note = "To hold a Python value fixed, add static_argnames or static_argnums to this call."
        add_note(error, note)


def add_note(error: Exception, note: str) -> None:
    error.__notes__ = [*getattr(error, "__notes__", ()), note]  # 3.10 has no add_note


def as_jitted_like_eager(call: Call, wrap: Wrap) -> Call:
    """Jits a call that the user makes without ``jit``. All but its arrays are held fixed."""
    call = _with_module_as_argument(call) or call
    return _jit_with_fixed_leaves(call, {}, wrap, fixed=NUMBERS)


def without_tracers(call: Call) -> Call:
    """Replaces each tracer in the call by its shape, so that the call can be lowered by itself."""
    return _map_leaves(shape_for_tracer, call)


def shape_for_tracer(leaf: Any) -> Any:
    if not isinstance(leaf, jax.core.Tracer):
        return leaf
    return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, weak_type=jax.typeof(leaf).weak_type)


def _array_for_struct(leaf: Any) -> Any:
    """Replaces a ``ShapeDtypeStruct``, which Equinox would treat as static, by an array.

    The array is a broadcast scalar, so it takes next to no memory.
    """
    if isinstance(leaf, jax.ShapeDtypeStruct) and isinstance(leaf.dtype, np.dtype):
        return np.broadcast_to(np.zeros((), leaf.dtype), leaf.shape)
    return leaf


def _map_leaves(change: Callable[[Any], Any], call: Call) -> Call:
    args, kwargs = jax.tree.map(change, (call.args, dict(call.kwargs)))
    return replace(call, args=args, kwargs=kwargs)


def _is_hashable(thing: object) -> bool:
    try:
        hash(thing)
    except TypeError:
        return False
    return True


def _is_module(thing: object) -> bool:
    """Whether it is a callable with weights."""
    return is_nnx_module(thing) or (callable(thing) and any(map(is_array, jax.tree.leaves(thing))))


def _with_module_as_argument(call: Call) -> Call | None:
    """Makes a callable module the first argument, so its weights are parameters, not constants.

    Returns ``None`` if the function is neither a module nor a method of one.
    """
    function, bound = call.function, {}
    if isinstance(function, functools.partial) and not function.args:
        bound = function.keywords
        function = function.func
    module, method = (
        (function.__self__, function.__func__) if is_method(function) else (function, None)
    )
    if not is_nnx_module(module) and not any(map(is_array, jax.tree.leaves(module))):
        return None

    def apply(model: Any, /, *args: Any, **kwargs: Any) -> Any:
        return (types.MethodType(method, model) if method else model)(*args, **bound | kwargs)

    apply.__name__ = apply.__qualname__ = call.name
    parameters = inspect.signature(
        types.MethodType(method, module) if method else function
    ).parameters
    first = inspect.Parameter(
        "self" if "self" not in parameters else "_", inspect.Parameter.POSITIONAL_ONLY
    )
    apply.__signature__ = inspect.Signature([first, *parameters.values()])  # type: ignore[attr-defined]
    return Call(apply, (module, *call.args), call.kwargs, bound=1)


def _shift_argnums(options: Mapping[str, Any]) -> dict[str, Any]:
    """Adjusts the positions in ``jax.jit``'s options for a new first argument."""

    def shifted(positions: Any) -> tuple[int, ...]:
        positions = [positions] if isinstance(positions, int) else positions or ()
        return tuple(n + 1 if n >= 0 else n for n in positions)

    return {
        key: shifted(value) if key.endswith("nums") else value for key, value in options.items()
    }


@jax.tree_util.register_static
@dataclass(frozen=True, eq=False)
class Fixed:
    """Wraps a value that is not an array, so that ``jit`` treats that one leaf as static.

    The other leaves are traced as usual, and keep their argument names.
    """

    value: Any


def _jit_with_fixed_leaves(
    call: Call, options: Mapping[str, Any], wrap: Wrap, fixed: tuple[type, ...]
) -> Call:
    """Jits the call, with ``Fixed`` around each leaf that cannot be traced.

    Numbers whose types are in ``fixed`` are wrapped too.
    """

    def fix(leaf: Any) -> Any:
        is_traced = is_array(leaf) or (isinstance(leaf, NUMBERS) and not isinstance(leaf, fixed))
        return leaf if is_traced or is_nnx_module(leaf) else Fixed(leaf)

    def fix_argument(argument: Any) -> Any:
        # The Python numbers in a module are settings, such as a dropout rate, so they are fixed.
        is_module = callable(argument) and not is_nnx_module(argument)
        wrapper = (lambda leaf: leaf if is_array(leaf) else Fixed(leaf)) if is_module else fix
        return jax.tree.map(wrapper, argument, is_leaf=is_nnx_module)

    def unwrap(tree: Any) -> Any:
        return jax.tree.map(
            lambda leaf: leaf.value if isinstance(leaf, Fixed) else leaf,
            tree,
            is_leaf=lambda node: isinstance(node, Fixed) or is_nnx_module(node),
        )

    args = tuple(map(fix_argument, call.args))
    kwargs = {key: fix_argument(value) for key, value in call.kwargs.items()}
    uses_nnx = any(map(is_nnx_module, jax.tree.leaves((args, kwargs), is_leaf=is_nnx_module)))
    # nnx.jit is a last resort: it returns a copy of each weight.
    needs_nnx_jit = uses_nnx and not _is_a_tree_of_variables((args, kwargs))

    traced = wrap(call.function)

    @functools.wraps(call.function, updated=())
    def function(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = unwrap((args, kwargs))
        if needs_nnx_jit or not uses_nnx:
            return traced(*args, **kwargs)
        before = {id(leaf): leaf for leaf in jax.tree.leaves((args, kwargs))}
        result = traced(*args, **kwargs)
        # Variables that the call updated in place are returned too. Otherwise the work of
        # updating them would be dropped as unused.
        updated = [leaf for leaf in jax.tree.leaves((args, kwargs)) if id(leaf) not in before]
        return (result, updated) if updated else result

    function.__name__ = call.name
    jit = sys.modules["flax.nnx"].jit if needs_nnx_jit else jax.jit
    return Call(jit(function, **options), args, kwargs, call.bound)


def _is_a_tree_of_variables(tree: Any) -> bool:
    """Whether plain ``jax.jit`` can take the NNX modules in ``tree``.

    It can if they flatten to arrays and numbers, as in a newer Flax, and share no variable.
    """
    variable = sys.modules["flax.nnx"].Variable
    nodes = jax.tree.leaves(tree, is_leaf=lambda node: isinstance(node, variable))
    variables = [id(node) for node in nodes if isinstance(node, variable)]
    are_arrays = all(is_array(leaf) or isinstance(leaf, NUMBERS) for leaf in jax.tree.leaves(tree))
    return are_arrays and len(set(variables)) == len(variables)
