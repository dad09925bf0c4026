"""Writes a document's JSON piece by piece, since the whole can take hundreds of megabytes."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import ParamSpec, TypeVar, cast

P = ParamSpec("P")
T = TypeVar("T")

_SPLIT_AROUND = {"programs", "stages", "hlo", "instructions", "operands"}
"""The keys on the way to the largest values. An object with one of them is written key by key."""
_ITEMS_IN_A_PIECE = 2000


@dataclass(frozen=True)
class Written:
    """Stands in for a value that is JSON already, wherever ``later`` can."""

    pieces: list[str]


def later(make: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Stands in for a value, which ``json_pieces`` makes when it gets there, and then lets go.

    It can be the value of a key in an object that is written key by key, or a whole program.
    """
    return cast(T, partial(make, *args, **kwargs))


def written(items: Iterable[T]) -> list[T]:
    """Stands in for a list, and keeps only its JSON, which takes a fraction of the memory."""
    pieces = [f"{',' if n else ''}{to_json(item)}" for n, item in enumerate(items)]
    return cast(list[T], Written(["[", *pieces, "]"]))


def to_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), check_circular=False)


def json_pieces(value: object) -> Iterator[str]:
    if isinstance(value, partial):
        yield from json_pieces(value())
    elif isinstance(value, Written):
        yield from value.pieces
    elif isinstance(value, dict) and not _SPLIT_AROUND.isdisjoint(value):
        for n, (key, part) in enumerate(value.items()):
            yield f"{',' if n else '{'}{to_json(key)}:"
            yield from _each(part) if key in ("programs", "stages") else json_pieces(part)
        yield "}"
    elif isinstance(value, list) and len(value) > _ITEMS_IN_A_PIECE:
        for start in range(0, len(value), _ITEMS_IN_A_PIECE):
            yield ("," if start else "[") + to_json(value[start : start + _ITEMS_IN_A_PIECE])[1:-1]
        yield "]"
    else:
        yield to_json(value)


def _each(items: list[object]) -> Iterator[str]:
    yield "["
    for n, item in enumerate(items):
        yield "," if n else ""
        yield from json_pieces(item)
    yield "]"
