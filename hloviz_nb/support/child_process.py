"""Runs a function in a child process, because XLA can abort, hang or use up all memory."""

from __future__ import annotations

import contextlib
import gc
import os
import pickle
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from subprocess import PIPE, Popen, TimeoutExpired
from typing import TypeVar, cast

from ..errors import HloError
from .package import PACKAGE_FOLDER

T = TypeVar("T")

_LONGEST_REASON = 300
_SECONDS_BETWEEN_CHECKS = 0.5
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
"""With Python's default, the garbage collector takes a fifth of the time to import JAX."""
_FATAL_LINE = re.compile(r"^F\d{4} [^\]]*\] *(.+)|^(LLVM ERROR: .+)", re.MULTILINE)


class ChildError(Exception):
    """The function raised. The message has no full stop, so that it fits into another one."""


class CrashError(ChildError):
    """The process died, or ran out of time or memory."""


def run_in_child(
    work: Callable[[], T],
    *,
    seconds: float,
    memory_bytes: int | None = None,
    environment: Mapping[str, str] | None = None,
    folders: Sequence[Path] = (),
) -> T:
    """Calls ``work`` in a new Python process, and returns its result.

    ``work`` is pickled, so it must be a ``partial`` of a module-level function. An ``HloError``
    that it raises is raised here too. Only Linux enforces the memory limit.
    """
    code = f"import {__name__} as child; child.serve({memory_bytes}, {os.getpid()})"
    variables = {**os.environ, **(environment or {})}
    command, given = python_command(code, folders), pickle.dumps(work)
    with ending(Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=variables)) as child:
        try:
            answer, log = child.communicate(given, seconds)
        except TimeoutExpired:
            raise CrashError(f"it did not finish in {seconds} s") from None
    if not answer:
        fatal = _FATAL_LINE.search(log.decode(errors="replace"))
        cause = f": {_clause(fatal[1] or fatal[2])}" if fatal else ""
        raise CrashError(f"it crashed (status {child.returncode}){cause}")
    value, error = pickle.loads(answer)
    if error:
        raise error
    return cast(T, value)


@contextlib.contextmanager
def ending(child: Popen[bytes]) -> Iterator[Popen[bytes]]:
    """Leaves no child behind. After an interrupt, ``subprocess`` itself leaves a zombie."""
    with child:
        try:
            yield child
        finally:
            child.kill()
            child.wait()


def python_command(code: str, folders: Sequence[Path] = ()) -> list[str]:
    """A command that runs ``code`` with ``folders`` and this process's module search path.

    A plain ``python -c`` would import the user's scripts from the current folder first.
    """
    search_path = list(map(str, [*folders, *sys.path, PACKAGE_FOLDER.parent]))
    return [sys.executable, "-c", f"import sys\nsys.path[:] = {search_path!a}\n{code}"]


def serve(memory_bytes: int | None, parent: int) -> None:
    """Runs in the child: reads the work from standard input, and writes back its outcome."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    threading.Thread(target=_exit_after, args=(parent,), daemon=True).start()
    answer = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # keeps what libraries print out of the answer
    work = pickle.load(sys.stdin.buffer)
    _limit_memory(memory_bytes)
    value, error = None, None
    try:
        value = work()
    except Exception as caught:
        error = _picklable(caught)
    answer.write(pickle.dumps((value, error)))
    answer.flush()
    os._exit(0)  # a backend can take seconds to shut down


def _exit_after(parent: int) -> None:
    """A parent that is killed cannot stop its child, whose work may never end."""
    import psutil

    with contextlib.suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_SECONDS_BETWEEN_CHECKS)
    os._exit(1)


def _picklable(error: Exception) -> Exception:
    if isinstance(error, MemoryError):
        return CrashError("it ran out of memory")
    return HloError(str(error)) if isinstance(error, HloError) else ChildError(_clause(str(error)))


def _clause(text: str) -> str:
    return " ".join(text.split())[:_LONGEST_REASON].rstrip(".")


def _limit_memory(memory_bytes: int | None) -> None:
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        _, ceiling = resource.getrlimit(resource.RLIMIT_DATA)
        if memory_bytes and (ceiling == resource.RLIM_INFINITY or memory_bytes < ceiling):
            resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, ceiling))
