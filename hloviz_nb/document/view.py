"""The view settings: how a program is first shown."""

from __future__ import annotations

from dataclasses import dataclass

from ..ir.printer import PrintOptions


@dataclass(frozen=True)
class View(PrintOptions):
    """The settings that a view starts with."""

    stage: str | None = None
    """``None`` for the most compiled stage."""
    selected: str | None = None
    height: int = 600
    computation: str | None = None
    """``None`` for the entry computation."""
    depth: int = 0
    """How many levels are open."""
    _chosen: int = 0
    """Which of a document's programs is on show."""
    _excerpt: dict[str, object] | None = None
    """A query's answer to start with: its ``title``, and its ``instructions`` by number."""
