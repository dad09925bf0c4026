"""Times a program under each instruction set that the CPU has."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from ...compilation import Compilation
from ...errors import HloError
from ...support.progress import Progress
from ..run import check_is_for_one_device, input_shapes
from .cpu import check_is_for_cpu, offered_sets

# The value of --xla_cpu_max_isa for each instruction set. XLA's AVX2 includes FMA.
_LEVELS = {"SSE": "SSE4_2", "AVX": "AVX", "AVX2": "AVX2", "AVX-512": "AVX512", "NEON": "NEON"}
_MIN_RUNS, _MIN_SECONDS = 5, 0.3


def compare_isa(
    compilation: Compilation, args: tuple[Any, ...], kwargs: Mapping[str, Any]
) -> list[dict[str, Any]]:
    """Returns the rows of an ``IsaComparison``, one for each instruction set."""
    check_is_for_cpu(compilation)
    if compilation.runner is None or compilation.compiler is None:
        raise HloError(
            f"{compilation.name} was not compiled here. Get it from compile_hlo(f, *args)."
        )
    from ...xla.child.arrays import input_arrays, results_agree
    from ...xla.child.execute import execute

    job = compilation.compiler.job(compilation.options)
    check_is_for_one_device(job)
    arrays = input_arrays(
        compilation.runner.flat_arguments(args, kwargs), input_shapes(compilation)
    )
    levels = [level for level in _LEVELS if level in offered_sets()]
    runs = {}
    with Progress() as progress:
        for level in levels:
            progress.phase(f"Timing {compilation.name} under {level}")
            # XLA reads the flag once for each process.
            flags = f"{os.environ.get('XLA_FLAGS', '')} --xla_cpu_max_isa={_LEVELS[level]}"
            runs[level] = execute(
                job,
                arrays,
                _MIN_RUNS,
                _MIN_SECONDS,
                action=f"run this under {level}",
                environment={"XLA_FLAGS": flags},
            )
    expected, base = runs[levels[0]]
    return [
        {
            "isa": isa,
            "seconds": time,
            "speedup": base / time,
            "agrees": results_agree(expected, results),
        }
        for isa, (results, time) in runs.items()
    ]
