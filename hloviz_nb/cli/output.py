"""What the commands print. Each line is made printable, since it may quote a file."""

from __future__ import annotations

import sys

from ..printable import printable


def say(*lines: object) -> None:
    """Prints an answer on standard output."""
    print("\n".join(printable(str(line)) for line in lines), flush=True)


def warn(message: object) -> None:
    """Prints an error or a note on standard error."""
    print(f"hloviz: {printable(str(message))}", file=sys.stderr)
