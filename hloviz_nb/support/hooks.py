"""Ways to be told of an import or a call in code that is not ours."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import inspect
import logging
import sys
import threading
import types
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec
from typing import Any

from .package import PACKAGE_NAME

Handler = Callable[..., Any]
"""Is called in place of a function, with that function and then its arguments."""

_lock = threading.RLock()
_handlers: dict[tuple[object, str], list[Handler]] = {}
_restorers: dict[tuple[object, str], Callable[[], None]] = {}
_originals: dict[types.FunctionType, types.FunctionType] = {}


@contextlib.contextmanager
def if_possible(on_failure: Callable[[], None] = lambda: None) -> Iterator[None]:
    """For work that must never fail the user's code. An error ends it, and is only logged."""
    try:
        yield
    except Exception:
        logging.getLogger(PACKAGE_NAME).debug("A detail was left out.", exc_info=True)
        on_failure()


def when_imported(name: str, callback: Callable[[], None]) -> None:
    """Calls back now if the module is imported, and otherwise right after its import."""
    callback = if_possible()(callback)
    if name in sys.modules:
        callback()
    else:
        sys.meta_path.insert(0, _ImportListener(name, callback))


class _ImportListener:
    """An import finder that only tells when one module has been imported."""

    def __init__(self, name: str, callback: Callable[[], None]) -> None:
        self._name, self._callback = name, callback
        self._is_finding = False

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name != self._name or self._is_finding:
            return None
        self._is_finding = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_finding = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def exec_module(module: types.ModuleType) -> None:
                execute(module)
                # A loader may serve other modules too.
                if module.__name__ == name and self in sys.meta_path:
                    sys.meta_path.remove(self)
                    self._callback()

            spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec


def patched(owner: object, name: str, handler: Handler) -> contextlib.AbstractContextManager[None]:
    """Routes calls of a module's function, or of a class's method or property, to ``handler``.

    Nothing happens if there is no such attribute, so a library's private name may go away.
    """

    def install(call: Callable[..., Any]) -> Callable[[], None]:
        old = vars(owner)[name]
        function: Any = old.fget if isinstance(old, property) else old

        @functools.wraps(function)
        def new(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            return call(function, *args, **kwargs)

        setattr(owner, name, property(new) if isinstance(old, property) else new)
        return lambda: setattr(owner, name, old)

    exists = name in getattr(owner, "__dict__", ())
    return _handled((owner, name), handler, install) if exists else contextlib.nullcontext()


def intercepted(
    function: types.FunctionType, handler: Handler
) -> contextlib.AbstractContextManager[None]:
    """Routes every call of a Python function to ``handler``, whoever holds the function.

    Only its code is exchanged, so it stays the same object, and nothing is left behind in the
    dicts and closures that it is put into meanwhile.
    """

    def install(call: Callable[..., Any]) -> Callable[[], None]:
        original = _originals[function] = copy_function(function)
        code = _forwarding_code(
            _Forward(_call_as_given, call, function, original), original.__code__
        )
        function.__code__ = code
        vars(function).setdefault("__wrapped__", original)  # for `inspect.getsource`

        def restore() -> None:
            del _originals[function]
            if function.__code__ is code:  # `%autoreload` may have given it newer code
                function.__code__ = original.__code__
            if vars(function).get("__wrapped__") is original:
                del vars(function)["__wrapped__"]

        return restore

    return _handled((function, "__code__"), handler, install)


def unintercepted(function: types.FunctionType) -> types.FunctionType:
    """The function, or while it is intercepted, a copy that has its own code."""
    original = _originals.get(function, function)
    if original is not function:
        original.__defaults__ = function.__defaults__
        original.__kwdefaults__ = function.__kwdefaults__
    return original


def copy_function(
    function: types.FunctionType,
    variables: dict[str, Any] | None = None,
    closure: tuple[types.CellType, ...] | None = None,
) -> types.FunctionType:
    copy = types.FunctionType(
        function.__code__,
        function.__globals__ if variables is None else variables,
        function.__name__,
        function.__defaults__,
        closure or function.__closure__,
    )
    for name in ("__kwdefaults__", "__qualname__", "__module__", "__doc__"):
        setattr(copy, name, getattr(function, name))
    vars(copy).update(vars(function))
    return copy


@contextlib.contextmanager
def _handled(
    key: tuple[object, str],
    handler: Handler,
    install: Callable[[Callable[..., Any]], Callable[[], None]],
) -> Iterator[None]:
    """The first handler installs the hook and the last removes it, so they may end in any order."""

    def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        for each in _handlers.get(key, ()):
            function = functools.partial(each, function)
        return function(*args, **kwargs)

    with _lock:
        if key not in _handlers:
            _restorers[key] = install(call)
        _handlers[key] = [*_handlers.get(key, ()), handler]
    try:
        yield
    finally:
        with _lock:
            others = _handlers[key].copy()
            others.remove(handler)
            _handlers[key] = others
            if not others:
                del _handlers[key]
                _restorers.pop(key)()


class _Forward(functools.partial[Any]):
    """The call that forwarding code makes. It pickles as the function itself."""

    def __reduce__(self) -> tuple[Any, ...]:
        # cloudpickle stores a notebook's function with its code, which holds this as a constant.
        return functools.partial, (self.args[-1],)


def _call_as_given(
    call: Callable[..., Any],
    function: types.FunctionType,
    original: types.FunctionType,
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """Passes a call on, without the defaults that Python has filled in."""
    __tracebackhide__ = True
    defaults = original.__defaults__ = function.__defaults__
    keywords = original.__kwdefaults__ = function.__kwdefaults__
    if defaults and len(args) == original.__code__.co_argcount:
        for default in reversed(defaults):
            if not args or args[-1] is not default:
                break
            args = args[:-1]
    if keywords:
        kwargs = {k: v for k, v in kwargs.items() if k not in keywords or v is not keywords[k]}
    return call(original, *args, **kwargs)


def _forwarding_code(target: Callable[..., Any], like: types.CodeType) -> types.CodeType:
    """Code that calls ``target``, and has the parameters and free variables of ``like``."""
    bare = types.FunctionType(like, {}, closure=tuple(types.CellType() for _ in like.co_freevars))
    signature = inspect.signature(bare)
    forms = {"VAR_POSITIONAL": "*{0}", "KEYWORD_ONLY": "{0}={0}", "VAR_KEYWORD": "**{0}"}
    passed = (forms.get(p.kind.name, "{0}").format(p.name) for p in signature.parameters.values())
    free = ", ".join(like.co_freevars)
    source = f"""\
def outer({free}):
    def forward{signature}:
        {f"nonlocal {free}" if free else ""}
        __tracebackhide__ = True
        __target__ = "the target"
        return __target__({", ".join(passed)})
    return forward.__code__"""
    scope: dict[str, Any] = {}
    exec(compile(source, f"{__file__}/<forward>", "exec"), scope)
    code: types.CodeType = scope["outer"](*like.co_freevars)
    constants = tuple(target if value == "the target" else value for value in code.co_consts)
    return code.replace(co_consts=constants, co_name=like.co_name)
