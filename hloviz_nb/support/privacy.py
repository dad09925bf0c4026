"""Decides which of the user's values may be shown. Pages are sent on, and a string may be a key."""

from __future__ import annotations

import re
from typing import Any

HIDDEN = "…"

_WORD = re.compile(r"[a-z]{0,12}|[A-Z][a-z]{0,11}|[A-Z]{1,8}|(?:b?float|u?int|complex)\d{1,3}")
_STRING = re.compile(r"""(['"])((?:\\.|(?!\1).)*)\1""")
_MOST_ITEMS_SHOWN = 8


def can_be_shown(value: Any) -> bool:
    """True of numbers, booleans, ``None`` and short words, and of a few of those in a sequence."""
    if type(value) in (list, tuple):
        items = (item for item in value if type(item) is not list)  # a list may hold itself
        return len(value) <= _MOST_ITEMS_SHOWN and sum(map(can_be_shown, items)) == len(value)
    if type(value) is str:
        return _WORD.fullmatch(value) is not None
    return type(value) in (bool, int, float, complex, type(None))


def without_strings(text: str) -> str:
    """The ``repr`` of any object, with each string in it hidden unless it is a short word."""
    return _STRING.sub(lambda m: m[0] if can_be_shown(m[2]) else f"'{HIDDEN}'", text)
