"""The entry point of the ``hloviz`` command, which turns errors into exit statuses."""

from __future__ import annotations

import io
import sys
import traceback
from collections.abc import Sequence

from ..errors import HloError
from ..printable import printable
from .output import warn
from .parser import parse_arguments


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse_arguments(argv)
    error_status = int(getattr(arguments, "error_status", 1))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = int(arguments.run(arguments))
        print(end="", flush=True)  # a full disk shows only now
        return status
    except HloError as error:
        warn(error)
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        sys.stdout = None  # otherwise Python would flush it again at exit
        if isinstance(error, BrokenPipeError):
            return 141
        warn(f"{error.filename or 'Output failed'}: {error.strerror}.")
    except Exception:
        # Python itself would exit with 1, by which `check` and `diff` report a result.
        print(*map(printable, traceback.format_exc().splitlines()), sep="\n", file=sys.stderr)
    return error_status
