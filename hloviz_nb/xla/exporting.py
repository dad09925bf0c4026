"""Exports a call as portable StableHLO, for a compiler other than JAX's own."""

from __future__ import annotations

from typing import NamedTuple

import jax
from jax import export

from ..errors import HloError
from .tracing.calls import Call


class Array(NamedTuple):
    """The name and the type of one argument or result."""

    name: str
    dtype: str
    dims: tuple[int, ...]


class ExportedCall(NamedTuple):
    """A call as serialized StableHLO, with the arrays that go in and come out."""

    code: bytes
    calling_convention: int
    arguments: list[Array]
    """Only the arguments that the code reads."""
    results: list[Array]


def export_call(call: Call) -> ExportedCall:
    __tracebackhide__ = True
    if type(call.function).__name__ != "PjitFunction":
        raise HloError(f"{call.name} has a library's own jit. Export a plain function of arrays.")
    names = call.function.trace(*call.args, **call.kwargs).jaxpr.jaxpr.debug_info.arg_names or ()
    try:
        exported = export.export(call.function, platforms=["cpu"])(*call.args, **call.kwargs)
    except (ValueError, NotImplementedError) as error:
        raise HloError(f"JAX cannot export {call.name}: {error}") from None
    if exported.nr_devices > 1:
        raise HloError(f"{call.name} is sharded, and tfcompile is for one device. Unshard it.")

    def array(name: str, aval: jax.core.ShapedArray) -> Array:
        if jax.numpy.issubdtype(aval.dtype, jax.dtypes.prng_key):
            aval = jax.eval_shape(jax.random.key_data, aval)
        return Array(name, aval.dtype.name, tuple(aval.shape))

    return ExportedCall(
        exported.mlir_module_serialized,
        exported.calling_convention_version,
        [
            array("".join(names[n : n + 1]), exported.in_avals[n])
            for n in exported.module_kept_var_idx
        ],
        [array("", aval) for aval in exported.out_avals],
    )
