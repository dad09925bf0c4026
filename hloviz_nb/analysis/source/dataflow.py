"""Follows a value through the tuples, fusions, calls and loops that only pass it on."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import cache
from itertools import islice
from operator import attrgetter

from ...ir.module import Computation, Instruction, Module, callers_in
from ...ir.shape import Index
from ...ir.syntax import integers_in
from ..instructions.bodies import Body, bodies_of

Place = tuple[Instruction, Index]
"""An instruction's result, or one element of it."""
Stops = Callable[[Instruction], object]

_LONGEST_SEARCH = 400
_PASSES_ON = ("parameter", "tuple", "get-tuple-element")


class Dataflow:
    """Searches a module for the operations that compute a value, or that read it."""

    def __init__(self, module: Module, opaque: Collection[Instruction] = ()) -> None:
        """The calls in ``opaque`` count as single operations."""
        self._entry = module.entry
        self.result = module.entry.root
        self._parameters = cache(attrgetter("parameters"))
        self._bodies: dict[Instruction, list[Body]] = {}
        self.callers: dict[Computation, list[tuple[Instruction, Body]]] = defaultdict(list)
        for i in (i for c in module.computations for i in callers_in(c) if i not in opaque):
            for body in bodies_of(i):
                self._bodies.setdefault(i, []).append(body)
                self.callers[body.computation].append((i, body))

    def upstream(self, start: Place, stops: Stops) -> Iterator[Place]:
        """The operations and arguments that ``start`` comes from, nearest first.

        It yields the operations at which it ``stops``, and goes on past the others.
        """
        found = self._search(start, self._sources, stops)
        return (
            place for place in found if self._ends(place[0], stops) or self.is_argument(place[0])
        )

    def downstream(self, start: Place, stops: Stops) -> Iterator[Place]:
        """Like ``upstream``, for the operations that read ``start``, and the program's result."""
        found = self._search(start, self._readers, stops)
        return (place for place in found if self._ends(place[0], stops) or place[0] is self.result)

    def is_argument(self, i: Instruction) -> bool:
        return i.opcode == "parameter" and i.owner is self._entry

    def is_operation(self, i: Instruction) -> bool:
        return i.opcode not in _PASSES_ON and i not in self._bodies

    def _ends(self, i: Instruction, stops: Stops) -> bool:
        return self.is_operation(i) and bool(stops(i))

    def _search(
        self,
        start: Place,
        step: Callable[[Instruction, Index], Iterator[Place]],
        stops: Stops,
    ) -> Iterator[Place]:
        pending, seen = [start], {start}
        for place in islice(pending, _LONGEST_SEARCH):  # the list grows during the loop
            for found in islice(step(*place), _LONGEST_SEARCH):
                if found not in seen:
                    seen.add(found)
                    yield found
                    if not self._ends(found[0], stops):
                        pending.append(found)

    def _sources(self, i: Instruction, index: Index) -> Iterator[Place]:
        if i in self._bodies:
            bodies = (body for body in self._bodies[i] if body.role != "condition")
            yield from ((body.computation.root, index) for body in bodies)
        elif i.opcode == "parameter":
            for caller, body in self.callers.get(i.owner, ()):
                if body.role == "body":
                    yield body.computation.root, index
                number = int(i.literal or 0) if body.operand is None else body.operand
                yield from ((operand, index) for operand in caller.operands[number : number + 1])
        elif i.opcode == "get-tuple-element":
            yield from ((operand, (_index_of(i), *index)) for operand in i.operands)
        elif i.opcode == "tuple" and index:
            yield from ((operand, index[1:]) for operand in i.operands[index[0] : index[0] + 1])
        elif i.opcode == "dynamic-update-slice":
            yield from ((operand, ()) for operand in i.operands[1::-1])  # the update first
        else:
            yield from ((operand, ()) for operand in i.operands)

    def _readers(self, i: Instruction, index: Index) -> Iterator[Place]:
        for user in i.users:
            positions = (n for n, operand in enumerate(user.operands) if operand is i)
            if user in self._bodies:
                for n in positions:
                    for body in self._bodies[user]:
                        number = n if body.operand is None else 0
                        parameters = self._parameters(body.computation)[number : number + 1]
                        if body.operand in (None, n):
                            yield from ((parameter, index) for parameter in parameters)
            elif user.opcode == "tuple":
                yield from ((user, (n, *index)) for n in positions)
            elif user.opcode != "get-tuple-element":
                yield user, ()
            elif not index or index[0] == _index_of(user):
                yield user, index[1:]
        if i.owner.root is i:
            for caller, body in self.callers.get(i.owner, ()):
                if body.role == "body":
                    yield from ((p, index) for p in self._parameters(body.computation))
                if body.role != "condition":
                    yield caller, index


def _index_of(element: Instruction) -> int:
    return max([0, *integers_in(element.attributes.get("index", ""))[:1]])
