"""How long a program took to make."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

PASS_TIMES_FILE = "pass_seconds.json"
"""A compiler that can time its passes adds this to its dump."""


@dataclass(frozen=True)
class CompileTime:
    """The seconds that a compile took, by phase. A phase that JAX had cached counts as none."""

    tracing: float = 0
    lowering: float = 0
    compiling: float = 0
    by_pass: Mapping[str, float] = field(default_factory=dict)
    """From the compile that captured the passes, if there was one."""

    @property
    def total(self) -> float:
        return self.tracing + self.lowering + self.compiling
