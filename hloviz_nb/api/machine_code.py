"""Defines the results of ``Program.machine_code`` and ``Program.compare_isa``."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..actions.machine_code.cpu import offered_sets, sets_used
from ..compilation.kernels import GeneratedCode, Kernel
from ..render.tables import Table, Tabular
from ..support.units import format_seconds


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


class IsaComparison(Tabular):
    """A program's time under each instruction set. ``Program.compare_isa`` returns one."""

    def __init__(self, rows: list[dict[str, Any]]) -> None:
        self._rows = rows
        self.agree = all(row["agrees"] for row in rows)
        """Whether every instruction set gave the same results, up to rounding."""

    def rows(self) -> list[dict[str, Any]]:
        """One dict for each instruction set: ``isa``, ``seconds``, ``speedup`` and ``agrees``.

        ``speedup`` and ``agrees`` are relative to the first row.
        """
        return [dict(row) for row in self._rows]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.rows())

    def _table(self) -> Table:
        rows = [
            [
                format_seconds(row["seconds"]),
                f"{row['speedup']:.2f}×",
                row["isa"],
                "agree" if row["agrees"] else "DIFFER",
            ]
            for row in self._rows
        ]
        notes = ["Library calls, such as matmuls, pick their own instructions at every level."]
        headline = "The results agree." if self.agree else "The results differ beyond rounding."
        return Table(headline, notes, ["time", "speed-up", "up to", "results"], rows, 2)
