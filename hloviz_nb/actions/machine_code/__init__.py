"""Captures the code of each kernel of a program for the CPU or an NVIDIA GPU."""

from __future__ import annotations

from dataclasses import replace

from ...compilation import Compilation
from ...compilation.stages import OPTIMIZED
from ...errors import HloError
from ...support.progress import Progress
from ..recompile import compiler_of
from .cpu import cpu_code
from .gpu import gpu_code


def with_machine_code(compilation: Compilation) -> Compilation:
    if compilation.machine_code:
        return compilation
    compiler = compiler_of(compilation, "has no machine code")
    module = compilation.hlo(OPTIMIZED).module
    platform = compilation.backend.platform if compilation.backend else "cpu"
    if (read_code := {"cpu": cpu_code, "gpu": gpu_code}.get(platform)) is None:
        raise HloError(
            f"Only a CPU's and a GPU's code can be shown, and {compilation.name} is for "
            f"{compilation.backend}. Compile it with no target, or for a GPU."
        )
    with Progress() as progress:
        progress.phase(f"Capturing the machine code of {compilation.name}")
        return replace(compilation, machine_code=read_code(compiler, compilation.options, module))
