"""Times a program under each instruction set that the CPU has."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import Any

from ...compilation import Compilation
from ...errors import HloError
from ...render.tables import Table, Tabular
from ...support.progress import Progress
from ...support.units import format_seconds
from ..run import check_is_for_one_device, input_shapes
from .cpu import check_is_for_cpu, offered_sets

# The value of --xla_cpu_max_isa for each instruction set. XLA's AVX2 includes FMA.
_LEVELS = {"SSE": "SSE4_2", "AVX": "AVX", "AVX2": "AVX2", "AVX-512": "AVX512", "NEON": "NEON"}
_MIN_RUNS, _MIN_SECONDS = 5, 0.3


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


def compare_isa(
    compilation: Compilation, args: tuple[Any, ...], kwargs: Mapping[str, Any]
) -> IsaComparison:
    check_is_for_cpu(compilation)
    if compilation.runner is None or compilation.compiler is None:
        raise HloError(
            f"{compilation.name} was not compiled here. Get it from compile_hlo(f, *args)."
        )
    from ...xla.child.arrays import input_arrays, results_agree
    from ...xla.child.execute import execute

    job = compilation.compiler.job(compilation.options)
    check_is_for_one_device(job)
    arrays = input_arrays(
        compilation.runner.flat_arguments(args, kwargs), input_shapes(compilation)
    )
    levels = [level for level in _LEVELS if level in offered_sets()]
    runs = {}
    with Progress() as progress:
        for level in levels:
            progress.phase(f"Timing {compilation.name} under {level}")
            # XLA reads the flag once for each process.
            flags = f"{os.environ.get('XLA_FLAGS', '')} --xla_cpu_max_isa={_LEVELS[level]}"
            runs[level] = execute(
                job,
                arrays,
                _MIN_RUNS,
                _MIN_SECONDS,
                action=f"run this under {level}",
                environment={"XLA_FLAGS": flags},
            )
    expected, base = runs[levels[0]]
    return IsaComparison(
        [
            {
                "isa": isa,
                "seconds": time,
                "speedup": base / time,
                "agrees": results_agree(expected, results),
            }
            for isa, (results, time) in runs.items()
        ]
    )
