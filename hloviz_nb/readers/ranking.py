"""Orders the modules of a dump or a log, so that the user's own program comes first."""

from __future__ import annotations

from collections.abc import Iterable

from ..compilation import Compilation
from ..compilation.stages import HloText


def main_program_first(programs: Iterable[Compilation]) -> list[Compilation]:
    """Sorts the programs so that the one that is most likely the user's own comes first.

    Size alone does not tell: JAX also compiles each operation that runs outside ``jit``, and some
    of those are large.
    """
    return sorted(programs, key=_rank, reverse=True)


def _rank(program: Compilation) -> tuple[bool, bool, int]:
    content = next((c for c in program.stages.values() if isinstance(c, HloText)), None)
    size = max(len(stage.text) for stage in program.stages.values())
    if content is None:
        return False, False, size
    module = content.module
    function = module.name.removeprefix("jit_").strip("_")
    is_private = module.name.startswith("jit__") and function != "lambda"
    frames = {frame for m in {i.metadata for i in module.all_instructions()} for frame in m.frames}
    # JAX's own frames are not recorded, so none of them is named after a module of JAX's.
    names = {(frame.function or "").rpartition(".")[2].strip("<>_") for frame in frames}
    has_several_lines = len({i.source for i in module.all_instructions()} - {None}) > 1
    return function in names or (has_several_lines and not is_private), not is_private, size
