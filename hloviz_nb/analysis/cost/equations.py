"""Counts the arithmetic of a jaxpr's equation, where it is more than one FLOP for each element."""

from __future__ import annotations

import math

from ...ir.jaxpr import Equation
from .flops import dims, dot_flops, size


def equation_flops(i: Equation) -> int:
    """An equation's FLOPs. Raises ``LookupError`` or ``ValueError`` if they are unknown."""
    first = i.operands[0].shape
    match i.opcode:
        case "dot":
            (contracted, _), _ = i.params["dimension_numbers"]
            return dot_flops(i, list(contracted))
        case "convolution":
            # Unlike XLA's count, this includes the products with padding.
            kernel, (_, (features, *_), _) = i.operands[1].shape, i.params["dimension_numbers"]
            products = size(i.shape) * size(kernel) // max(dims(kernel)[features], 1)
            return 2 * products // math.prod(i.params["lhs_dilation"])
        case "reduce":
            return max(size(first) - size(i.shape), 0)
        case "scan" | "all-reduce":
            return size(first)
        case "reduce-window":
            return int(math.prod(i.params["window_dimensions"]) - 1) * size(i.shape)
        case "select-and-scatter":
            return int(math.prod(i.params["window_dimensions"])) * size(first)
        case "scatter":
            return size(i.operands[-1].shape)
        case "sort":
            return size(first) * max(size(first) - 1, 0).bit_length()
        case "fft":
            return (
                8
                * size(first)
                * math.prod(int(n).bit_length() - 1 for n in i.params["fft_lengths"])
            )
        case "cholesky":
            return dims(first)[-1] * size(first) // 3
        case "triangular-solve":
            return dims(first)[-1] * size(i.shape)
    if i.primitive == "lu":
        return 2 * min(dims(first)[-2:]) * size(first) // 3
    raise LookupError(i.primitive)
