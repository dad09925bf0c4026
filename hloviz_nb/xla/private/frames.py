"""Tells the frames and files of JAX from those of the user."""

from __future__ import annotations

import os
from functools import lru_cache
from types import CodeType

import jax
import jaxlib
import numpy as np
from jax.extend import source_info_util

from ...ir.metadata import is_library_file
from ...support.package import PACKAGE_PREFIX

# Keeps our frames out of the stacks that XLA records for the user's operations.
source_info_util.register_exclusion(PACKAGE_PREFIX)

JAX_PREFIX = os.path.dirname(jax.__file__) + os.sep
"""What the paths of JAX's own files start with."""

CACHES_CALLERS = jax.__version_info__ < (0, 10)
"""Whether the tracebacks in a cached jaxpr may include the callers of ``TRACING_FUNCTION``."""
TRACING_FUNCTION = "trace_to_jaxpr_dynamic"
"""The name of the function in JAX that starts to trace a jaxpr."""
MODULES_THAT_WRITE_FILES = ("jax._src.compil", "jax._src.xla_bridge")
"""How the names start of the modules of JAX's compiler, its cache and its backends."""

_NEVER_THE_USERS = (PACKAGE_PREFIX, *(m.__path__[0] + os.sep for m in (jax, jaxlib, np)))
"""These may be installed anywhere, as by ``pip install --target``, or be a checkout."""


@lru_cache(maxsize=1024)
def is_user_file(path: str) -> bool:
    return not is_library_file(path) and not path.startswith(_NEVER_THE_USERS)


def starts_a_trace(code: CodeType) -> bool:
    """Whether the frames outside this one are those of whoever had the function traced."""
    is_recording = code.co_name == "run_recorded" and code.co_filename.startswith(PACKAGE_PREFIX)
    return is_recording or (CACHES_CALLERS and code.co_name == TRACING_FUNCTION)
