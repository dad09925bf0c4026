"""Makes text from a file safe to print. Names and paths can hold any character."""

import re

# What a terminal or a log acts on: controls, line breaks, and marks that reorder a line.
# A lone surrogate cannot be encoded at all.
_ACTIVE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)


def printable(line: str) -> str:
    r"""One line, with each such character as its escape, such as ``\n`` or ``\x1b``."""
    return _ACTIVE.sub(lambda match: ascii(match[0])[1:-1], line)
