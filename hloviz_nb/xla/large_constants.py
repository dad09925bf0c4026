"""Converts a program to HLO without the data of its large constants, which text leaves out anyway.

jaxlib would copy that data four times over, and a function may close over gigabytes.
"""

from __future__ import annotations

import math
import re
from typing import Any

from jaxlib.mlir import ir

from .private.executables import with_module

MOST_ELEMENTS_COPIED = 2**22
"""A program whose constants have more elements in all is never copied for a view."""

_FEWEST_ELEMENTS_LEFT_OUT = 2**10
_ELIDED = re.compile(r"dense_resource<__elided__> : tensor<((?:\d+x)+)")
_TARGET = "hloviz.constant"
_STAND_IN = re.compile(rf'(%\S+) = (\S+) custom-call\(\), custom_call_target="{_TARGET}".*')


def has_large_constants(stablehlo: str) -> bool:
    shapes = (dims.split("x")[:-1] for dims in _ELIDED.findall(stablehlo))
    return sum(math.prod(map(int, dims)) for dims in shapes) > MOST_ELEMENTS_COPIED


def hlo_text_without_data(lowered: Any) -> str:
    """The text that XLA prints for the lowered HLO.

    Each large constant goes through the conversion as a custom call, and is then renamed.
    """
    module = lowered.compiler_ir("stablehlo")
    constants = []

    def visit(operation: Any) -> Any:
        if operation.name == "stablehlo.constant":
            value = operation.attributes["value"]
            size = math.prod(operation.result.type.shape)
            if size >= _FEWEST_ELEMENTS_LEFT_OUT and not getattr(value, "is_splat", True):
                constants.append(operation)
        return ir.WalkResult.ADVANCE

    with module.context, ir.Location.name("constant"):  # XLA names an instruction by its location
        light = module.operation.clone()  # it shares the data
        light.operation.walk(visit)
        for constant in constants:
            stand_in = ir.Operation.create(
                "stablehlo.custom_call",
                results=[constant.result.type],
                attributes={"call_target_name": ir.StringAttr.get(_TARGET)},
                ip=ir.InsertionPoint(constant),
            )
            constant.result.replace_all_uses_with(stand_in.result)
            constant.erase()
    text = with_module(lowered, light).compiler_ir("hlo").as_hlo_module().to_string()
    names = {name for name, _ in _STAND_IN.findall(text)}
    text = _STAND_IN.sub(r"\1 = \2 constant({...})", text)
    # JAX 0.6 names an instruction by its opcode.
    return re.sub(
        r"%custom-call(\.\d+)", lambda m: f"%constant{m[1]}" if m[0] in names else m[0], text
    )
