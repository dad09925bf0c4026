"""Notices when a recording goes round a long loop, and finds the end of that loop's first trip."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..private.frames import JAX_PREFIX
from ..private.traced_lines import inner_jaxprs

_MOST_REPEATED = 25_000
"""How many equations a recording may repeat. The layers of a deep model stay below this."""
_WEIGHT_OF_A_STEP = 25
"""A jitted step that is fed its own results is a training loop's, so it uses that up sooner."""


@dataclass
class _Site:
    """The operations that were made with one call stack."""

    first: int
    last: int
    operands: Sequence[int | None]
    results: Sequence[int]
    gap: int = 0
    """How far apart the last two were."""


class Repeats:
    """A count of the work that a recording repeats."""

    def __init__(self) -> None:
        self._sites: dict[object, _Site] = {}
        self._sizes: dict[int, tuple[Any, int]] = {}
        self._count = 0
        self._repeated = 0

    def add(
        self, stack: object, jaxpr: Any, operands: Sequence[int | None], results: Sequence[int]
    ) -> int | None:
        """Notes an operation, with its values by number, and its jaxpr if it is a jitted call.

        Once too much is repeated, it returns how many operations to keep.
        """
        now, self._count = self._count, self._count + 1
        site = self._sites.setdefault(stack, _Site(now, now, operands, results))
        if site.first == now:
            return None
        size = self._size(getattr(jaxpr, "jaxpr", jaxpr)) if jaxpr else 1
        self._repeated += size * (_WEIGHT_OF_A_STEP if _is_a_step(site, jaxpr, operands) else 1)
        site.gap, site.last, site.operands, site.results = now - site.last, now, operands, results
        return self._end_of_first_trip(now) if self._repeated > _MOST_REPEATED else None

    def _end_of_first_trip(self, now: int) -> int:
        """Of the loops that are still running, the outermost has the longest trips."""
        trip = max(site.gap for site in self._sites.values() if now - site.last <= site.gap)
        return min(site.first for site in self._sites.values() if now - site.last < trip) + trip

    def _size(self, jaxpr: Any) -> int:
        if id(jaxpr) not in self._sizes:
            inner = (self._size(j) for equation in jaxpr.eqns for j in inner_jaxprs(equation))
            self._sizes[id(jaxpr)] = jaxpr, len(jaxpr.eqns) + sum(inner)
        return self._sizes[id(jaxpr)][1]


def _is_a_step(site: _Site, jaxpr: Any, operands: Sequence[int | None]) -> bool:
    """A step mostly takes what it returned before, and a layer mostly takes new weights."""
    place = jaxpr and getattr(jaxpr, "jaxpr", jaxpr).debug_info.func_src_info
    if not place or JAX_PREFIX in place:
        return False
    returned, given = set(site.results), set(site.operands) - {None}
    carried = sum(number in returned for number in operands)
    return 0 < carried >= sum(number not in returned and number not in given for number in operands)
