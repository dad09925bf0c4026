"""A run: a cell or a block of code that was watched, with all that is known of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ..compilation import Compilation
from ..compilation.compiles import Compile
from ..findings.finding import Finding
from ..findings.rules.recompile import recompiles
from ..findings.run import sort_key


@dataclass(frozen=True, eq=False)
class Run:
    """What one view shows. For a file or a single call, that is programs alone."""

    programs: Sequence[Compilation] = ()
    """There may be none, as in a cell with no jitted call."""
    compiles: Sequence[Compile] = ()
    """In the order in which they happened."""
    notes: Sequence[str] = ()
    """What the viewer should tell the user, whichever program is on show."""

    @cached_property
    def findings(self) -> list[Finding]:
        """Those about the run as a whole. Warnings come first."""
        return sorted(recompiles(self.compiles), key=sort_key)
