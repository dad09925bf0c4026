"""Saves the state of the objects that cannot be copied, and puts it back after the trace."""

from __future__ import annotations

import ast
import contextlib
import gc
import io
import itertools
import random
import sys
import threading
import types
from collections.abc import Callable
from functools import cached_property
from typing import Any

import jax
import numpy as np

from ...support.hooks import patched
from .objects import State, is_sealed, is_users_module, state_of, write_state
from .reach import Reach, reach_of_other_threads
from .stand_ins import CACHE, Untouchable

_MISSING = object()


class Undo(contextlib.ExitStack):
    """A stack of saved states, which puts them all back when it is closed.

    Where another thread may change an object too, its changes cannot be told from the traced
    function's. There only tracers are taken out again.
    """

    def __init__(self) -> None:
        super().__init__()
        self._locked: list[np.ndarray] = []
        self._successors: dict[int, Any] = {}

    @cached_property
    def _others(self) -> tuple[Reach, set[str]]:
        return reach_of_other_threads()

    def is_contested(self, thing: Any) -> bool:
        """Whether another thread can get to it."""
        return thing in self._others[0]

    def is_variable_contested(self, variables: dict[str, Any], name: str) -> bool:
        return self._others[0].uses(variables, name)

    def save(self, thing: Any) -> State:
        """Saves what the object holds, one level deep, and returns that."""
        saved = state_of(thing)
        if type(thing) is CACHE:
            self._save_cache(thing)
        elif not is_sealed(thing):
            self.callback(self._restore, thing, saved)
        return saved

    def _restore(self, thing: Any, saved: State) -> None:
        now = state_of(thing)
        if self._successors:
            saved = saved.map(lambda value: self._successors.get(id(value), value))
        if not now.is_same(saved):
            is_contested = self.is_contested(thing)
            write_state(thing, now, _without_tracers(thing, now, saved) if is_contested else saved)

    def save_variables(self, variables: dict[str, Any]) -> dict[str, Any]:
        saved = dict(variables)

        def restore() -> None:
            for name in changed_names(saved, variables):
                value = variables.get(name)
                is_import = isinstance(value, types.ModuleType) or name.startswith("__")
                is_theirs = self.is_variable_contested(variables, name) and not _is_from_the_trace(
                    value
                )
                if not (is_import or is_theirs):
                    _set(variables, name, saved.get(name, _MISSING))

        self.callback(restore)
        return saved

    def save_global_random_state(self) -> None:
        if "random" not in self._others[1]:
            self.callback(random.setstate, random.getstate())
            self.callback(np.random.set_state, np.random.get_state(legacy=False))
            if torch := sys.modules.get("torch"):  # whose data loaders draw from it
                self.callback(torch.set_rng_state, torch.get_rng_state())

    def save_position(self, stream: Any) -> bool:
        """Saves the place in a file that is open only for reading. False for anything else."""
        with contextlib.suppress(OSError, ValueError):
            is_file = isinstance(stream, io.IOBase) and stream.seekable() and not stream.writable()
            if is_file and not self.is_contested(stream):
                place = stream.tell()
                self.callback(lambda: stream.closed or stream.seek(place))
                return True
        return False

    def forget_imports(self) -> None:
        """Has the user's modules that this thread imports from now on be imported anew later.

        Their globals may hold tracers, and what they register elsewhere is undone.
        """
        thread = threading.get_ident()

        def forget(name: str) -> None:
            if is_users_module(module := sys.modules.get(name)):
                del sys.modules[name]
                parent, _, own_name = name.rpartition(".")
                if getattr(sys.modules.get(parent), own_name, None) is module:
                    delattr(sys.modules[parent], own_name)

        def load(original: Callable[..., Any], name: str, *args: Any) -> Any:
            __tracebackhide__ = True
            if threading.get_ident() == thread and name not in sys.modules:
                self.callback(forget, name)
            return original(name, *args)

        self.enter_context(patched(sys.modules["importlib._bootstrap"], "_find_and_load", load))

    def save_random_state(self, generator: Any) -> None:
        if isinstance(generator, random.Random):
            with contextlib.suppress(NotImplementedError):  # the system's has no state
                self.callback(generator.setstate, generator.getstate())
        elif isinstance(generator, np.random.RandomState):
            self.callback(generator.set_state, generator.get_state(legacy=False))
        else:
            bits = getattr(generator, "bit_generator", generator)
            self.callback(setattr, bits, "state", bits.state)

    def save_array(self, array: np.ndarray) -> bytes:
        """Saves a NumPy array's data, and returns it."""
        data, saved = np.ndarray.view(array, np.ndarray), np.ndarray.tobytes(array)
        if data.dtype.hasobject:
            self.lock(array)
        elif data.flags.writeable:

            @self.callback
            def restore() -> None:
                if data.tobytes() != saved:
                    data[...] = np.frombuffer(saved, data.dtype).reshape(data.shape)

        return saved

    def lock(self, array: np.ndarray) -> None:
        """Makes a NumPy array read-only for now."""
        if array.flags.writeable:
            if not self._locked:
                self.callback(self._unlock)
            self._locked.append(array)
            array.flags.writeable = False

    def _unlock(self) -> None:
        # A view can be unlocked only after the array that owns its data.
        for array in sorted(self._locked, key=lambda array: isinstance(array.base, np.ndarray)):
            with contextlib.suppress(ValueError):
                array.flags.writeable = True

    def save_count(self, count: itertools.count[Any]) -> None:
        """A counter cannot be set back, so if it has moved, its holder gets a new one."""
        start = repr(count)

        def restore() -> None:
            if repr(count) != start:
                numbers = ast.literal_eval(f"[{start.removeprefix('count(')[:-1]}]")
                self._successors[id(count)] = itertools.count(*numbers)

        self.callback(restore)

    def _save_cache(self, cached: Any) -> None:
        """Drops what the trace adds, which may hold tracers, or rest on values that will change."""
        before = cached.cache_info()
        tables = [t for t in gc.get_referents(cached) if type(t) is dict and t is not vars(cached)]

        def restore() -> None:
            if before.maxsize is None and len(tables) == 1:
                while len(tables[0]) > before.currsize:
                    tables[0].popitem()
            elif cached.cache_info().misses != before.misses:
                cached.cache_clear()  # a bounded cache cannot drop single entries

        self.callback(restore)


def changed_names(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    return [n for n in {*old, *new} if old.get(n, _MISSING) is not new.get(n, _MISSING)]


def _set(table: dict[Any, Any], key: Any, value: Any) -> None:
    if value is _MISSING:
        del table[key]
    else:
        table[key] = value


def _without_tracers(thing: Any, now: State, saved: State) -> State:
    """The present state, with the saved value back wherever there is a tracer."""

    def mended(new: dict[Any, Any], old: dict[Any, Any]) -> dict[Any, Any]:
        ours = {key for key, value in new.items() if _is_from_the_trace(value)}
        return {k: old[k] if k in ours else v for k, v in new.items() if k in old or k not in ours}

    if isinstance(thing, dict):
        new, old = (dict(zip(s.items[::2], s.items[1::2], strict=True)) for s in (now, saved))
        items = [each for pair in mended(new, old).items() for each in pair]
    else:
        items = list(mended(dict(enumerate(now.items)), dict(enumerate(saved.items))).values())
    return State(items, mended(now.attributes, saved.attributes))


def _is_from_the_trace(value: Any) -> bool:
    return any(
        issubclass(type(leaf), jax.core.Tracer | Untouchable) for leaf in jax.tree.leaves(value)
    )
