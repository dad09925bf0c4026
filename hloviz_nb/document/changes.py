"""Encodes how two modules differ, for a comparison and for each of XLA's passes."""

from __future__ import annotations

from collections.abc import Iterable

from ..analysis.diff.changes import Changes
from ..ir.module import Module, Numbering
from .schema import ChangeData


def encode_changes(changes: Changes, before: Module, after: Module) -> ChangeData:
    was = Numbering(before)
    earlier = {b: was[a] for a, b in changes.partners.items()}
    what = {change.after: ", ".join(change.what) for change in changes.changed}
    return {
        "earlier": as_runs(earlier.get(i, -1) for i in after.all_instructions()),
        "changed": {n: what[i] for n, i in enumerate(after.all_instructions()) if i in what},
    }


def as_runs(numbers: Iterable[int]) -> list[int]:
    """Compresses to ``[start, length, start, length, …]``.

    Each run either counts up from its start, or is all -1.
    """
    runs: list[int] = []
    expected = None
    for number in numbers:
        if number == expected:
            runs[-1] += 1
        else:
            runs += number, 1
        expected = number + 1 if number >= 0 else number
    return runs
