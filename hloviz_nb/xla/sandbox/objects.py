"""Sorts Python objects by how they can be protected, and reads and writes what they hold."""

from __future__ import annotations

import contextlib
import enum
import functools
import gc
import glob
import operator
import sys
import threading
import types
import weakref
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Collection, Iterable
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from ...support.hooks import unintercepted
from ...support.package import PACKAGE_NAME
from ..private.frames import is_user_file
from .stand_ins import CACHE, RANDOM, is_outside_resource

T = TypeVar("T")

ATOMS = frozenset({bool, int, float, complex, str, bytes, type(None), object})
_CONTAINERS = (OrderedDict, dict, list, deque, set)
_ROW_CONTAINERS = (list, dict, deque, tuple)
_FEWEST_ROWS = 100
_LEVELS_SAMPLED = 6
_LARGE = 10_000

_SHARED_TYPES = (
    *(jax.Array, jax.core.Tracer, np.generic, np.dtype, np.ufunc, range, slice),
    *(types.CodeType, types.FrameType, types.TracebackType, types.GenericAlias, types.UnionType),
    *(types.MemberDescriptorType, types.GetSetDescriptorType, types.MethodDescriptorType),
    *(types.WrapperDescriptorType, types.ClassMethodDescriptorType),
)
_SHARED_PACKAGES = frozenset(
    {
        # Their objects do not change.
        *("abc", "_abc", "dataclasses", "datetime", "decimal", "fractions", "inspect"),
        *("ipaddress", "pathlib", "re", "typing", "typing_extensions", "uuid", "zoneinfo"),
        # Their objects work only as the one object that they are.
        *("_asyncio", "asyncio", "_contextvars", "ctypes", "_ctypes", "importlib", "logging"),
        *("multiprocessing", "_thread", "threading", "_frozen_importlib", "loguru", "structlog"),
        *("IPython", "ipykernel", "ipywidgets", "tornado", "traitlets", "zmq", PACKAGE_NAME),
    }
)
_JAX = ("jax", "jaxlib")
_FIELDS = {
    types.CellType: ("cell_contents",),
    types.FunctionType: ("__defaults__", "__kwdefaults__"),
}
_MISSING = object()
_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9


class Role(enum.Enum):
    """How an object is protected."""

    SHARED = enum.auto()
    """It needs no protection, as a number, a JAX array, a logger or a lock."""
    COPIED = enum.auto()
    """A container, instance, function or cell."""
    REBUILT = enum.auto()
    """It cannot change, but what it holds can: a tuple, a method or a partial."""
    REPLACED = enum.auto()
    """Its state is out of sight, or too large to walk: a NumPy array, a generator, a file."""
    PINNED = enum.auto()
    """It cannot be copied, as a class, so changes to it and to all that it reaches are undone."""


class State(NamedTuple):
    """What an object holds, one level deep."""

    items: list[Any]
    """Those of a container. A dict's keys and values alternate."""
    attributes: dict[Any, Any]
    """By name, or for a slot by its descriptor."""

    def values(self) -> list[Any]:
        return [*self.items, *self.attributes.values()]

    def map(self, change: Callable[[Any], Any]) -> State:
        items = self.items if are_atoms(self.items) else list(map(change, self.items))
        return State(items, {name: change(value) for name, value in self.attributes.items()})

    def is_same(self, other: State) -> bool:
        has_same_names = self.attributes.keys() == other.attributes.keys()
        return has_same_names and are_same(self.values(), other.values())


def _by_class(function: Callable[[Any], T]) -> Callable[[Any], T]:
    """Caches a function of a class. The cache is weak, since a class holds its module's globals."""
    results: dict[int, T] = {}

    def cached(kind: Any) -> T:
        if id(kind) not in results:
            results[id(kind)] = function(kind)
            weakref.finalize(kind, results.pop, id(kind), None)
        return results[id(kind)]

    return cached


def are_atoms(things: Iterable[Any]) -> bool:
    return ATOMS.issuperset(map(type, things))


def are_same(first: list[Any], second: list[Any]) -> bool:
    return len(first) == len(second) and all(map(operator.is_, first, second))


@functools.lru_cache(maxsize=4096)
def _is_users_own(file: str) -> bool:
    """False also for a package that was installed elsewhere, as by ``pip install --target``."""
    if not is_user_file(file):
        return False
    packages = (folder for folder in Path(file).parents if str(folder.parent) in sys.path)
    return not any(
        any(p.parent.glob(f"{glob.escape(p.name)}-*.dist-info")) for p in packages if p.name
    )


def is_users_function(thing: Any) -> bool:
    is_function = type(thing) is types.FunctionType
    return is_function and _is_users_own(unintercepted(thing).__code__.co_filename)


