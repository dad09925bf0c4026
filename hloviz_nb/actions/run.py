"""Compiles and runs a program from its lowered code, always in a child process."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..analysis.sharding.meshes import count_partitions, count_replicas
from ..compilation import Compilation
from ..compilation.backend import Job, Language
from ..compilation.stages import LOWERED, STABLEHLO, HloText, PlainText
from ..errors import HloError
from ..ir.constant_digests import is_elided
from ..ir.module import Instruction
from ..ir.shape import Shape
from ..ir.sharding import MOST_DEVICES
from ..support.progress import Progress


def compile_locally(compilation: Compilation) -> Compilation:
    """Compiles a program that was read, for this machine's default backend."""
    from ..xla.child.compiler import ChildCompiler

    job = _job_of(compilation)
    with Progress() as progress:
        progress.phase(f"Compiling {compilation.name}")
        return ChildCompiler(job, compilation).compile({})


def run(
    compilation: Compilation, inputs: Sequence[Any] | None, repeat: int = 0
) -> tuple[list[Any], float]:
    """Returns the results of one run, and the median seconds of ``repeat`` more runs.

    If ``inputs`` is ``None``, the program gets random ones.
    """
    from ..xla.child.arrays import input_arrays, random_arrays
    from ..xla.child.execute import execute

    job = _job_of(compilation)
    check_is_for_one_device(job)
    shapes = input_shapes(compilation)
    if unknown := next((shape for shape in shapes if shape.size is None), None):
        raise HloError(f"The input {unknown} has a symbolic size. Lower it with fixed shapes.")
    if "jax.global_constant" in compilation.stages.get(STABLEHLO, PlainText("")).text:
        raise HloError("This was exported for several platforms. Export it for one.")
    arrays = random_arrays(shapes) if inputs is None else input_arrays(inputs, shapes)
    with Progress() as progress:
        progress.phase(f"Compiling and running {compilation.name}")
        return execute(job, arrays, repeat)


def parameters_of(compilation: Compilation) -> list[Instruction]:
    return _lowered(compilation).module.entry.parameters


def input_shapes(compilation: Compilation) -> list[Shape]:
    return [shape for p in parameters_of(compilation) for _, shape in p.shape.arrays()]


def check_is_for_one_device(job: Job) -> None:
    if job.device_count > 1:
        raise HloError(
            f"This program is for {job.device_count} devices, and only one for a single device "
            "can be run this way. Lower the function without shardings."
        )


def _lowered(compilation: Compilation) -> HloText:
    hlo = compilation.stages.get(LOWERED)
    if not isinstance(hlo, HloText):
        cause = (
            " ".join(compilation.notes) or "It is optimized already, perhaps for other hardware."
        )
        raise HloError(
            f"{compilation.name} cannot be compiled. {cause} Give StableHLO, or HLO from before "
            "optimization, such as that of jax.jit(f).lower(*args).as_text()."
        )
    return hlo


def _job_of(compilation: Compilation) -> Job:
    hlo = _lowered(compilation)
    module = hlo.module
    if module.warnings:
        raise HloError(f"{module.warnings[0]} Only a whole module can be compiled.")
    language: Language
    if hlo.read_proto:
        code, language = hlo.read_proto(), "proto"
    elif stablehlo := compilation.stages.get(STABLEHLO):
        code, language = stablehlo.text.encode(), "stablehlo"
        if b"__elided__" in code:
            raise _elided_error("a large constant", "lowered.as_text()")
    else:
        code, language = hlo.text.encode(), "hlo"
        if constant := next(filter(is_elided, module.all_instructions()), None):
            raise _elided_error(constant.name, "--xla_dump_large_constants, or StableHLO")
    replicas, partitions = count_replicas(compilation), count_partitions(compilation)
    if replicas * partitions > MOST_DEVICES:
        raise HloError(
            f"{hlo.input_name} is for {replicas * partitions:,} devices, and at most "
            f"{MOST_DEVICES:,} can be made up here. View it without compiling it."
        )
    uses_shardy = "sdy." in hlo.text
    return Job(code, None, replicas, partitions, uses_shardy, language=language)


def _elided_error(what: str, remedy: str) -> HloError:
    return HloError(
        f"The text leaves out the value of {what}, which XLA would make up. "
        f"Write it again with {remedy}."
    )
