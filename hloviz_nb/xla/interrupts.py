"""Lets the user interrupt Python while XLA compiles."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from .private.settings import capture_thread_settings

T = TypeVar("T")


def interruptibly(work: Callable[[], T]) -> T:
    """XLA cannot be stopped, so an interrupt ends only the wait, and the work runs to its end."""
    __tracebackhide__ = True
    return wait_for(start_thread(work))


def start_thread(work: Callable[[], T]) -> Future[T]:
    apply_settings = capture_thread_settings()
    future: Future[T] = Future()

    def run() -> None:
        __tracebackhide__ = True
        try:
            apply_settings()
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="hloviz-compile").start()
    return future


def wait_for(future: Future[T]) -> T:
    __tracebackhide__ = True
    # On Windows only a wait with a timeout lets an interrupt through.
    while not wait([future], timeout=0.1).done:
        pass
    if error := future.exception():
        raise error
    return future.result()
