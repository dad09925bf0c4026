"""The lexical pieces of HLO text."""

from __future__ import annotations

import codecs
import re

MAX_NESTING = 32

NAME = r"[\w.\-]+"
STRING = r'"[^"\\]*(?:\\[\s\S][^"\\]*)*"'
# This can match in only one way. Otherwise a run of comments would backtrack almost without end.
COMMENT = r"/\*[^*]*\*+(?:[^/*][^*]*\*+)*/"
_PLAIN = r'[^"(){}\[\]]*'


def _bracketed(depth: int) -> str:
    # Spelling the nesting out keeps the scan inside the regex engine, with no loop per token.
    pattern = rf"[({{\[]{_PLAIN}(?:{STRING}{_PLAIN})*[)}}\]]"
    for _ in range(depth - 1):
        pattern = rf"[({{\[]{_PLAIN}(?:(?:{STRING}|{pattern}){_PLAIN})*[)}}\]]"
    return pattern


GROUP = _bracketed(MAX_NESTING)
"""Balanced brackets of any kind, and the strings within them."""

_COMMENT = re.compile(rf"{COMMENT}|/\*[\s\S]*")
_ITEM = re.compile(rf'(?:[^",(){{}}\[\]]+|{STRING}|{GROUP})+')


def split_list(text: str) -> list[str]:
    """Split at the commas outside brackets and strings, and drop comments."""
    if "/*" in text:
        text = _COMMENT.sub("", text)
    items = _ITEM.findall(text) if "[" in text or "(" in text else text.split(",")
    return [stripped for item in items if (stripped := item.strip())]


def integers_in(text: str) -> list[int]:
    return [int(n) for n in re.findall(r"-?[0-9]{1,19}", text)]


def join_list(items: list[str]) -> str:
    """Join operands or tuple elements as XLA does, numbering every fifth."""
    return ", ".join(
        f"/*index={i}*/{item}" if i and i % 5 == 0 else item for i, item in enumerate(items)
    )


def unquote(value: str) -> str:
    """Decodes a C string literal, whose escapes are UTF-8 bytes. Unquoted text is unchanged."""
    if not value.startswith('"'):
        return value
    if "\\" not in value:
        return value[1:-1]
    try:
        unescaped = codecs.decode(value[1:-1].encode(), "unicode_escape")
        return unescaped.encode("latin-1").decode(errors="replace")
    except UnicodeError:
        return value[1:-1]
