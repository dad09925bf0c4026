"""jaxlib's private bindings to XLA. They import in a fifth of the time that JAX takes."""

from __future__ import annotations

import importlib
from typing import Any

from ...ir.wire import integers, messages

_jax = importlib.import_module("jaxlib._jax")
try:
    hlo: Any = importlib.import_module("jaxlib._hlo")
except ImportError:
    hlo = _jax  # before 0.10


def stablehlo_to_hlo(text: bytes) -> Any:
    convert = _jax.mlir.mlir_module_to_xla_computation
    return convert(text, use_tuple_args=False, return_tuple=False).as_hlo_module()


def proto_to_stablehlo(proto: bytes) -> bytes:
    code: bytes = _jax.mlir.hlo_to_stablehlo(proto)
    return code


def numbers_instructions_locally() -> bool:
    """Whether this XLA keeps an instruction's computation in the upper half of its id."""
    text = "HloModule m\nc { x = f32[] constant(0) }\nENTRY e { y = f32[] call(), to_apply=c }"
    proto = hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto()
    return any(integers(computation).get(6, 0) >= 2**32 for computation in messages(proto, 3))
