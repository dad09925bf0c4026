"""Sorts items into dependency order."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


class CycleError(ValueError):
    """The items depend on each other in a cycle, and ``member`` is one of those in it."""

    def __init__(self, member: object) -> None:
        self.member = member


def dependencies_first(
    items: Iterable[T], needs: Callable[[T], Iterable[T]], *, break_cycles: bool = False
) -> list[T]:
    """Returns the items, and all that they need, with each after its dependencies.

    Unlike ``graphlib``, this leaves an order that is already valid unchanged.
    """
    done: dict[T, None] = {}
    visited: set[T] = set()
    stack = []
    for start in items:
        if start in done:
            continue
        item, pending = start, iter(needs(start))
        visited.add(start)
        while True:
            for needed in pending:
                if needed in done:
                    continue
                if needed not in visited:
                    if not (its_needs := needs(needed)):
                        done[needed] = None
                        continue
                    stack.append((item, pending))
                    visited.add(needed)
                    item, pending = needed, iter(its_needs)
                    break
                if not break_cycles:
                    raise CycleError(needed)
            else:
                done[item] = None
                if not stack:
                    break
                item, pending = stack.pop()
    return list(done)


def count_paths(start: T, edges: Callable[[T], Sequence[tuple[T, float]]]) -> dict[T, float]:
    """Returns ``start`` and all that it leads to, each with the number of paths to it.

    An edge is an item and how many times it counts. Each item comes before those that it leads to.
    """
    counts: dict[T, float] = {start: 1}
    if edges(start):
        order = dependencies_first([start], lambda item: [to for to, _ in reversed(edges(item))])
        counts = dict.fromkeys(reversed(order), 0) | counts
        for item in counts:
            for to, count in edges(item):
                counts[to] += counts[item] * count
    return counts


def has_cycle(needs: Mapping[T, Iterable[T]]) -> bool:
    try:
        dependencies_first(needs, needs.__getitem__)
    except CycleError:
        return True
    return False
