"""Converts protos and StableHLO with jaxlib. A bad file can abort it, so these run in a child.

Each function imports jaxlib itself, so that the parent can name it without importing that.
"""

from __future__ import annotations

from ...ir.constant_digests import constant_digests
from ...ir.proto_ids import with_local_ids


def protos_to_hlo(modules: list[bytes]) -> list[str]:
    from ..private.bindings import hlo, numbers_instructions_locally

    if numbers_instructions_locally():
        modules = list(map(with_local_ids, modules))
    return [str(hlo.HloModule.from_serialized_hlo_module_proto(m).to_string()) for m in modules]


def bytecode_to_stablehlo(data: bytes) -> str:
    from jax.interpreters import mlir
    from jaxlib.mlir import ir
    from jaxlib.mlir.dialects import stablehlo

    with mlir.make_ir_context() as context:
        # A portable artifact, such as jax.export makes, names StableHLO as its producer.
        if b"StableHLO_v" in data[:32]:
            module = stablehlo.deserialize_portable_artifact(context, data)
        else:
            module = ir.Module.parse(data)
        return str(module.operation.get_asm())


def stablehlo_to_hlo(data: bytes) -> str:
    from ..private import bindings

    return str(bindings.stablehlo_to_hlo(data).to_string())


def digest_stablehlo_constants(data: bytes) -> dict[str, str]:
    """A digest of each constant, by its name in the text from ``stablehlo_to_hlo``."""
    from ..private import bindings

    return constant_digests(bindings.stablehlo_to_hlo(data).as_serialized_hlo_module_proto())


def digest_hlo_constants(text: str) -> dict[str, str]:
    from ..private.bindings import hlo

    return constant_digests(hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto())
