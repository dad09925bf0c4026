"""Says how long a program takes to compile: as measured, or else estimated from its size."""

from __future__ import annotations

from typing import NamedTuple

from ...compilation import Compilation
from ...compilation.compile_time import CompileTime
from ...ir.module import Module

SECONDS_FOR_AN_INSTRUCTION = 5e-4
SLOW_COMPILE_SECONDS = 2
_SECONDS_FOR_A_PARAMETER = 5e-4
_CACHED_SHARE = 0.05
"""A compile that took less than this share of its estimate came from one of JAX's caches."""


class CompileCost(NamedTuple):
    """How long a program takes to compile: as measured if that is known, or else as expected."""

    seconds: float
    measured: CompileTime | None
    expected: float
    """The seconds that a program of this size usually takes."""


def compile_cost(compilation: Compilation, module: Module) -> CompileCost:
    size = sum(len(computation.instructions) for computation in module.computations)
    expected = size * SECONDS_FOR_AN_INSTRUCTION
    expected += len(module.entry.parameters) * _SECONDS_FOR_A_PARAMETER
    logged = (
        CompileTime(c.trace_seconds, c.lower_seconds, c.compile_seconds)
        for c in compilation.compiles
        if c.count == 1
    )
    measured = max([compilation.compile_time, *logged], key=lambda time: time.compiling)
    if measured.compiling < _CACHED_SHARE * expected:
        return CompileCost(expected, None, expected)
    return CompileCost(measured.total, measured, expected)
