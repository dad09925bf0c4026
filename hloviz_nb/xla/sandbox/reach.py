"""Finds the objects and the global variables that some code can get to."""

from __future__ import annotations

import dis
import sys
import threading
import types
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from traceback import walk_stack
from typing import Any

from ...support.hooks import unintercepted
from ..private.frames import is_user_file
from .objects import (
    Role,
    are_atoms,
    is_users_function,
    is_users_module,
    named_parts_of,
    parts_of,
    role_of,
)

DELETES_ARRAYS = "delete()"
"""It is among the names of code that has ``x.delete()`` in it."""
UFUNC_AT = "at()"
"""Likewise for ``np.add.at(...)``, which writes even to a read-only array."""


class Reach:
    """The objects that can be reached from some roots. It grows as roots are added.

    Of a module's variables, only those count that the code names.
    """

    def __init__(self, names: set[str], parts: Callable[[Any], list[Any]] = parts_of) -> None:
        self.things: dict[int, Any] = {}
        """By id. The shared ones are left out."""
        self.variables: dict[int, tuple[dict[str, Any], set[str]]] = {}
        """By the id of a module's globals: those globals, and the names that are used of them."""
        self.new_variables: list[tuple[dict[str, Any], str]] = []
        """Those that were found since a caller last emptied this list."""
        self._names = names
        """All that the code names, since a module may be passed around before it is read."""
        self._parts = parts
        self._modules: list[types.ModuleType] = []
        self._size_when_searched = 0, 0

    def __contains__(self, thing: Any) -> bool:
        return id(thing) in self.things

    def add(self, roots: Iterable[Any]) -> list[tuple[Any, Role]]:
        """Returns the objects that are new."""
        found: list[tuple[Any, Role]] = []
        pending = list(roots)
        while pending or (pending := self._in_modules()):
            thing = pending.pop()
            if id(thing) in self.things or (role := role_of(thing)) is Role.SHARED:
                continue
            self.things[id(thing)] = thing
            found.append((thing, role))
            if role is Role.REPLACED:
                continue
            if not are_atoms(parts := self._parts(thing)):
                pending += parts
            if is_users_function(thing):
                pending += self.named_by(unintercepted(thing).__code__, thing.__globals__)
            elif is_users_module(thing):
                self._modules.append(thing)
        return found

    def named_by(self, code: types.CodeType, variables: dict[str, Any]) -> list[Any]:
        """The globals that some code names, and the user's modules that it may import."""
        names = names_in(code, variables)
        self._names |= names
        modules = filter(is_users_module, map(sys.modules.get, names - variables.keys()))
        return [*self._use(variables, names), *modules]

    def uses(self, variables: dict[str, Any], name: str) -> bool:
        return name in self.variables.get(id(variables), ({}, ()))[1]

    def _in_modules(self) -> list[Any]:
        size = len(self._modules), len(self._names)
        if size == self._size_when_searched:
            return []
        self._size_when_searched = size
        every = map(vars, self._modules)
        return [v for each in every for v in self._use(each, each.keys() & self._names)]

    def _use(self, variables: dict[str, Any], names: set[str]) -> list[Any]:
        _, used = self.variables.setdefault(id(variables), (variables, set()))
        new = names - used
        used |= new
        self.new_variables += [(variables, name) for name in sorted(new)]
        return [variables[name] for name in new if name in variables]


def unpinned_parts_of(thing: Any) -> list[Any]:
    return [] if role_of(thing) is Role.PINNED else parts_of(thing)


def names_in(code: types.CodeType, variables: dict[str, Any]) -> set[str]:
    """The names of globals and attributes in some code, also as in ``getattr(module, "name")``."""
    names = set(_words_in(code))
    if not names.isdisjoint(("globals", "eval", "exec")):
        names |= {name for name in variables if not name.startswith("_")}
    return {name for name in names if not name.startswith("__")}


def _words_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    if "delete" in code.co_names:
        steps = [step for step in dis.get_instructions(code) if step.opname != "PRECALL"]
        calls = (a for a, b in pairwise(steps) if b.opname.startswith("CALL") and not b.arg)
        yield from (DELETES_ARRAYS for step in calls if step.argval == "delete")
    if "at" in code.co_names:
        steps = [step for step in dis.get_instructions(code) if step.argval == "at"]
        yield from (UFUNC_AT for s in steps if s.opname == "LOAD_METHOD" or "NULL" in s.argrepr)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _words_in(constant)
        elif isinstance(constant, str) and constant.isidentifier():
            yield constant


def reach_of_other_threads() -> tuple[Reach, set[str]]:
    """What the code that other threads are in can get to by the names in it, and those names."""
    tops = (top for n, top in sys._current_frames().items() if n != threading.get_ident())
    frames = [frame for top in tops for frame, _ in walk_stack(top)]
    names = {name for frame in frames for name in frame.f_code.co_names}
    while True:  # each method that is reached names more
        count, reach = len(names), Reach(names, lambda thing: named_parts_of(thing, names))
        for frame in frames:
            if is_user_file(frame.f_code.co_filename):
                reach.add(reach.named_by(frame.f_code, frame.f_globals))
            if frame.f_code.co_name != "<module>":
                reach.add(list(frame.f_locals.values()))
        if len(names) == count:
            return reach, names