def is_users_module(thing: Any) -> bool:
    if not issubclass(type(thing), types.ModuleType):
        return False
    variables = vars(thing)
    file = variables.get("__file__")
    if isinstance(file, str):
        return _is_users_own(file)
    # A notebook's module has no file, and neither have the submodules of an extension.
    return variables.get("__spec__") is None and "__builtins__" in variables


def is_large(thing: Any) -> bool:
    """Whether it is a data set: a container of many rows, which are copied only when used."""
    if type(thing) not in _ROW_CONTAINERS or len(thing) < _FEWEST_ROWS:
        return False
    size, row = 1, thing
    for _ in range(_LEVELS_SAMPLED):
        if type(row) in _ROW_CONTAINERS and row:
            size, row = size * len(row), next(iter(_values_of(row)))
    are_weights = len(thing) <= _LARGE and isinstance(row, jax.Array)
    return size > _LARGE and not are_weights and not are_atoms(_values_of(thing))


def _values_of(container: Any) -> Any:
    return container.values() if type(container) is dict else container


def role_of(thing: Any) -> Role:
    kind = type(thing)
    if is_large(thing):
        return Role.REPLACED
    if kind is types.FunctionType:
        # A library's function keeps its globals, which hold the library's own registries.
        return Role.COPIED if is_users_function(thing) or thing.__closure__ else Role.SHARED
    if issubclass(kind, types.ModuleType):
        return Role.PINNED if is_users_module(thing) else Role.SHARED
    if issubclass(kind, type):
        return Role.PINNED if any(map(_is_users_class, thing.__mro__)) else Role.SHARED
    role = _role_of_instances(kind)
    is_sentinel = role is Role.COPIED and _is_empty_library_object(thing)
    return Role.SHARED if is_sentinel else role


@_by_class
def _role_of_instances(kind: Any) -> Role:
    package = _package_of(kind)
    if kind in ATOMS or issubclass(kind, _SHARED_TYPES):
        return Role.SHARED
    if issubclass(kind, (np.ndarray, *RANDOM)) or is_outside_resource(kind):
        return Role.REPLACED
    if kind in (types.MethodType, functools.partial):
        return Role.REBUILT
    if kind in (types.BuiltinMethodType, types.MethodWrapperType) or issubclass(kind, tuple):
        return Role.REBUILT
    if package in _JAX:
        # Such as a jitted function or a `custom_vjp`, which may wrap one of the user's.
        return Role.PINNED if _has(kind, "__call__") else Role.SHARED
    if issubclass(kind, threading.local) or kind in (CACHE, *weakref.ProxyTypes):
        return Role.PINNED
    if package in _SHARED_PACKAGES:
        return Role.SHARED
    # A copy's `__del__` would close what the original still uses.
    if _has(kind, "__del__") or issubclass(kind, (enum.Enum, str, int, float, weakref.ref)):
        return Role.PINNED
    if kind is types.CellType or _can_make_empty(kind):
        return Role.COPIED
    has_hidden_state = package not in ("builtins", "weakref") or _has(kind, "__next__")
    is_opaque = kind is bytearray or (has_hidden_state and not _has(kind, "__call__"))
    return Role.REPLACED if is_opaque else Role.PINNED


def _has(kind: type, name: str) -> bool:
    return any(name in vars(base) for base in kind.__mro__)


@_by_class
def _is_users_class(kind: type) -> bool:
    """True also of one whose module is not imported, as where ``exec`` or ``runpy`` made it."""
    module = sys.modules.get(str(kind.__module__))
    is_in_python = bool(kind.__flags__ & _HEAP_TYPE) and not kind.__flags__ & _IMMUTABLE_TYPE
    return is_in_python and (
        module is None or kind.__module__ == "builtins" or is_users_module(module)
    )


def _is_empty_library_object(thing: Any) -> bool:
    kind = type(thing)
    is_plain = _base_of(kind) is object and kind is not types.CellType
    return is_plain and not state_of(thing).attributes and not _is_users_class(kind)


@_by_class
def _base_of(kind: type) -> Any:
    """The builtin type that stores its contents."""
    builtins = (*_CONTAINERS, types.SimpleNamespace)
    return next((base for base in builtins if issubclass(kind, base)), object)


def _can_make_empty(kind: type) -> bool:
    try:
        _base_of(kind).__new__(kind)
    except TypeError:  # it is not written in Python alone
        return False
    return True


def empty_like(thing: Any) -> Any:
    """An object of the same class, made without running any of that class's code."""
    kind = type(thing)
    made = kind() if kind is types.CellType else _base_of(kind).__new__(kind)
    if issubclass(kind, deque):
        deque.__init__(made, (), thing.maxlen)
    return made


