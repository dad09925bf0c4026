"""Reads an equation's traceback: the Python that made it, and which of JAX's functions."""

from __future__ import annotations

import sys
from functools import cache, lru_cache
from types import CodeType
from typing import Any, NamedTuple

from jax._src import source_info_util

from ...ir.metadata import Source, Stack, without_repeats
from ...support.hooks import unintercepted
from ..tracing.calls import layers_of
from ..tracing.written_calls import written_call
from .frames import JAX_PREFIX, starts_a_trace

# Where a function has several public names, the first of these wins.
_MODULES = (
    "jax.numpy",
    "jax.numpy.linalg",
    "jax.numpy.fft",
    "jax",
    "jax.nn",
    "jax.random",
    "jax.lax",
    "jax.lax.linalg",
    "jax.image",
    "jax.ops",
    "jax.debug",
    "jax.scipy.linalg",
    "jax.scipy.signal",
    "jax.scipy.special",
    "jax.scipy.ndimage",
    "jax.scipy.sparse.linalg",
    "jax.experimental.ode",
)
# Indexing has no public function, so it is known by the names inside JAX.
_OTHER_NAMES = {
    "_getitem": "x[...]",
    "rewriting_take": "x[...]",
    "_scatter_update": "x.at[...]",
}


class Made(NamedTuple):
    """Where an equation was made: the lines of Python, and the public functions of JAX."""

    frames: Stack
    """From the start of the innermost trace, outermost first."""
    calls: tuple[str, ...]
    is_named: bool
    """The last of ``calls`` is the one that the last of ``frames`` made."""


class TracebackReader:
    """A reader of equations' tracebacks, which reads each distinct one once."""

    def __init__(self) -> None:
        self._names = _public_names(tuple(name for name in _MODULES if name in sys.modules))
        self._read: dict[object, Made] = {}
        self._sources: dict[tuple[int, int], Source] = {}

    def read(self, traceback: Any) -> Made:
        if traceback is None:
            return Made((), (), False)
        codes, offsets = traceback.raw_frames()
        key = *map(id, codes), *offsets
        if key not in self._read:
            self._read[key] = self._made(traceback, codes, offsets)
        return self._read[key]

    def name_of_jitted(self, jaxpr: Any) -> str | None:
        """The public name of a function that JAX itself jitted, from the jaxpr of its body."""
        return self._names.get(getattr(jaxpr.debug_info, "func_src_info", None))

    def _made(self, traceback: Any, codes: list[CodeType], offsets: list[int]) -> Made:
        end = next((n for n, code in enumerate(codes) if starts_a_trace(code)), len(codes))
        frames: list[Source] = []
        calls: list[str] = []
        is_named, innermost = False, None
        for code, offset in zip(reversed(codes[:end]), reversed(offsets[:end]), strict=True):
            if _is_kept(code.co_filename):
                if (id(code), offset) not in self._sources:
                    line = traceback.code_addr2line(code, offset)
                    name = getattr(code, "co_qualname", code.co_name)
                    self._sources[id(code), offset] = Source(code.co_filename, line, name)
                frames.append(self._sources[id(code), offset])
                is_named, innermost = False, (code, offset)
            elif not is_named and (call := self._name_of(code)):
                calls.append(call)
                is_named = True
        if innermost and not is_named and (call := written_call(*innermost)):
            calls.append(call)
            is_named = True
        return Made(without_repeats(tuple(frames)), tuple(calls), is_named)

    def _name_of(self, code: CodeType) -> str | None:
        if not code.co_filename.startswith(JAX_PREFIX):
            return None
        return self._names.get(id(code)) or _OTHER_NAMES.get(code.co_name)


@lru_cache(maxsize=4096)
def _is_kept(path: str) -> bool:
    """Libraries register their own plumbing with JAX, which leaves it out of HLO's stacks too."""
    return source_info_util.is_user_filename(path) and not path.startswith(JAX_PREFIX)


@cache
def _public_names(modules: tuple[str, ...]) -> dict[object, str]:
    """By the id of a function's code, and by how a jaxpr describes that function."""
    names: dict[object, str] = {}
    for module in modules:
        prefix = module.replace("jax.numpy", "jnp").replace("jax.lax", "lax")
        for name, value in list(vars(sys.modules[module]).items()):
            if name.startswith("_") or isinstance(value, type) or not callable(value):
                continue
            innermost = layers_of(getattr(value, "_func", value))[-1]  # a ufunc has `_func`
            if hasattr(innermost, "__code__"):
                code = unintercepted(innermost).__code__
                described = f"{code.co_name} at {code.co_filename}:{code.co_firstlineno}"
                # A transformation does its work in the function that it returns.
                inner = _inner_code(unintercepted(innermost)) if module == "jax" else []
                for key in (id(code), described, *map(id, inner)):
                    if key not in names or name == code.co_name != names[key].rpartition(".")[2]:
                        names[key] = f"{prefix}.{name}"
    return names


def _inner_code(function: Any) -> list[CodeType]:
    """The functions nested in it, or in its private helper, such as ``_vmap`` for ``vmap``."""
    helper = getattr(
        function.__globals__.get(f"_{function.__name__}"), "__code__", function.__code__
    )
    constants = *function.__code__.co_consts, *helper.co_consts
    return [constant for constant in constants if isinstance(constant, CodeType)]
