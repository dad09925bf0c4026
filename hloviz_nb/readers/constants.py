"""Digests the values of a program's large constants, from whichever of its forms holds them."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Sequence

from ..compilation import Compilation
from ..compilation.stages import LOWERED, STABLEHLO, Stage
from ..ir.constant_digests import constant_digests, is_elided
from ..ir.module import Instruction
from ..support.child_process import ChildError
from ..xla.child.converter import digest_hlo_constants, digest_stablehlo_constants
from .jaxlib import with_jaxlib
from .mlir import parsable

# XLA prints this for a float, and then reads it as the integer 0.
_MINUS_ZERO = re.compile(r"-0(?=[\s,)}])")


def digests_of(
    program: Compilation, stage: Stage, constants: Sequence[Instruction]
) -> dict[Instruction, str]:
    """A digest of each constant's value, if the input holds that value and jaxlib can read it."""
    hlo = program.hlo(stage)
    names, found = {i: i.name for i in constants}, {}
    with contextlib.suppress(ChildError, ValueError):  # a damaged proto raises the latter
        if read_proto := hlo.read_proto or (
            any(map(is_elided, constants)) and hlo.read_dumped_proto
        ):
            found = constant_digests(read_proto())
        elif stage is LOWERED and (stablehlo := program.stages.get(STABLEHLO)):
            found = with_jaxlib(digest_stablehlo_constants, parsable(stablehlo.text))
        elif names := {i: f"c{n}" for n, i in enumerate(constants) if not is_elided(i)}:
            # They get a module of their own, since jaxlib rejects much of the text that we read.
            lines = (f"{name} = {i.shape} constant({i.literal})" for i, name in names.items())
            text = "\n".join(["HloModule m", "ENTRY e {", *lines, "}"])
            found = with_jaxlib(digest_hlo_constants, _MINUS_ZERO.sub("-0.0", text))
    return {i: found[name] for i, name in names.items() if name in found}
