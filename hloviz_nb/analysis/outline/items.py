"""The items of an outline: nodes, and groups of them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from ...ir.module import Instruction

MAX_ITEMS = 60
"""The most items that one level shows."""

PART_SIZE = 40
"""How many items go into each part of a level that has more than that."""

Basis = Literal["scope", "function", "unscoped", "weights", "unused", "run", "part", "arguments"]
Phase = Literal["forward", "backward", "update"]


@dataclass(eq=False)
class Group:
    """A labelled box of nodes and other groups. ``basis`` says what they have in common."""

    label: str
    basis: Basis
    items: list[Item]
    direction: Phase | None = None
    prefix: str = ""
    """The path of the groups that were around it, if the first view leaves those out."""


Item = Group | Instruction
Feeds = dict[Item, set[Item]]


def nodes_in(item: Item) -> list[Instruction]:
    if isinstance(item, Instruction):
        return [item]
    found = []
    for child in item.items:
        if isinstance(child, Instruction):
            found.append(child)
        else:
            found += nodes_in(child)
    return found


def is_named(item: Item) -> bool:
    """Whether it is a group with a name that the program's author gave."""
    return isinstance(item, Group) and item.basis in ("scope", "function", "weights", "run")
