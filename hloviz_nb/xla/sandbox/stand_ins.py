"""What a traced function gets in place of the objects that cannot be copied part by part."""

from __future__ import annotations

import functools
import gc
import io
import random
import sys
import types
from collections.abc import Callable
from itertools import chain
from typing import Any

import jax
import numpy as np

from .guard import Guard

RANDOM = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)
CACHE = type(functools.lru_cache(len))

_RESOURCES = (io.IOBase, types.GeneratorType, types.AsyncGeneratorType, types.CoroutineType)
_RESOURCE_CLASSES = {
    *("queue.Queue", "_queue.SimpleQueue", "multiprocessing.queues.Queue", "mmap.mmap"),
    *("concurrent.futures._base.Executor", "multiprocessing.pool.Pool", "subprocess.Popen"),
    *("_socket.socket", "sqlite3.Connection", "sqlite3.Cursor", "_csv.writer"),
}
_OUTPUT_METHODS = ("write", "writelines", "writerow", "writerows", "flush", "put", "put_nowait")
_QUERIES = ("isatty", "qsize", "empty", "full", "tell", "readable", "writable", "seekable")
_SPECIAL_METHODS = ("__next__", "__enter__", "__exit__", "__getitem__", "__setitem__")
_READS_OF_ALL_ITEMS = (
    *("__iter__", "__reversed__", "__add__", "__mul__", "__or__", "__reduce_ex__"),
    *("copy", "items", "values"),
)


def is_outside_resource(kind: type) -> bool:
    """Whether its objects, such as files, queues and generators, change when they are used."""
    names = {f"{base.__module__}.{base.__name__}" for base in kind.__mro__}
    is_resource = issubclass(kind, _RESOURCES) or not names.isdisjoint(_RESOURCE_CLASSES)
    return is_resource and kind not in (io.StringIO, io.BytesIO)


def is_console(thing: Any) -> bool:
    """Printing is left alone, as under ``jax.jit``."""
    streams = (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)
    return any(thing is stream for stream in streams)


class Untouchable:
    """A stand-in for a generator, file, queue or the like.

    What the traced function writes to it is dropped, so that its logging does no harm. Any other
    use is refused. Other threads, and callbacks that run later, reach the original.
    """

    def __init__(self, original: Any, guard: Guard) -> None:
        self._original, self._guard = original, guard

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._original)

    def __iter__(self) -> Any:
        return self if hasattr(self._original, "__next__") else self.__getattr__("__iter__")()

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._original, name)
        if name in _QUERIES or not callable(member):
            return member

        def call(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            if not self._guard.is_on():
                return member(*args, **kwargs)
            if name not in _OUTPUT_METHODS:
                self._guard.refuse(f"uses {describe(self._original)}, which cannot be put back")
            return len(args[0]) if name == "write" else None

        return call


def _forward(name: str) -> Callable[..., Any]:
    return lambda self, *args: self.__getattr__(name)(*args)


for _name in _SPECIAL_METHODS:
    setattr(Untouchable, _name, _forward(_name))


def describe(thing: Any) -> str:
    if isinstance(thing, types.GeneratorType):
        return f"the generator `{thing.__name__}`"
    if isinstance(thing, io.IOBase):
        return "an open file"
    return f"a `{type(thing).__name__}`"


def lazy_copy(container: Any, protect: Callable[[Any], Any]) -> Any:
    """A copy of a large container, which protects each item only when it is read."""
    base = type(container)

    @functools.cache
    def originals() -> set[int]:
        return set(map(id, container.values() if base is dict else container))

    def safe(item: Any) -> Any:
        return protect(item) if id(item) in originals() else item

    def reading_one(name: str) -> Callable[..., Any]:
        def read(self: Any, *args: Any) -> Any:
            found = getattr(base, name)(self, *args)
            if name == "popitem":
                return found[0], safe(found[1])
            return list(map(safe, found)) if args and type(args[0]) is slice else safe(found)

        return read

    def reading_all(name: str) -> Callable[..., Any]:
        def read(self: Any, *args: Any, **kwargs: Any) -> Any:
            if name == "__iter__":  # a loop may stop early
                return base.__iter__(self) if base is dict else map(safe, base.__iter__(self))
            if base is dict:
                plain = {key: safe(item) for key, item in dict.items(self)}
            else:
                plain = base(map(safe, base.__iter__(self)))
            return getattr(plain, name)(*args, **kwargs)

        return read

    reads_of_one = ("__getitem__", "get", "pop", "popleft", "popitem", "setdefault")
    methods = {name: reading_one(name) for name in reads_of_one if hasattr(base, name)}
    methods |= {name: reading_all(name) for name in _READS_OF_ALL_ITEMS if hasattr(base, name)}
    kind = type(base.__name__, (base,), {**methods, "__module__": __name__})
    return kind(container, container.maxlen) if hasattr(base, "maxlen") else kind(container)


def read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


def copy_of_array(array: Any) -> Any:
    if isinstance(array, jax.core.Tracer) or array.is_deleted():
        return array
    with jax.core.eval_context():
        return jax.device_put(array, may_alias=False)


def cache_apart(cached: Any) -> Any:
    """A stand-in for a function under ``functools.cache``, which adds nothing to that cache.

    It runs on real arrays, since its results outlive an inner trace.
    """
    own = functools.cache(cached.__wrapped__)
    # The cache shows its entries only to the garbage collector.
    parts = gc.get_referents(cached)
    table = next((p for p in parts if type(p) is dict and p is not vars(cached)), {})
    separator = [part for part in parts if type(part) is object][-1:]

    @functools.wraps(cached)
    def call(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        key = (*args, *separator, *chain.from_iterable(kwargs.items())) if kwargs else args
        if cached.cache_parameters()["typed"]:
            key += (*map(type, args), *map(type, kwargs.values()))
        is_known = key in table or (
            len(key) == 1 and type(key[0]) in (int, str) and key[0] in table
        )
        with jax.core.eval_context():
            return (cached if is_known else own)(*args, **kwargs)

    vars(call).update(cache_info=cached.cache_info, cache_clear=own.cache_clear)
    return call
