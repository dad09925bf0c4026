"""Lists and counts the kernels that a module launches."""

from __future__ import annotations

from collections.abc import Callable

from ...ir.module import Instruction, Module
from .bodies import bodies_of
from .kinds import kind_of

_LAUNCHES_NOTHING = ("input", "plumbing", "control")


def kernels_in(
    module: Module, is_one_kernel: Callable[[Instruction], bool] = lambda _: False
) -> list[Instruction]:
    """The fusions and unfused instructions that do work, each once however often a loop runs it.

    ``is_one_kernel`` says which loops and calls are compiled as a single kernel.
    """
    found = []
    pending = [module.entry]
    seen = {module.entry}
    for computation in pending:
        for i in computation.instructions:
            kind = None if i.opcode == "fusion" else kind_of(i)
            if i.opcode.endswith(("-done", "-update")):
                continue
            if kind not in _LAUNCHES_NOTHING or is_one_kernel(i):
                found.append(i)
            elif kind == "control":
                bodies = dict.fromkeys(b.computation for b in bodies_of(i))
                pending += [body for body in bodies if body not in seen]
                seen.update(bodies)
    return found


def count_kernels(module: Module) -> int:
    return len(kernels_in(module))
