"""Has jaxlib convert what only it can read, in a child process."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from ..support.child_process import run_in_child

T = TypeVar("T")
U = TypeVar("U")

JAXLIB_SECONDS = 60
JAXLIB_BYTES = 6 * 2**30


def with_jaxlib(convert: Callable[[T], U], data: T) -> U:
    """Calls ``convert(data)`` in a child process. Raises ``ChildError``."""
    # The user's XLA flags do not affect reading, and an invalid one would abort XLA.
    environment = {"XLA_FLAGS": "", "JAX_PLATFORMS": "cpu"}
    return run_in_child(
        partial(convert, data),
        seconds=JAXLIB_SECONDS,
        memory_bytes=JAXLIB_BYTES,
        environment=environment,
    )
