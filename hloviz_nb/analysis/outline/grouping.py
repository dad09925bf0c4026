"""Groups nodes by what their author would call them.

The first choice is the named scope. Nodes with no scope are grouped by Python function, and then by
the weights that they read. The forward pass, the backward pass and the update stay apart.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import cached_property
from itertools import groupby
from typing import Any, TypeVar

from ...ir.metadata import Source, Stack
from ...ir.module import Instruction
from ...ir.toposort import has_cycle
from ..instructions.scopes import NO_SCOPE, Scope, scope_of, weight_of
from .flow import Flow
from .items import MAX_ITEMS, Basis, Group, Item, Phase, nodes_in
from .names import content_label, shared_function, shared_library
from .split_cycles import MOST_CUTS, split_cyclic_groups

K = TypeVar("K", bound=Hashable)

_MAX_LOOSE_BESIDE_GROUPS = 12
_MAX_DEPTH = 24
_FEW_ITEMS = 4


def _function_of(frame: Source) -> tuple[str, str]:
    return frame.file, frame.function or ""


def _own_scopes(flow: Flow, *, within_body: bool) -> dict[Instruction, Scope]:
    """The scope of each node whose origin tells one."""
    found = {}
    for node, origin in flow.origins.items():
        scope = scope_of(origin.op_name, within_body) if origin.op_name else None
        if (scope or origin.stack) and node.opcode != "parameter":
            found[node] = scope or NO_SCOPE
    return found


def _bucket(
    nodes: list[Instruction], keys: Iterable[K | None]
) -> tuple[dict[K, list[Instruction]], list[Instruction]]:
    """Groups nodes by key. Also returns the loose ones, which have no key or share it with none."""
    buckets: dict[Any, list[Instruction]] = defaultdict(list)
    for key, node in zip(keys, nodes, strict=True):
        buckets[key].append(node)
    shared = {k: members for k, members in buckets.items() if k is not None and len(members) > 1}
    if len(shared) == len(buckets):
        return shared, []
    loose = {node for k, members in buckets.items() if k not in shared for node in members}
    return shared, list(filter(loose.__contains__, nodes))


def _leaders(
    groups: Iterable[list[Instruction]], loose: list[Instruction]
) -> dict[Instruction, Instruction]:
    """Maps each node to the first node of its group, and a loose node to itself."""
    return {node: members[0] for members in groups for node in members} | {n: n for n in loose}


class Grouper:
    """Sorts the nodes of one computation into groups, by scope, function or weights."""

    def __init__(self, flow: Flow, *, is_entry: bool) -> None:
        self.flow = flow
        # What XLA hoists or peels out of a loop belongs with the loop, in the scope around both.
        self._own_scopes = _own_scopes(flow, within_body=not is_entry)
        self._scopes = defaultdict(Scope, flow.spread(self._own_scopes, self._is_backward))
        self._phases: dict[Instruction, Phase | None] = {
            node: self._scopes[node].direction for node in flow.nodes
        }
        self._phases |= dict.fromkeys(self._update(), "update")

    def items(self, nodes: list[Instruction]) -> list[Item]:
        """The groups of ``nodes``, not yet in order."""
        unused = [n for n in nodes if n.opcode in ("parameter", "constant") and not n.users]
        unused = unused if len(nodes) > len(unused) > _MAX_LOOSE_BESIDE_GROUPS else []
        left_out = set(unused)
        items = self._by_scope([node for node in nodes if node not in left_out], 0)
        while len(items) == 1 and isinstance(items[0], Group):
            items = items[0].items
        # Box the copies that are only outputs, if there are many. An example is the zero gradients
        # of parameters that a loss does not depend on.
        copies = [i for i in items if isinstance(i, Instruction) and self._is_output_copy(i)]
        if len(copies) > _FEW_ITEMS:
            items = [i for i in items if i not in copies] + [Group("copies", "unscoped", [*copies])]
        return [*items, Group("unused inputs", "unused", list(unused))] if unused else items

    def regrouped(self, items: list[Item]) -> list[Item]:
        """``items`` with their loose nodes grouped by function, however few they are.

        A group with no name says less than its contents, so they take its place.
        """
        loose = [item for item in items if isinstance(item, Instruction)]
        loose.sort(key=self.flow.position.__getitem__)
        among = [node for item in items for node in nodes_in(item)]
        found = [*(i for i in items if isinstance(i, Group)), *self._by_function(loose, among)]
        level: list[Item] = []
        for item in found:
            level += item.items if isinstance(item, Group) and item.basis == "unscoped" else [item]
        members = list(map(nodes_in, level))
        if self._has_cycle(members, []) and not split_cyclic_groups(
            _leaders(members, []), self.flow, len(level) + MOST_CUTS
        ):
            # Layers that enter the same scopes in turn are better told apart by their weights.
            return self._by_weights(sorted(among, key=self.flow.position.__getitem__))
        return level

    def phase_of(self, item: Item) -> Phase | None:
        return item.direction if isinstance(item, Group) else self._phases[item]

    def _is_backward(self, node: Instruction) -> bool:
        return self._own_scopes.get(node, NO_SCOPE).direction == "backward"

    def _update(self) -> set[Instruction]:
        """The nodes that change arguments by their gradients, and those that serve only that."""
        flow, phases = self.flow, self._phases
        found: set[Instruction] = set()
        for node in (node for node in flow.nodes if not phases[node]):
            if any(s in found or phases[s] == "backward" for s in flow.feeds[node]):
                found.add(node)
        if not any(p.shape.dims == node.shape.dims for node in found for p in flow.reads(node)):
            return set()
        for node in (n for n in reversed(flow.nodes) if not phases[n] and n.opcode != "parameter"):
            users = [user for user in flow.users[node] if user.opcode != "tuple"]
            is_counter = node.shape.size == 1 and not any(map(phases.get, flow.feeds[node]))
            if (users or is_counter) and found.issuperset(users):
                found.add(node)
        return found

    @cached_property
    def _stacks(self) -> dict[Instruction, tuple[Stack, tuple[object, ...]]]:
        """Each node's call stack, with one frame for each function, and those functions."""
        known: dict[int, tuple[Stack, tuple[object, ...]]] = {}
        own = {}
        for node, origin in self.flow.origins.items():
            if frames := origin.frames:
                if id(frames) not in known:
                    firsts = tuple(next(run) for _, run in groupby(frames, _function_of))
                    known[id(frames)] = firsts, tuple(map(_function_of, firsts))
                own[node] = known[id(frames)]
        return defaultdict(lambda: ((), ()), self.flow.spread(own, self._is_backward))

    def _is_output_copy(self, node: Instruction) -> bool:
        return node.opcode == "copy" and all(u.opcode == "tuple" for u in self.flow.users[node])

    def _by_scope(self, nodes: list[Instruction], depth: int) -> list[Item]:
        scopes, phases = self._scopes, self._phases
        keys = [
            (path[depth], phases[node]) if depth < len(path := scopes[node].path) else None
            for node in nodes
        ]
        buckets, loose = _bucket(nodes, keys) if depth < _MAX_DEPTH and any(keys) else ({}, nodes)
        items: list[Item] = [
            Group(name, "scope", self._by_scope(members, depth + 1), direction)
            for (name, direction), members in buckets.items()
        ]
        if len(loose) > (_MAX_LOOSE_BESIDE_GROUPS if items else MAX_ITEMS):
            found = self._by_function(loose, among=nodes)
            # A box called "unscoped" tells less than its contents, if there is room for them.
            has_names = any(isinstance(i, Group) and i.basis != "unscoped" for i in found)
            are_few = len(loose) * 10 < len(nodes)
            if has_names or are_few or len(items) + len(loose) > MAX_ITEMS:
                most_loose = _MAX_LOOSE_BESIDE_GROUPS if are_few else MAX_ITEMS // 2
                return self._box_loose_nodes(items + found, most_loose)
        return [*items, *loose]

    def _box_loose_nodes(self, items: list[Item], most_loose: int) -> list[Item]:
        """If there are too many loose nodes, boxes them by the group that they follow."""
        groups = [item for item in items if isinstance(item, Group)]
        loose = {item for item in items if isinstance(item, Instruction)}
        if not groups or len(loose) <= most_loose:
            return items
        follows = {node: group for group in groups for node in nodes_in(group)}
        rank = {follows[node]: n for n, node in enumerate(self.flow.nodes) if node in follows}
        ordered = [node for node in self.flow.nodes if node in loose]
        for node in ordered:
            if before := [follows[s] for s in self.flow.feeds[node] if s in follows]:
                follows[node] = max(before, key=rank.__getitem__)
        buckets, rest = _bucket(ordered, (follows.get(node, "start") for node in ordered))
        for group, members in buckets.items():
            label = (
                f"after {group.label}"
                if isinstance(group, Group)
                else content_label(members, self.flow)
            )
            groups.append(Group(label, "unscoped", list(members)))
        return [*groups, *rest]

    def _by_function(self, nodes: list[Instruction], among: list[Instruction]) -> list[Item]:
        """Groups nodes by the function at the first depth where the stacks of ``among`` differ."""
        functions = {called for node in among if (called := self._stacks[node][1])}
        depth = len(os.path.commonprefix(list(functions)))  # type: ignore[arg-type] # noqa: RUF071
        has_one_phase = len({self._phases[node] for node in among}) == 1

        def key(node: Instruction) -> tuple[object, Phase | None] | None:
            called, phase = self._stacks[node][1], self._phases[node]
            if depth < len(called) and (has_one_phase or phase != "update"):
                return called[depth], phase
            return None if has_one_phase else (None, phase)

        buckets, loose = _bucket(nodes, map(key, nodes))
        if not buckets or len(loose) > MAX_ITEMS:
            return self._by_weights_if_many(nodes)
        if self._has_cycle(buckets.values(), loose):
            # Layers that call the same functions in turn are better told apart by their weights.
            by_weights = self._by_weights_if_many(nodes)
            if len(by_weights) < len(nodes) or not self._can_split_cycles(buckets.values(), loose):
                return by_weights
        items: list[Item] = list(loose)
        for (function, phase), members in buckets.items():
            inside: list[Item] = list(members)
            if len(members) > MAX_ITEMS:
                inside = self._by_function(members, among=members)
            items.append(
                Group(*self._name(members, depth, phase, is_whole=not function), inside, phase)
            )
        return items

    def _name(
        self, nodes: list[Instruction], depth: int, phase: Phase | None, *, is_whole: bool
    ) -> tuple[str, Basis]:
        """A group's label and basis.

        ``is_whole`` means that no other node of the level has this phase.
        """
        stacks = {called: stack for stack, called in map(self._stacks.__getitem__, nodes)}
        name = shared_function(list(stacks.values()), depth)
        library = shared_library(nodes, self.flow)
        if is_whole and phase == "update" and (library or not name or "lambda" in name):
            return library or phase, "function"
        if name:
            return name, "function"
        return content_label(nodes, self.flow), "unscoped"

    def _has_cycle(self, groups: Iterable[list[Instruction]], loose: list[Instruction]) -> bool:
        return has_cycle(self.flow.between(_leaders(groups, loose)))

    def _can_split_cycles(
        self, groups: Iterable[list[Instruction]], loose: list[Instruction]
    ) -> bool:
        """Whether cutting the groups into a few pieces removes the cycles between them."""
        return split_cyclic_groups(_leaders(groups, loose), self.flow, MAX_ITEMS // 2) is not None

    def _by_weights_if_many(self, nodes: list[Instruction]) -> list[Item]:
        return self._by_weights(nodes) if len(nodes) > MAX_ITEMS else list(nodes)

    def _by_weights(self, nodes: list[Instruction]) -> list[Item]:
        buckets, loose = _bucket(nodes, map(self._weights_near(nodes).get, nodes))
        if len(buckets) < 2:
            return list(nodes)
        groups = [
            Group(weight, "weights", list(members), direction)
            for (weight, direction), members in buckets.items()
        ]
        return [*groups, *loose]

    def _weights_near(
        self, nodes: list[Instruction]
    ) -> dict[Instruction, tuple[str, Phase | None]]:
        """The weights that each node works with, chosen so that the groups form no cycle."""
        keys = {}
        for node in nodes:
            named = (p for p in self.flow.reads(node) if p.op_name and p.shape.size != 1)
            if parameter := next(named, None):
                keys[node] = weight_of(parameter.op_name or ""), self._phases[node]
        if not keys:
            return keys
        # Rank each group by the deepest node that reads its weights. A node then joins the
        # highest-ranked group among its own and those that feed it.
        depths: dict[Instruction, int] = {}
        for node in nodes:
            depths[node] = 1 + max((depths.get(s, 0) for s in self.flow.feeds[node]), default=0)
        rank = {keys[node]: n for n, node in enumerate(sorted(keys, key=depths.__getitem__))}
        for node in nodes:
            if near := [keys[n] for n in (node, *self.flow.feeds[node]) if n in keys]:
                keys[node] = max(near, key=rank.__getitem__)
        for node in reversed(nodes):
            used_by = {keys.get(user) for user in self.flow.users[node]}
            if node not in keys and len(used_by) == 1 and (only := used_by.pop()):
                keys[node] = only
        return keys
