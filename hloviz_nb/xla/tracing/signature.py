"""Describes a call's arguments as a ``Signature``."""

from __future__ import annotations

import re
import reprlib
from typing import Any

import jax

from ...compilation.call import Argument, Signature
from ...ir.sharding import Mesh
from ...support.privacy import can_be_shown
from ...support.units import counted
from .arguments import is_array, named_arguments
from .calls import Call
from .jitting import Fixed

_DTYPE_WORDS = {
    "bfloat": "bf",
    "float": "f",
    "uint": "u",
    "int": "s",
    "complex": "c",
    "bool": "pred",
}
_DTYPE_WORD = re.compile("^(" + "|".join(_DTYPE_WORDS) + ")")


def signature_of(call: Call) -> Signature:
    arguments = (
        _argument(name if name.isidentifier() else "", value)
        for name, value in named_arguments(call).items()
    )
    return Signature(tuple(arguments), _mesh_of(call))


def _argument(name: str, value: Any) -> Argument:
    if isinstance(value, Fixed):
        value = value.value
    if is_array(value):
        return Argument(name, type=type_of(value))
    is_container = isinstance(value, list | tuple | dict)
    if is_container and (count := sum(map(is_array, jax.tree.leaves(value)))):
        return Argument(name, type=counted(count, "array"))
    if is_container and (count := sum(map(callable, jax.tree.leaves(value)))):
        return Argument(name, type=counted(count, "function"))
    if can_be_shown(value):
        return Argument(name, value=reprlib.repr(value))
    if hasattr(value, "__name__"):
        return Argument(name, value=str(value.__name__))
    return Argument(name, type=type(value).__name__)


def type_of(array: Any) -> str:
    """An array's type as HLO writes it: ``f32[8,4]``."""
    dtype = jax.dtypes.canonicalize_dtype(array.dtype, allow_extended_dtype=True)
    return f"{dtype_name(dtype)}[{','.join(map(str, array.shape))}]"


def dtype_name(dtype: Any) -> str:
    return _DTYPE_WORD.sub(lambda word: _DTYPE_WORDS[word[1]], str(dtype))


def _mesh_of(call: Call) -> Mesh:
    """The mesh that the arguments are sharded over, or ``()`` unless there is exactly one."""
    leaves = jax.tree.leaves((call.args, call.kwargs))
    shardings = (
        leaf.sharding
        for leaf in leaves
        if isinstance(leaf, jax.Array | jax.ShapeDtypeStruct)
        and not isinstance(leaf, jax.core.Tracer)
    )
    meshes = {tuple(s.mesh.shape.items()) for s in shardings if isinstance(s, jax.NamedSharding)}
    return meshes.pop() if len(meshes) == 1 else ()
