"""The number of kernels, for the header."""

from __future__ import annotations

from ...analysis.instructions.kernels import count_kernels
from ..context import StageContext


def encode_stage(context: StageContext) -> int | None:
    return count_kernels(context.analysis.module) if context.stage.has_kernels else None
