"""Finds matmuls of wide integers, for which there is no fast kernel."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ...analysis.cost.estimate import is_integer_matmul
from ...analysis.program_analysis import StageAnalysis
from ...compilation.stages import OPTIMIZED
from ...ir.metadata import Source
from ...ir.module import Instruction
from ..finding import Finding
from ..patterns import describe_shape, line_of

STAGES = (OPTIMIZED,)
REMEDY = "multiply in floating point"
IS_A_SYMPTOM = True

_SHARE_SAVED = 0.7


def check(analysis: StageAnalysis) -> Iterator[Finding]:
    by_line: dict[Source | None, dict[Instruction, float]] = defaultdict(dict)
    for kernel, seconds in analysis.time_shares.by_kernel.items():
        if is_integer_matmul(kernel) and analysis.estimate.bounds[kernel] == "arithmetic":
            by_line[line_of(analysis, kernel)][kernel] = seconds
    for source, kernels in by_line.items():
        yield Finding(
            "warning",
            f"The matmul that gives {describe_shape(next(iter(kernels)).shape)} works on integers, "
            "and the fast kernels are for floats. Cast its operands to `float32`, and the result "
            'back. With `precision="highest"`, that is exact while every sum stays below 2²⁴.',
            list(kernels),
            source,
            saves={"seconds": _SHARE_SAVED * sum(kernels.values())},
        )
