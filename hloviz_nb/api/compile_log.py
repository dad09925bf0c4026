"""Defines ``watch_compiles``, which does in scripts and tests what ``%%hlo`` does in a cell."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..actions.compile_request import CompileRequest
from ..errors import HloError
from ..findings.finding import Finding
from ..render.tables import Table, compiles_table
from ..run import Run
from ..watch.session import Watch
from .program import Program, programs_of
from .rows import Result, Row, source_fields

if TYPE_CHECKING:
    from ..notebook.widget import HloWidget


@contextlib.contextmanager
def watch_compiles() -> Iterator[CompileLog]:
    """Log what JAX compiles within a ``with`` block, on any thread, and why.

    >>> with watch_compiles() as log:
    ...     train(batches)
    >>> assert not log.findings(), log
    """
    watch = Watch(CompileRequest())
    watch.start()
    try:
        yield CompileLog(watch)
    finally:
        watch.stop()


class CompileLog(Result):
    """The compiles and the programs of a ``watch_compiles`` block."""

    def __init__(self, watch: Watch) -> None:
        self._watch = watch

    def rows(self) -> list[Row]:
        """Plain dicts, one for each compile, in order. All eager operations share one."""
        return [
            {
                "function": compile.function,
                **source_fields(compile.source),
                "cause": compile.cause.replace("`", ""),
                "cached": compile.cached,
                "trace_seconds": compile.trace_seconds,
                "lower_seconds": compile.lower_seconds,
                "compile_seconds": compile.compile_seconds,
            }
            for compile in self._watch.compiles.rows
        ]

    @property
    def programs(self) -> list[Program]:
        """The programs that ran, also those that were compiled earlier. The heaviest is first."""
        if self._watch.jax_warning:
            warnings.warn(self._watch.jax_warning, stacklevel=2)
        return programs_of(self._watch.run())

    def findings(self) -> list[Finding]:
        """A ``recompile`` finding for each function that compiled again. Warnings come first."""
        return Run(compiles=self._watch.compiles.rows).findings

    def show(self, **view: Any) -> HloWidget:
        """Display the programs and their compiles. Takes the keywords of ``Program.show``."""
        from ..notebook.display import show_run

        run = self._watch.run()
        if not run.programs and self._watch.jax_warning:
            raise HloError(self._watch.jax_warning)
        if not run.programs:
            causes = [f" {name}: {error}" for name, error in self._watch.failures.items()]
            raise HloError(
                f"No jitted function can be shown for this block.{''.join(causes)} "
                "Print the log for its compiles, or use show_hlo(f, *args) for a plain function."
            )
        return show_run(run, view)

    def _table(self) -> Table:
        return compiles_table(self._watch.compiles.rows)
