"""Times the same work in a real kernel, with and without a view."""

from __future__ import annotations

import contextlib
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path

from jupyter_client.manager import start_new_kernel

_SETUP = """\
%load_ext hloviz_nb
import gc, time, jax, jax.numpy as jnp
from hloviz_nb import show_hlo
from workloads import gpt
x = jnp.ones(8)
params = {f"w{n}": x + n for n in range(200)}
small = jax.jit(lambda x: x + 1)
large = jax.jit(lambda params: jax.tree.map(lambda w: w * 0.9, params))
def plain(f, x): return f(x)
"""
_TIMED = """\
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
times = []
for _ in range(7):
    start = time.perf_counter()
    for _ in range({count}):
        result = {call}
    jax.block_until_ready(result)
    times.append((time.perf_counter() - start) / {count})
best = min(times)
"""
_ONCE = """\
jax.clear_caches()
f, args = {workload}
gc.collect()  # or an earlier view's garbage would count against the plain compile
start = time.perf_counter()
{call}
best = time.perf_counter() - start
"""
_ROUNDS = 5


@contextlib.contextmanager
def _kernel() -> Iterator[Callable[[str], float]]:
    """Gives a function that runs a cell, and returns the value that it left in ``best``."""
    manager, client = start_new_kernel(cwd=str(Path(__file__).parent))

    def run(code: str) -> float:
        reply = client.execute_interactive(
            code, user_expressions={"best": "best"}, output_hook=lambda _: None
        )
        return float(reply["content"]["user_expressions"]["best"]["data"]["text/plain"])

    try:
        run(f"{_SETUP}best = 0")
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def seconds_per_call(cases: list[tuple[str, str, int]]) -> list[tuple[float, float]]:
    """For each first line, call and count: the best time without that line, and with it."""
    results = []
    with _kernel() as run:
        for line, call, count in cases:
            cell = _TIMED.format(call=call, count=count)
            rounds = [(run(cell), run(f"{line}\n{cell}")) for _ in range(_ROUNDS)]
            plain, watched = map(min, zip(*rounds, strict=True))
            results.append((plain, watched))
    return results


def seconds_to_compile_and_to_show(workload: str) -> tuple[float, float]:
    """The median times of a cold lower and compile, and of ``show_hlo``, after a first view."""
    calls = "jax.jit(f).lower(*args).compile()", "show_hlo(f, *args)"
    cells = [_ONCE.format(workload=workload, call=call) for call in calls]
    with _kernel() as run:
        run("show_hlo(jnp.sin, x)")
        rounds = [list(map(run, cells)) for _ in range(_ROUNDS)]
    compiling, showing = map(statistics.median, zip(*rounds, strict=True))
    return compiling, showing
