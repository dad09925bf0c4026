"""Builds each computation's outline: which instructions are nodes, and how the nodes nest.

The entry's top level always fits the first view. Where one loop is most of the program, the first
view opens that loop, and the two share its rows.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cache

from ...ir import queries
from ...ir.metadata import Metadata
from ...ir.module import Computation, Instruction, Module, callers_in, fusion_bodies
from ...ir.toposort import dependencies_first
from ..instructions.bodies import bodies_of, carries, unwrapped
from ..instructions.captions import Captions
from .first_view import ROWS, FirstView, count_rows, fits
from .flow import Flow
from .folding import count_unfoldable, fold
from .grouping import Grouper
from .groups import arranged, feeds_between
from .items import MAX_ITEMS, Group, Item
from .pytrees import argument_items

_MOST_OF_THE_TIME = 2 / 3
_FEWEST_ROWS_INSIDE = 4
_MOST_RESULTS_UNBOXED = 2


@dataclass(frozen=True)
class Outline:
    """How one computation is drawn: its top-level items, and which instructions are folded."""

    items: list[Item]
    hosts: dict[Instruction, Instruction]
    """For each folded instruction, the node that holds it."""


class Outlines:
    """The outlines of a module's computations. Those outside the first view are made on demand."""

    def __init__(
        self,
        module: Module,
        origin_of: Callable[[Instruction], Metadata | None] = lambda i: unwrapped(i).metadata,
        seconds: Mapping[Instruction, float] | None = None,
    ) -> None:
        """``seconds`` has each instruction's time, with that of the computations that it calls."""
        self.module = module
        self.captions = Captions(module)
        self._origin_of = origin_of
        self._seconds = seconds or {}
        self._size = cache(self._count_instructions)
        self.first_open: list[Instruction] = []
        """The loops and calls that are open in the first view, the outermost first."""
        self._outlines: dict[Computation, Outline] = {}
        self._fused = fusion_bodies(module)
        self._fit(module.entry, ROWS)

    def of(self, computation: Computation) -> Outline:
        outline = self._outlines.get(computation) or self._outline(computation)
        # Fusions are most of a large module, and few of them are asked for twice.
        if computation not in self._fused:
            self._outlines[computation] = outline
        return outline

    def _outline(self, computation: Computation) -> Outline:
        ordered = _ordered(computation)
        keep = self._kept(computation)
        if count_unfoldable(ordered) <= MAX_ITEMS:
            hosts = fold(ordered, keep, large=False)
            if len(ordered) - len(hosts) <= MAX_ITEMS:
                return Outline([i for i in ordered if i not in hosts], hosts)
        hosts = fold(ordered, keep, large=True)
        flow = Flow(ordered, hosts, self._origin_of)
        return Outline(arranged(Grouper(flow, is_entry=False).items(flow.nodes), flow), hosts)

    def _kept(self, computation: Computation) -> set[Instruction]:
        role = self.captions.roles.get(computation)
        keep = set(carries(computation, role))
        # A root tuple is folded, except a loop body's, which shows what passes to the next trip.
        if computation.root.opcode != "tuple" or role == "body":
            keep.add(computation.root)
        return keep

    def _fit(self, computation: Computation, rows: int) -> None:
        """Outlines a computation of the first view, and then the loop or call that opens in it."""
        ordered, root = _ordered(computation), computation.root
        main = self._main_in(computation)
        hosts = fold(ordered, self._kept(computation), large=False)
        flow = Flow(ordered, hosts, self._origin_of)
        if not main and fits(list(flow.nodes), flow, rows):
            self._outlines[computation] = Outline(list(flow.nodes), hosts)
            return

        # In an open loop, edges run straight to the nodes inside, which saves two rows.
        is_entry = computation is self.module.entry
        parameters = computation.parameters if is_entry else []
        has_results = is_entry and len(root.operands) > _MOST_RESULTS_UNBOXED
        results = [root] if has_results and root.opcode == "tuple" else []
        ends = {*parameters, *results}
        hosts = fold(ordered, ends if root.opcode == "tuple" else {*ends, root}, large=True)
        flow = Flow(ordered, hosts, self._origin_of)
        view = FirstView(Grouper(flow, is_entry=is_entry), lambda i: self._seconds.get(i, 0))
        nodes = [node for node in flow.nodes if node not in ends]
        rows -= bool(parameters) + len(results)
        if main:
            work = _around(main, nodes, view)
            # The loop's own row holds its header.
            rows_inside = rows - count_rows(feeds_between(work, flow))
            if rows_inside >= _FEWEST_ROWS_INSIDE:
                self.first_open.append(main)
                self._fit(_body_of(main), rows_inside)
        if main not in self.first_open:
            work = view.items(nodes, rows)
        items = [*argument_items(parameters), *work, *results]
        self._outlines[computation] = Outline(items, hosts)

    def _main_in(self, computation: Computation) -> Instruction | None:
        """The loop or call that has most of the time and half of the instructions, if any."""
        total = sum(self._seconds.get(i, 0) for i in computation.instructions)
        for i in callers_in(computation):
            is_most = self._seconds.get(i, 0) > _MOST_OF_THE_TIME * total
            is_candidate = is_most and i.opcode in ("while", "call") and bool(bodies_of(i))
            # A function of JAX's own, such as `jnp.sort`, is best left closed.
            is_candidate = is_candidate and self.captions.of(i)[1] not in i.metadata.calls
            if is_candidate and 2 * self._size(_body_of(i)) >= self._size(computation):
                return i
        return None

    def _count_instructions(self, computation: Computation) -> int:
        """Counts the instructions that do work, in loops and calls too. A fusion counts as one."""
        callers = (i for i in callers_in(computation) if i.opcode != "fusion")
        inside = (self._size(body.computation) for i in callers for body in bodies_of(i))
        plumbing = ("parameter", "constant", "tuple", "get-tuple-element", "copy", "bitcast")
        return sum(inside) + sum(i.opcode not in plumbing for i in computation.instructions)


def _ordered(computation: Computation) -> list[Instruction]:
    # Walking back from the root keeps each connected piece together, which a schedule does not.
    return dependencies_first([computation.root, *computation.instructions], queries.operands)


def _body_of(caller: Instruction) -> Computation:
    return max(bodies_of(caller), key=lambda body: body.role != "condition").computation


def _around(main: Instruction, nodes: Collection[Instruction], view: FirstView) -> list[Item]:
    """``main``, with one row for what comes before it and one for what comes after."""
    later = queries.distances(main, queries.users)
    noun = "loop" if main.opcode == "while" else "call"

    def row(label: str, members: list[Instruction]) -> list[Item]:
        items = view.items(members, ROWS)
        return [Group(label, "part", items)] if len(items) > 1 else items

    before = row(f"outside the {noun}", [node for node in nodes if node not in later])
    after = row(f"after the {noun}", [node for node in nodes if node in later and node is not main])
    return [*before, main, *after]
