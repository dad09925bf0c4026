"""Follows the data flow between a computation's nodes, looking through folded instructions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping
from functools import cached_property
from typing import TypeVar

from ...ir.metadata import Metadata
from ...ir.module import Instruction

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


class Flow:
    """The edges between a computation's nodes, and each node's origin and position."""

    def __init__(
        self,
        ordered: list[Instruction],
        hosts: Mapping[Instruction, Instruction],
        origin_of: Callable[[Instruction], Metadata | None],
    ) -> None:
        self.nodes = [i for i in ordered if i not in hosts]
        self.origins = {node: origin_of(node) or node.metadata for node in self.nodes}
        self.position = {node: n for n, node in enumerate(self.nodes)}
        self._behind: dict[Instruction, Collection[Instruction]] = {}
        """The nodes and the folded parameters that each folded instruction stands for."""
        for i in ordered:
            if i.opcode != "parameter" and i in hosts:
                self._behind[i] = self._sources(i)
        self.feeds = {
            node: [source for source in self._sources(node) if source not in hosts]
            for node in self.nodes
        }
        """The nodes that feed each node."""

    @cached_property
    def users(self) -> dict[Instruction, list[Instruction]]:
        found = defaultdict(list)
        for node, sources in self.feeds.items():
            for source in sources:
                found[source].append(node)
        return found

    def reads(self, node: Instruction) -> list[Instruction]:
        """The parameters that a node reads."""
        return [source for source in self._sources(node) if source.opcode == "parameter"]

    def _sources(self, i: Instruction) -> Collection[Instruction]:
        """The operands, once each, with a folded one replaced by what it stands for."""
        found: dict[Instruction, None] = {}
        for operand in i.operands:
            if operand in self._behind:
                found.update(dict.fromkeys(self._behind[operand]))
            else:
                found[operand] = None
        return found

    def spread(
        self, own: dict[Instruction, T], is_late: Callable[[Instruction], bool]
    ) -> dict[Instruction, T]:
        """Gives each node that lacks a label of its ``own`` a user's, or else an operand's.

        Among several neighbours, a label from a node that is not ``is_late`` is preferred.
        """
        if len(own) in (0, len(self.nodes)):
            return own
        labelled_by = {node: node for node in own}
        for nodes, neighbours in ((self.nodes[::-1], self.users), (self.nodes, self.feeds)):
            for node in nodes:
                if node not in labelled_by and (
                    near := [labelled_by[n] for n in neighbours[node] if n in labelled_by]
                ):
                    labelled_by[node] = near[0] if len(near) == 1 else min(near, key=is_late)
        return {node: own[source_node] for node, source_node in labelled_by.items()}

    def between(self, owner: Mapping[Instruction, K]) -> dict[K, set[K]]:
        """The flow between groups: for each group in ``owner``, the other groups that feed it."""
        feeds: dict[K, set[K]] = {key: set() for key in owner.values()}
        for node, key in owner.items():
            for source in self.feeds[node]:
                if (other := owner.get(source, key)) is not key:
                    feeds[key].add(other)
        return feeds
