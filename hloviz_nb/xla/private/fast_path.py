"""Empties JAX's fast path, so that we see warm calls too, and keeps ``jax.no_tracing`` right.

That setting raises for any call that misses the fast path, and now a warm one does, for no fault of
the user's. So such a miss is let through, and raises only if it goes on to trace, lower or compile.
"""

from __future__ import annotations

import sys
from traceback import walk_stack
from typing import Any

import jax
from jax._src import api, config, pjit

from ..watching.events import COMPILE, LOWER, is_ours


def clear_fast_paths() -> None:
    """Sends the next call of each function through Python. It is not traced or compiled again."""
    if not isinstance(config.no_tracing, _NoTracing):
        jax.monitoring.register_scalar_listener(_on_phase_start)
        config.no_tracing = _NoTracing(config.no_tracing)  # type: ignore[assignment]
    pjit._cpp_pjit_cache_fun_only.clear()
    pjit._cpp_pjit_cache_explicit_attributes.clear()
    for function in getattr(api, "_pmap_cache_clears", ()):
        function._cache_clear()


class _NoTracing:
    """A stand-in for the setting. It reads as off where JAX checks it for a mere miss."""

    def __init__(self, setting: Any) -> None:
        self._setting = setting

    def __call__(self, *args: Any) -> Any:
        return self._setting(*args)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._setting, name)

    @property
    def value(self) -> bool:
        return bool(self._setting.value) and sys._getframe(1).f_code.co_name != "cache_miss"


def _on_phase_start(event: str, value: float, **details: Any) -> None:
    __tracebackhide__ = True
    if event in (LOWER, COMPILE) and config.no_tracing.value and not is_ours():
        callers = (frame.f_code.co_name for frame, _ in walk_stack(sys._getframe()))
        if "cache_miss" in callers:
            name = details.get("fun_name")
            raise RuntimeError(f"re-tracing function {name} for `jit`, but 'no_tracing' is set")
