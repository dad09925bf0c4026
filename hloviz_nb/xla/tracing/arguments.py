"""Names the parts of a call's arguments as the user would write them: ``params['w']``."""

from __future__ import annotations

import dataclasses
import inspect
import sys
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from .calls import Call

NUMBERS = (bool, int, float, complex)
_ARRAYS = (jax.Array, jax.ShapeDtypeStruct, np.ndarray, np.generic, getattr(jax, "Ref", jax.Array))


def is_array(leaf: object) -> bool:
    return isinstance(leaf, _ARRAYS)


def is_nnx_module(thing: object) -> bool:
    nnx = sys.modules.get("flax.nnx")
    return nnx is not None and isinstance(thing, nnx.Module)


def is_nnx_object(thing: object) -> bool:
    """Whether it is an NNX module, optimizer, metric or the like, which changes in place."""
    nnx = sys.modules.get("flax.nnx")
    return nnx is not None and isinstance(thing, getattr(nnx, "Pytree", nnx.Object))


def named_arguments(call: Call) -> dict[str, Any]:
    """The positional arguments and then the keywords. One that has no name is ``args[0]``."""
    try:
        parameters = list(inspect.signature(call.function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    rest = next((p.name for p in parameters if p.kind == p.VAR_POSITIONAL), "args")
    names += [f"{rest}[{n}]" for n in range(len(call.args) - len(names))]
    return {**dict(zip(names, call.args, strict=False)), **call.kwargs}


def parts_of(node: Any) -> dict[str, Any] | None:
    """The children of a pytree node or an NNX object, by what follows its name. A leaf has none."""
    if is_array(node):
        return None
    if (nnx := sys.modules.get("flax.nnx")) and isinstance(node, nnx.Variable):
        return {"": node.get_raw_value() if hasattr(node, "get_raw_value") else node.raw_value}
    if is_nnx_object(node):
        return {
            f"[{key}]" if str(key).isdigit() else f".{key}": value
            for key, value in sorted(vars(node).items(), key=lambda item: str(item[0]))
            if not str(key).startswith(("_pytree_", "_object_"))
        }
    if jax.tree_util.all_leaves([node]):
        return None
    children, _ = jax.tree.flatten_with_path(node, is_leaf=lambda child: child is not node)
    names = [jax.tree_util.keystr(path) for path, _ in children]
    if dataclasses.is_dataclass(node):
        # A class that is registered without keys gives only the positions of its children.
        fields = {id(getattr(node, f.name, None)): f".{f.name}" for f in dataclasses.fields(node)}
        found = [fields.get(id(child), "") for _, child in children]
        if any("<flat" in name for name in names) and len(set(found) - {""}) == len(names):
            names = found
    return {name: child for name, (_, child) in zip(names, children, strict=True)}


def named_leaves(name: str, value: Any, within: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    parts = parts_of(value)
    if parts is None:
        yield name, value
    elif id(value) not in within:  # NNX objects can refer to each other in a cycle
        for suffix, part in parts.items():
            yield from named_leaves(name + suffix, part, (*within, id(value)))


def names_by_id(call: Call) -> dict[int, list[str]]:
    """The names of each array in the arguments, and of the weights of a callable module."""
    module = getattr(call.function, "__wrapped__", None)
    arguments = {"self": getattr(module, "__self__", module), **named_arguments(call)}
    names: dict[int, list[str]] = {}
    for argument in arguments.items():
        for name, leaf in named_leaves(*argument):
            names.setdefault(id(leaf), []).append(name)
    return names
