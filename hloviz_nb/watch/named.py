"""Follows the functions that the user named, jitted or not. Importing this does not import JAX."""

from __future__ import annotations

import contextlib
import functools
import inspect
import operator
import sys
import threading
import types
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..support.hooks import if_possible, intercepted
from ..xla.tracing.calls import Call, find_jitted, find_python_function, is_method, layers_of
from ..xla.watching.events import is_ours
from .session import Watch

if TYPE_CHECKING:
    from ..xla.private.dispatch import Dispatch
    from ..xla.private.jit import JitCall
    from .recordings import Recordings


_MOST_FOLLOWED = 256
"""A loop can define a function of the same name any number of times."""


class NamedFunctions:
    """The functions that ``%%hlo f g`` names. It gives their programs to a watch."""

    def __init__(self, names: Sequence[str], namespace: Mapping[str, Any], watch: Watch) -> None:
        self.called: set[str] = set()
        self._names = names
        self._namespace = namespace
        self._watch = watch
        self._hooks = contextlib.ExitStack()
        self._followed: dict[Hashable, object] = {}
        self._jaxprs: dict[int, object] = {}
        self._latest: tuple[object, bool] = None, False
        watch.name_program = self._name_program

    def start(self) -> None:
        self._watch.with_jax(self._listen_for_inner_calls)
        self.refresh()

    def stop(self) -> None:
        self._hooks.close()

    def refresh(self) -> None:
        """Follows each function that a name now refers to, or whose ``__name__`` it is."""
        self._latest = None, False
        own = [v for v in list(self._namespace.values()) if type(v) is types.FunctionType]
        for function in (*map(self._look_up, self._names), *own):
            self.follow(function)

    def follow(self, function: Any) -> None:
        """Has calls of ``function`` recorded, if it is named and will not be jitted."""
        # A loop gets here before each call.
        if function is self._latest[0] and _is_jit_disabled() == self._latest[1]:
            return
        self._latest = function, _is_jit_disabled()
        with if_possible():
            jitted = find_jitted(function)
            if jitted and not _is_jit_disabled():
                return
            names = self._names_of(function)
            plain = layers_of(jitted.function)[-1] if jitted else function
            if names and (found := find_python_function(plain)):
                self._intercept(found, names, _shown_name(Call(function).name, names))

    def _names_of(self, function: Any) -> list[str]:
        """Which of the names that the user gave refer to ``function``."""
        is_routine = type(function) is types.FunctionType or is_method(function)
        own_name = Call(function).name if is_routine else None
        return [
            name
            for name in self._names
            if name.rpartition(".")[2] == own_name
            or (function is not None and self._look_up(name) is function)
            or (is_method(function) and _is_same_method(self._look_up(name), function))
        ]

    def _look_up(self, dotted_name: str) -> object:
        first, *attributes = dotted_name.split(".")
        with contextlib.suppress(Exception):  # a property of the user's may raise anything
            found = functools.reduce(getattr, attributes, self._namespace.get(first))
            return None if isinstance(found, type) else found
        return None

    def _names_of_jitted(self, function: Any, own_name: str) -> list[str]:
        """``function`` is what was given to ``jax.jit``, or a library's wrapper of that."""
        layers = layers_of(function)

        def is_it(named: object) -> bool:
            jitted = find_jitted(named)
            inner = layers_of(jitted.function)[:2] if jitted else [named]
            return named is not None and any(a is b for a in inner for b in layers)

        return [
            n for n in self._names if n.rpartition(".")[2] == own_name or is_it(self._look_up(n))
        ]

    def _name_program(self, dispatch: Dispatch) -> str | None:
        names = self._names_of_jitted(dispatch.call and dispatch.call.function, dispatch.name)
        self.called.update(names)
        return replace(dispatch, name=_shown_name(dispatch.name, names)).label if names else None

    def _listen_for_inner_calls(self) -> contextlib.AbstractContextManager[None]:
        """A jitted function that is called inside another has no program, so it gets its own."""
        from ..xla.lowering import lower_call
        from ..xla.private.jit import is_tracing, jit_again, reporting_jit_calls
        from ..xla.tracing.jitting import without_tracers

        def report(jit_call: JitCall) -> None:
            if is_ours() or id(jit_call.jaxpr) in self._jaxprs or not is_tracing():
                return
            own_name = Call(jit_call.function).name
            names = self._names_of_jitted(jit_call.function, own_name)
            if names and len(self._jaxprs) < _MOST_FOLLOWED:
                self._jaxprs[id(jit_call.jaxpr)] = jit_call.jaxpr
                self.called.update(names)
                jitted = jit_again(jit_call.function, jit_call.options)
                call = without_tracers(Call(jitted, jit_call.args, jit_call.kwargs))
                lower = functools.partial(lower_call, call, lambda _: None)
                name = _shown_name(own_name, names)
                self._watch.add(name, name, lower, call, is_part=True)

        return reporting_jit_calls(report)

    def _intercept(self, found: Call, names: list[str], name: str) -> None:
        function, bound = found.function, found.args
        key = function, *map(id, bound), *map(id, found.kwargs.values())
        is_resumable = inspect.isgeneratorfunction(function) or inspect.iscoroutinefunction(
            function
        )
        if key in self._followed or is_resumable or len(self._followed) >= _MOST_FOLLOWED:
            return
        self._followed[key] = found
        running: set[int] = set()  # the threads that are in a call, whose recursion is part of it

        @functools.cache
        def recordings() -> Recordings:
            from .recordings import Recordings

            self.called.update(names)
            return Recordings(name, self._watch)

        def on_call(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            thread = threading.get_ident()
            is_on_other_object = len(args) < len(bound) or not all(map(operator.is_, args, bound))
            if is_on_other_object or thread in running or is_ours() or "jax" not in sys.modules:
                return original(*args, **kwargs)
            running.add(thread)
            try:
                work = functools.partial(original, *args, **kwargs)
                return recordings().run(Call(function, args, kwargs, len(bound)), work)
            finally:
                running.discard(thread)

        self._hooks.enter_context(intercepted(function, on_call))


def _is_jit_disabled() -> bool:
    config = getattr(sys.modules.get("jax"), "config", None)
    return bool(config and config.jax_disable_jit)


def _shown_name(own_name: str, names: Sequence[str]) -> str:
    return names[0] if own_name == "<lambda>" and names else own_name


def _is_same_method(a: Any, b: Any) -> bool:
    return is_method(a) and a.__self__ is b.__self__ and a.__func__ is b.__func__