def state_of(thing: Any) -> State:
    """Reads past any method that the object's class overrides."""
    kind = type(thing)
    if issubclass(kind, type):
        members = vars(thing).items()
        return State([], {name: v for name, v in members if callable(v) or not _is_dunder(name)})
    base, items = _base_of(kind), []
    if issubclass(base, dict):
        items = list(chain.from_iterable(list(base.items(thing))))
    elif base in _CONTAINERS:
        items = list(base.__iter__(thing))
    attributes = dict(dict_of(thing))
    for slot in _slots_of(kind):
        with contextlib.suppress(AttributeError, ValueError):  # it is empty
            attributes[slot] = slot.__get__(thing)
    return State(items, attributes)


def write_state(thing: Any, old: State, new: State) -> None:
    """Gives an object that holds ``old`` the contents ``new``, and touches only what differs."""
    for name in old.attributes.keys() - new.attributes.keys():
        _set_attribute(thing, name, _MISSING)
    for name, value in new.attributes.items():
        if old.attributes.get(name, _MISSING) is not value:
            _set_attribute(thing, name, value)
    if are_same(old.items, new.items):
        return
    base = _base_of(type(thing))
    if issubclass(base, dict):
        if not are_same(old.items[::2], new.items[::2]):
            base.clear(thing)
        for key, value in zip(new.items[::2], new.items[1::2], strict=True):
            base.__setitem__(thing, key, value)
    else:
        base.clear(thing)
        (set.update if base is set else base.extend)(thing, new.items)


def _set_attribute(thing: Any, name: Any, value: Any) -> None:
    is_gone = value is _MISSING
    if not isinstance(name, str):
        name.__delete__(thing) if is_gone else name.__set__(thing, value)
    elif issubclass(type(thing), type):
        type.__delattr__(thing, name) if is_gone else type.__setattr__(thing, name, value)
    elif is_gone:
        del dict_of(thing)[name]
    else:
        dict_of(thing)[name] = value


def parts_of(thing: Any) -> list[Any]:
    """The objects that code can get from this one. A function's globals are not among them."""
    kind = type(thing)
    if kind is types.MethodType:
        return [thing.__func__, thing.__self__]
    if kind in (types.BuiltinMethodType, types.MethodWrapperType):
        return [thing.__self__]
    if issubclass(kind, functools.partial):
        return [thing.func, *thing.args, *thing.keywords.values()]
    if issubclass(kind, tuple | frozenset):
        return [*thing, kind]
    if issubclass(kind, types.ModuleType):
        return []
    if kind in weakref.ProxyTypes:
        with contextlib.suppress(ReferenceError, AttributeError):
            return [thing.__getattribute__.__self__]
        return []
    parts = state_of(thing).values()
    if kind is types.FunctionType:
        return [*parts, *(thing.__closure__ or ())]
    if issubclass(kind, type):
        return [*(parts if _is_users_class(thing) else ()), *thing.__bases__]
    if issubclass(kind, weakref.ref):
        return [thing()]
    if _package_of(kind) in _JAX:
        return list(filter(callable, parts))
    if is_sealed(thing):
        return [p for p in gc.get_referents(thing) if p is not dict_of(thing)] + parts
    return [*parts, kind]


def named_parts_of(thing: Any, names: Collection[str]) -> list[Any]:
    """Like ``parts_of``, without the attributes of an instance or class that are not named."""
    if callable(thing) and not issubclass(type(thing), type) and not _is_users_class(type(thing)):
        return parts_of(thing)
    attributes = state_of(thing).attributes.items()
    unnamed = {id(v) for name, v in attributes if getattr(name, "__name__", name) not in names}
    named = [v for name, v in attributes if getattr(name, "__name__", name) in names]
    return [*(part for part in parts_of(thing) if id(part) not in unnamed), *named]


def is_sealed(thing: Any) -> bool:
    """Whether it only wraps other objects, as a property or a jitted function does."""
    kind = type(thing)
    wrappers = (property, classmethod, staticmethod, types.MappingProxyType, frozenset, weakref.ref)
    is_partial = issubclass(kind, functools.partial) and kind is not functools.partial
    return (
        issubclass(kind, (*wrappers, CACHE))
        or is_partial
        or kind in weakref.ProxyTypes
        or _package_of(kind) in _JAX
    )


def _package_of(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]


def _is_dunder(name: object) -> bool:
    return str(name).startswith("__") and str(name).endswith("__")


def dict_of(thing: Any) -> dict[str, Any]:
    """Like ``vars``, but it passes by a ``__getattr__``, and is empty without a ``__dict__``."""
    base: Any = threading.local if issubclass(type(thing), threading.local) else object
    try:
        attributes = base.__getattribute__(thing, "__dict__")
    except AttributeError:
        return {}
    return attributes if isinstance(attributes, dict) else {}


@_by_class
def _slots_of(kind: type) -> list[Any]:
    if kind in _FIELDS:
        return [vars(kind)[name] for name in _FIELDS[kind]]
    return [
        member
        for base in kind.__mro__
        if base is defaultdict or "__slots__" in vars(base)
        for member in vars(base).values()
        if type(member) is types.MemberDescriptorType
    ]
