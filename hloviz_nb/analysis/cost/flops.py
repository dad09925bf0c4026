"""Counts the arithmetic of one instruction, as XLA's cost analysis does.

The module has not been verified, so these functions raise ``LookupError`` or ``ValueError`` for an
instruction that is malformed, or whose text leaves out something that they need.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

from ...ir.module import Instruction
from ...ir.shape import Shape
from ...ir.syntax import integers_in

ONE_FLOP_EACH = frozenset(
    [
        "abs",
        "add",
        "and",
        "bitcast-convert",
        "ceil",
        "clamp",
        "compare",
        "complex",
        "convert",
        "count-leading-zeros",
        "divide",
        "floor",
        "imag",
        "is-finite",
        "maximum",
        "minimum",
        "mulhi",
        "multiply",
        "negate",
        "not",
        "or",
        "popcnt",
        "real",
        "reduce-precision",
        "remainder",
        "round-nearest-afz",
        "round-nearest-even",
        "select",
        "shift-left",
        "shift-right-arithmetic",
        "shift-right-logical",
        "sign",
        "stochastic-convert",
        "subtract",
        "xor",
    ]
)
TRANSCENDENTAL = frozenset(
    [
        "acos",
        "acosh",
        "asin",
        "asinh",
        "atan",
        "atan2",
        "atanh",
        "cbrt",
        "cosh",
        "cosine",
        "erf",
        "exp2",
        "exponential",
        "exponential-minus-one",
        "log",
        "log2",
        "log-plus-one",
        "logistic",
        "power",
        "rng",
        "rng-bit-generator",
        "rsqrt",
        "sine",
        "sinh",
        "sqrt",
        "tan",
        "tanh",
    ]
)
REDUCING_COLLECTIVES = frozenset(["all-reduce", "reduce-scatter", "collective-reduce"])
_WINDOW_FIELD = re.compile(r"(\w+)=([-\d_x]+)")
_DIMENSION_LABELS = re.compile(r"(\w+)_(\w+)->(\w+)")


def size(shape: Shape) -> int:
    """The number of elements in an array, or in a tuple's first array."""
    count = (shape.elements[0] if shape.is_tuple else shape).size
    if count is None:
        raise ValueError(shape)
    return count


def dims(shape: Shape) -> list[int]:
    size(shape)
    return [dim or 0 for dim in (shape.elements[0] if shape.is_tuple else shape).dims]


def flops_of(i: Instruction) -> int | None:
    """The FLOPs of an operation that has its own formula, or ``None`` for any other."""
    match i.opcode:
        case "dot" | "scaled-dot":
            return dot_flops(i, integers_in(i.attributes["lhs_contracting_dims"]))
        case "ragged-dot":
            contracted = integers_in(i.attributes["lhs_contracting_dims"])
            # If the groups divide the contracted axis, the result has a matrix for each group.
            is_grouped = integers_in(i.attributes["lhs_ragged_dims"])[0] in contracted
            return dot_flops(i, contracted) // (dims(i.shape)[0] if is_grouped else 1)
        case "convolution":
            return convolution_flops(i, i.operands[0].shape, i.operands[1].shape, i.shape)
        case "fma":
            return 2 * size(i.shape)
        case "sort":
            return sort_flops(i)
        case "topk":
            return size(i.operands[0].shape)
        case "fft":
            logs = (n.bit_length() - 1 for n in integers_in(i.attributes["fft_length"]))
            return 8 * math.prod(logs) * size(i.operands[0].shape)
        case "cholesky":
            return dims(i.shape)[-1] * size(i.shape) // 3
        case "triangular-solve":
            return dims(i.operands[0].shape)[-1] * size(i.shape)
        case opcode if opcode.removesuffix("-start") in REDUCING_COLLECTIVES:
            return sum(size(operand.shape) for operand in i.operands)
    return None


def applications(i: Instruction) -> Iterator[int]:
    """How often ``i`` applies each computation that it calls on elements, such as a reducer."""
    match i.opcode:
        case "reduce":
            yield max(0, size(i.operands[0].shape) - size(i.shape))
        case "reduce-window":
            yield (math.prod(_window(i).get("size", [])) - 1) * size(i.shape)
        case "select-and-scatter":
            source = size(i.operands[1].shape)
            yield (math.prod(_window(i).get("size", [])) - 1) * source
            yield source
        case "scatter":
            yield size(i.operands[-1].shape)
        case "map":
            yield size(i.shape)


def sort_flops(i: Instruction) -> int:
    count = size(i.operands[0].shape)
    return count * max(count - 1, 0).bit_length()


def dot_flops(i: Instruction, contracted: list[int]) -> int:
    left = dims(i.operands[0].shape)
    return 2 * size(i.shape) * math.prod(left[n] for n in contracted)


def convolution_flops(i: Instruction, image: Shape, kernel: Shape, result: Shape) -> int:
    """Products with padding, or with the holes that dilation makes, do not count."""
    [labels] = _DIMENSION_LABELS.findall(i.attributes["dim_labels"])
    image_dims, kernel_dims, result_dims = (
        dict(zip(letters, dims(shape), strict=True))
        for letters, shape in zip(labels, (image, kernel, result), strict=True)
    )
    window = _window(i)
    count = 2 * kernel_dims["i"] * result_dims["f"] * result_dims["b"]
    for n in range(len(image_dims) - 2):
        stride, spread, dilation = (
            window[key][n] if key in window else 1 for key in ("stride", "lhs_dilate", "rhs_dilate")
        )
        padding = window["pad"][2 * n] if "pad" in window else 0
        taps = range(-padding, kernel_dims[str(n)] * dilation - padding, dilation)
        count *= _count_products(
            taps, range(0, result_dims[str(n)] * stride, stride), image_dims[str(n)], spread
        )
    return count


def _count_products(taps: range, positions: range, length: int, spread: int) -> int:
    """Counts the products in one dimension of a convolution that read a real input element.

    These are the sums of a tap and a position that fall on one of ``length`` elements, which lie
    ``spread`` apart.
    """
    few, many = sorted((taps, positions), key=len)
    if max(len(few), spread) > 2**20 or spread < 1:
        raise ValueError(few)
    divisor = math.gcd(many.step, spread)
    period = spread // divisor
    inverse = pow(many.step // divisor, -1, period)
    count = 0
    for first in (offset + many.start for offset in few):
        if first % divisor == 0:
            # Count each k in [low, high] for which first + k * step is a multiple of the spread.
            low = max(0, -(first // many.step))
            high = min(len(many) - 1, ((length - 1) * spread - first) // many.step)
            phase = -first // divisor * inverse
            count += len(range(low + (phase - low) % period, high + 1, period))
    return count


def _window(i: Instruction) -> dict[str, list[int]]:
    fields = _WINDOW_FIELD.findall(i.attributes.get("window", ""))
    if not fields and i.opcode != "convolution" and i.operands[0].shape.extents:
        raise LookupError("window")
    return {key: integers_in(value) for key, value in fields}
