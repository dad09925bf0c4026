"""Times a compiled program."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..analysis.cost.model import Costs
from ..compilation import Compilation
from ..compilation.stages import OPTIMIZED
from ..errors import HloError
from ..ir.module import Computation, Module
from ..support.progress import Progress


def with_timings(
    compilation: Compilation, args: tuple[Any, ...], kwargs: Mapping[str, Any]
) -> Compilation:
    if compilation.timings and compilation.timings.is_from_file:
        if args or kwargs:
            raise HloError(
                f"{compilation.name} was read from a profile, so it cannot run. "
                "Call profile() with no arguments, for the recorded times."
            )
        return compilation
    if compilation.compiler and OPTIMIZED not in compilation.stages:
        raise HloError(
            f"{compilation.name} was not compiled, so it cannot be timed. Leave out the stage, or "
            "get the program from compile_hlo(f, *args)."
        )
    if compilation.runner is None:
        raise HloError(
            f"{compilation.name} was not compiled in this process, so it cannot be timed. "
            "Get the program from compile_hlo(f, *args), with no target, or load a profile."
        )
    from ..xla.profiling import measure

    hlo = compilation.hlo(OPTIMIZED)
    launches = _count_launches(hlo.module)
    with Progress() as progress:
        progress.phase(f"Profiling {compilation.name}")
        timings = measure(compilation.runner, args, kwargs, hlo, launches)
    if launches != 0 and not timings.seconds:
        raise HloError(
            f"The profiler recorded no instruction of {compilation.name} on {compilation.backend}. "
            "Use jax.profiler.trace and XProf for this device."
        )
    baseline = compilation.baseline
    # A baseline from the same compiler is this call under the default options, so it can be timed
    # with the same arguments.
    if baseline and compilation.compiler and baseline.compilation.compiler is compilation.compiler:
        baseline = baseline._replace(compilation=with_timings(baseline.compilation, args, kwargs))
    return replace(compilation, timings=timings, baseline=baseline)


def _count_launches(module: Module) -> float | None:
    """How many kernels one run starts; ``None`` if a trip count is unknown."""
    costs = Costs(module)
    counts: dict[Computation, float] = {}
    for computation in (c for c in reversed(costs.runs) if c not in costs.fused):
        counts[computation] = 0
        for i in filter(costs.inclusive.__contains__, computation.instructions):
            is_one_kernel = "xla_cpu_small_call" in i.attributes.get("frontend_attributes", "")
            bodies = () if is_one_kernel else costs.body_counts.get(i, ())
            counts[computation] += 1 + sum(counts.get(body, 0) * n for body, n in bodies)
    is_known = not costs.in_unknown_loops
    return counts[module.entry] if is_known else None
