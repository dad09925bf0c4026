"""Captures the code of each kernel of a program for the CPU or an NVIDIA GPU."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ...compilation import Compilation
from ...compilation.kernels import GeneratedCode, Kernel
from ...compilation.stages import OPTIMIZED
from ...errors import HloError
from ...render.tables import Table, Tabular
from ...support.progress import Progress
from ..recompile import compiler_of
from .cpu import cpu_code, offered_sets, sets_used
from .gpu import gpu_code


class MachineCode(Tabular):
    """The kernels of a program. ``Program.machine_code`` returns one."""

    def __init__(self, code: GeneratedCode) -> None:
        self._summary = code.summary
        self.kernels = code.kernels
        self.used = sets_used(code.kernels)
        """Which of SSE, AVX, AVX2, FMA, AVX-512 and NEON the generated code uses."""
        self.offered = offered_sets()
        """Which of those instruction sets this CPU supports."""

    def __iter__(self) -> Iterator[Kernel]:
        return iter(self.kernels)

    def _table(self) -> Table:
        rows = [
            [str(k.assembly.count("\n") + 1) if k.assembly else "", k.name, k.operation, k.summary]
            for k in sorted(self.kernels, key=lambda k: (not k.is_library_call, not k.assembly))
        ]
        return Table(self._summary, [], ["size", "kernel", "does", "code"], rows, 1, ".kernels")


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
