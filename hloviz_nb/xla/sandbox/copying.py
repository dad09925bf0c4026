"""Gives a function a copy of all that it can change: containers, instances, closures and globals.

Classes cannot be copied, and neither can jitted functions and a few others. These are *pinned*,
with all that they reach, such as the globals that a method names. The function works on those
originals, and ``Undo`` puts them back.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import io
import itertools
import types
import warnings
import zlib
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from ...support.hooks import copy_function, unintercepted
from . import stand_ins
from .guard import Guard
from .objects import (
    ATOMS,
    Role,
    State,
    are_atoms,
    are_same,
    dict_of,
    empty_like,
    is_large,
    is_sealed,
    is_users_function,
    parts_of,
    role_of,
    state_of,
    write_state,
)
from .reach import DELETES_ARRAYS, UFUNC_AT, Reach, names_in, unpinned_parts_of
from .stand_ins import RANDOM
from .undoing import Undo, changed_names

_DEEPEST_PICKLE = 6
_MOST_BYTES_COPIED = 64 * 2**20
"""Once this many bytes of NumPy arrays are copied, the function gets the others read-only."""

_unique_numbers = itertools.count()


class Copier:
    """The maker of the copies for one trace. With ``pins_all``, it pins all that it reaches."""

    def __init__(self, guard: Guard, undo: Undo, *, pins_all: bool) -> None:
        self.has_copies = False
        """Whether anything was copied that a call could change."""
        self._needs_originals = False
        self.fingerprint = 0
        """A hash of the pinned state, which differs once the user has changed any of it."""
        self._guard, self._undo, self._pins_all = guard, undo, pins_all
        self._names: set[str] = set()
        self._reached = Reach(self._names, unpinned_parts_of)
        self._pinned = Reach(self._names)
        self._copies: dict[int, tuple[Any, Any]] = {}
        self._unfilled: deque[Callable[[], object]] = deque()
        self._unfilled_tables: list[Callable[[], object]] = []
        """Dicts and sets are filled last, because a key cannot be hashed before it is whole."""
        self._saved_globals: dict[int, dict[str, Any]] = {}
        self._copied_globals: dict[int, tuple[dict[str, Any], dict[str, Any]]] = {}
        """By the id of a module's globals: their copy, and what that started with."""
        self._bytes_left = _MOST_BYTES_COPIED
        self._depth = 0

    def copy(self, things: Sequence[Any], pinned: Sequence[Any] = ()) -> list[Any]:
        """Returns a safe version of each of ``things``, and protects ``pinned`` where it is."""
        roots = [*pinned, *(things if self._pins_all else ())]
        if not self._pins_all:
            roots += [thing for thing, role in self._reached.add(things) if role is Role.PINNED]
        self._pin(roots, fixed=pinned)
        made = list(map(self._copy, things))
        while self._unfilled or self._unfilled_tables:
            (self._unfilled.popleft() if self._unfilled else self._unfilled_tables.pop())()
        return made

    def find(self, thing: Any) -> Any:
        """The copy, or the thing itself if it was not copied."""
        return self._copies.get(id(thing), (thing, thing))[1]

    def may_mislead(self) -> bool:
        """Whether the function may have done something else on the copy than on the originals."""
        return self._needs_originals or self._is_split()

    def _is_split(self) -> bool:
        """Whether a global was rebound that both a copied and a pinned function use.

        Each has its own, so one of them went on with the old value.
        """
        for key, (copied, at_first) in self._copied_globals.items():
            if key in self._saved_globals:
                originals, names = self._pinned.variables[key]
                rebound = changed_names(self._saved_globals[key], originals)
                if not names.isdisjoint(changed_names(at_first, copied)) or any(
                    self._reached.uses(originals, name)
                    and originals.get(name) is not copied.get(name)
                    and not self._undo.is_variable_contested(originals, name)
                    for name in rebound
                ):
                    return True
        return False

    def is_contested(self) -> bool:
        """Whether another thread can get to a pinned container or instance."""
        data = (t for t in self._pinned.things.values() if not callable(t))
        return any(role_of(t) is Role.COPIED and self._undo.is_contested(t) for t in data)

    def _pin(self, roots: list[Any], fixed: Sequence[Any]) -> None:
        """Saves all that ``roots`` reach, and puts stand-ins in it for what cannot be saved.

        ``fixed`` are the objects that the function reaches by a way that takes no stand-in.
        """
        holders: list[tuple[Any, State]] = []
        fixed = list(fixed)
        while roots:
            for thing, role in self._pinned.add(roots):
                if role is Role.REPLACED:
                    fixed += [thing] if self._pins_all and is_large(thing) else []
                    data = self._save_if_possible(thing)
                    # What cannot be read may have changed since any earlier trace.
                    key = next(_unique_numbers) if data is None else zlib.crc32(data)
                    self.fingerprint = hash((self.fingerprint, data is None, key))
                elif issubclass(type(thing), type) or is_sealed(thing):
                    self._save(thing)
                    fixed += parts_of(thing)
                elif role is not Role.REBUILT and not issubclass(type(thing), types.ModuleType):
                    holders.append((thing, self._save(thing)))
            roots, fixed = [item for thing in fixed for item in self._leave_in_place(thing)], []
        for thing, state in holders:
            if not are_atoms(state.values()):
                replace = self._if_shareable if self._undo.is_contested(thing) else self._copy
                write_state(thing, state, state.map(replace))
        self._pin_globals()

    def _pin_globals(self) -> None:
        while self._pinned.new_variables:
            variables, name = self._pinned.new_variables.pop()
            if id(variables) not in self._saved_globals:
                self._saved_globals[id(variables)] = self._undo.save_variables(variables)
            value = variables.get(name)
            self._note([value])
            if (made := self._copy(value)) is not value:
                is_contested = self._undo.is_variable_contested(variables, name)
                variables[name] = self._if_shareable(value) if is_contested else made

    def _if_shareable(self, thing: Any) -> Any:
        """The stand-in if it works for other threads too, and otherwise the thing itself."""
        return self._copy(thing) if stand_ins.is_outside_resource(type(thing)) else thing

    def _save(self, thing: Any) -> State:
        state = self._undo.save(thing)
        self._note(state.values())
        if type(thing) is types.FunctionType:
            self.fingerprint = hash((self.fingerprint, unintercepted(thing).__code__))
        return state

    def _note(self, values: list[Any]) -> None:
        # The hashes of -1 and -2 are equal, and so are those of 1, 1.0 and True.
        keys = (repr(v) if type(v) in (int, float) else id(v) for v in values)
        texts = (v for v in values if type(v) in (str, bytes, complex))
        self.fingerprint = hash((self.fingerprint, *keys, *texts))

    def _save_if_possible(self, thing: Any) -> bytes | None:
        """Saves an array or a random generator, which so needs no stand-in.

        Returns the data of an array that was small enough to read.
        """
        is_array = issubclass(type(thing), np.ndarray)
        if id(thing) in self._copies or not (is_array or issubclass(type(thing), RANDOM)):
            return None
        self._copies[id(thing)] = thing, thing
        if self._undo.is_contested(thing):
            return None
        if not is_array:
            self._undo.save_random_state(thing)
        elif self._can_afford(thing):
            return self._undo.save_array(thing)
        else:
            self._undo.lock(thing)
        return None

    def _leave_in_place(self, thing: Any) -> list[Any]:
        """Protects an object for which no stand-in can be put in. Returns what is left to pin."""
        role = role_of(thing)
        if role is Role.REBUILT:
            return [item for part in parts_of(thing) for item in self._leave_in_place(part)]
        if role is not Role.REPLACED or id(thing) in self._copies:
            return []
        self._copies[id(thing)] = thing, thing
        if is_large(thing):
            return list(thing) if type(thing) is tuple else self._save(thing).values()
        if type(thing) is itertools.count:
            self._undo.save_count(thing)
        elif hasattr(type(thing), "__next__") and not isinstance(thing, io.IOBase):
            self._guard.refuse(f"can use {stand_ins.describe(thing)}, which cannot be put back")
        return []

    def _can_afford(self, data: Any) -> bool:
        size = 0 if UFUNC_AT in self._names else getattr(data, "nbytes", 0)
        if not isinstance(size, int) or size <= self._bytes_left:
            self._bytes_left -= size if isinstance(size, int) else 0
            return True
        return False

    def _copy(self, thing: Any) -> Any:
        """The copy may still be empty. Filling it later copes with cycles and with long chains."""
        if type(thing) in ATOMS:
            return thing
        if id(thing) not in self._copies:
            made = self._make(thing)
            self._copies[id(thing)], self._copies[id(made)] = (thing, made), (made, made)
        return self._copies[id(thing)][1]

    def _make(self, thing: Any) -> Any:
        role, kind = role_of(thing), type(thing)
        if role is Role.REBUILT:
            return self._rebuild(thing)
        if role is Role.REPLACED:
            return self._replace(thing)
        if kind is stand_ins.CACHE:
            return stand_ins.cache_apart(thing)
        if DELETES_ARRAYS in self._names and issubclass(kind, jax.Array):
            return stand_ins.copy_of_array(thing)
        if role is not Role.COPIED or thing in self._pinned:
            return thing
        made = self._copy_function(thing) if kind is types.FunctionType else empty_like(thing)
        self.has_copies = True
        self._unfilled.append(functools.partial(self._fill, thing, made))
        attributes = dict_of(thing)
        if attributes is thing or attributes in self._reached or attributes in self._pinned:
            self._share_attributes(attributes, made, is_itself=attributes is thing)
        return made

    def _share_attributes(self, attributes: dict[str, Any], made: Any, *, is_itself: bool) -> None:
        """For an object whose ``__dict__`` is also held as a dict, as ``vars(args)`` gives it."""
        try:
            object.__setattr__(made, "__dict__", made if is_itself else self._copy(attributes))
        except AttributeError:  # a `SimpleNamespace` keeps its own
            self._needs_originals = True

    def _fill(self, thing: Any, made: Any) -> None:
        state = state_of(thing).map(self._copy)
        if "id" in self._names:  # a table may know the originals by their ids
            numbers = (value for value in state.values() if type(value) is int)
            self._needs_originals |= any(number in self._reached.things for number in numbers)
        write = functools.partial(write_state, made, state_of(made), state)
        keys = state.items[::2] if issubclass(type(thing), dict) else state.items
        if issubclass(type(thing), dict | set) and not are_atoms(keys):
            self._unfilled_tables.append(write)
        else:
            write()

    def _copy_function(self, function: types.FunctionType) -> types.FunctionType:
        own = unintercepted(function)
        closure = tuple(map(self._copy, own.__closure__ or ()))
        if not is_users_function(own):
            return copy_function(own, closure=closure)
        originals = own.__globals__
        if id(originals) not in self._copied_globals:
            self._copied_globals[id(originals)] = dict(originals), dict(originals)
        copied, at_first = self._copied_globals[id(originals)]

        def fill() -> None:
            for name in names_in(own.__code__, originals) & at_first.keys():
                if copied.get(name) is at_first[name]:
                    copied[name] = at_first[name] = self._copy(at_first[name])

        self._unfilled.append(fill)
        return copy_function(own, copied, closure)

    def _rebuild(self, thing: Any) -> Any:
        kind: Any = type(thing)
        parts = parts_of(thing)
        if are_same(parts, new := list(map(self._copy, parts))):
            return thing
        if kind is types.MethodType:
            return types.MethodType(*new)
        if kind is functools.partial:
            keywords = {name: self._copy(value) for name, value in thing.keywords.items()}
            return functools.partial(new[0], *new[1 : 1 + len(thing.args)], **keywords)
        if issubclass(kind, tuple):
            return tuple.__new__(kind, new[:-1])
        return getattr(new[0], thing.__name__)

    def _replace(self, thing: Any) -> Any:
        if issubclass(type(thing), np.ndarray):
            return self._copy_array(thing)
        self.has_copies = True
        if is_large(thing):
            return stand_ins.lazy_copy(thing, lambda item: self.copy([item])[0])
        if stand_ins.is_console(thing) or self._undo.save_position(thing):
            return thing
        if not stand_ins.is_outside_resource(type(thing)):
            with contextlib.suppress(Exception):  # its class may refuse in any way
                return self._copy_as_pickle_would(thing)
            if not hasattr(type(thing), "__next__"):
                return thing
        return stand_ins.Untouchable(thing, self._guard)

    def _copy_array(self, array: Any) -> Any:
        if not array.flags.writeable:
            return array
        self.has_copies, base = True, array.base
        if not isinstance(base, np.ndarray):
            return array.copy("K") if self._can_afford(array) else stand_ins.read_only(array)
        # A view of the copy, so that a write through one name still shows through the other.
        whole = self._copy(base)
        if whole is base and base in self._pinned:
            self._pin([array], ())
            return array
        is_plain = type(array) is np.ndarray and base.flags.forc and not array.dtype.hasobject
        if whole is base or not (is_plain and whole.flags.writeable):
            return stand_ins.read_only(array)
        offset = array.ctypes.data - base.ctypes.data
        return np.ndarray(array.shape, array.dtype, whole, offset, array.strides)

    def _copy_as_pickle_would(self, thing: Any) -> Any:
        """For a class that is written in C, such as an iterator or a block of a ``DataFrame``."""
        # The parts of some objects are made anew each time, and have such parts in turn.
        if not self._can_afford(thing) or self._depth >= _DEEPEST_PICKLE:
            return thing
        if issubclass(type(thing), RANDOM) or hasattr(type(thing), "__deepcopy__"):
            return copy.deepcopy(thing)
        self._copies[id(thing)] = thing, thing  # its parts may refer back to it
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # since Python 3.12, for those of `itertools`
            recipe = thing.__reduce_ex__(4)
            if isinstance(recipe, str):  # the name of a singleton
                return thing
            self._depth += 1
            try:
                parts = self.copy(recipe[1:3])
            finally:
                self._depth -= 1
            return copy.copy(_Recipe((recipe[0], *parts, *recipe[3:])))


class _Recipe:
    """A result of ``__reduce_ex__``, from which ``copy.copy`` builds an object."""

    def __init__(self, recipe: tuple[Any, ...]) -> None:
        self._recipe = recipe

    def __reduce_ex__(self, _protocol: object) -> tuple[Any, ...]:
        return self._recipe
