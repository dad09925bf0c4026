"""Runs a program under ``jax.profiler``, to time each instruction."""

from __future__ import annotations

import contextlib
import math
import statistics
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np

from ..compilation.backend import Runner
from ..compilation.kernels import Timings
from ..compilation.stages import HloText
from ..errors import HloError, NotRunError
from ..support.units import format_bytes
from ..xplane.launches import DeviceEvents, Launches, read_events
from ..xplane.planes import planes_in
from ..xplane.timings import sums_by_name, timings_of
from .private.backends import meet_processes
from .private.executables import jax_stage, processes_of
from .private.jit import is_tracing
from .runner import explaining_misfit

_RECORD_IT = "Record your own steps with jax.profiler.trace(folder), and use load_hlo(folder)."
_MAX_RUNS = 10
_SHARED_RUNS = 3
_SECONDS_TO_MEET = 10
_TIME_BUDGET_SECONDS = 0.5
_MAX_EVENTS = 50_000
_MAX_LAUNCHES = 200_000
"""A run that starts more kernels is sampled, since its whole trace would take gigabytes."""
_FASTEST_LAUNCH = 2e-7
_PROFILER_SLOWDOWN = 5
_SAMPLES = 16
_SAMPLE_SECONDS = 0.005


def check_can_profile() -> None:
    if jax.__version_info__ < (0, 7) and jax.default_backend() == "cpu":
        raise HloError(
            f"JAX {jax.__version__} does not time the kernels of a CPU. "
            'Upgrade with: pip install --upgrade "jax>=0.7"'
        )
    if is_tracing():
        raise HloError("Nothing can be timed inside jit, grad or vmap. Profile the outer function.")


def measure(
    runner: Runner,
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any],
    hlo: HloText,
    launches: float | None,
) -> Timings:
    """Times a few runs without the profiler, then each instruction under it.

    ``launches`` is how many kernels one run starts, if that is known. Each launch is an event in
    the trace, and events are slow to read, so it limits how many runs are profiled.
    """
    check_can_profile()

    def run() -> float:
        with _explaining_failure(runner):
            work = runner.prepare(args, kwargs)
            start = time.perf_counter()
            jax.block_until_ready(work())
            return time.perf_counter() - start

    processes = processes_of(runner.executable)
    is_shared = len(processes) > 1
    with explaining_misfit():
        if is_shared:
            with _explaining_failure(runner):
                _meet(processes, lambda: runner.prepare(args, kwargs), launches)
        run()
    wall_times = [run()]
    # Processes must make the same runs, so none of them may go by its own clock.
    while len(wall_times) < (_SHARED_RUNS if is_shared else _MAX_RUNS) and (
        is_shared or sum(wall_times) < _TIME_BUDGET_SECONDS
    ):
        wall_times.append(run())
    wall = statistics.median(wall_times)
    expected = wall / _FASTEST_LAUNCH if launches is None else launches
    if expected > _MAX_LAUNCHES and not is_shared:
        sampled = _sample(run, wall, hlo)
        if launches or sum(sampled.launches.values()) * _PROFILER_SLOWDOWN > _MAX_LAUNCHES:
            return sampled
    runs = (
        1 if launches is None else max(1, min(len(wall_times), int(_MAX_EVENTS / (launches + 1))))
    )
    with tempfile.TemporaryDirectory(prefix="hloviz-") as folder:
        with profiling(folder):
            for _ in range(runs):
                run()
        found = next(_launches_in(Path(folder), hlo), None)
    if found is None:
        return Timings({}, {}, wall, runs)
    timings = timings_of(*found, hlo)
    # On a CPU the profiler stretches the gaps between kernels, so its timeline would mislead.
    typical_run = timings.typical_run if timings.is_on_accelerator else ()
    return timings._replace(wall_seconds=wall, runs=runs, typical_run=typical_run)


@contextlib.contextmanager
def _explaining_failure(runner: Runner) -> Iterator[None]:
    try:
        yield
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise NotRunError(f"A run failed: {str(error).strip().splitlines()[0]}") from None
        infos = jax.tree.leaves(jax_stage(runner.executable).args_info)
        donated = sum(math.prod(i.shape) * i.dtype.itemsize for i in infos if i.donated)
        copy = f" beside a copy of the {format_bytes(donated)} that it donates" if donated else ""
        raise NotRunError(f"A run does not fit in memory{copy}. {_RECORD_IT}") from None


def _meet(processes: list[int], prepare: Callable[[], object], launches: float | None) -> None:
    """Returns once every process is ready to run. A process that ran alone would wait for ever."""
    if (launches or 0) > _MAX_LAUNCHES:
        raise NotRunError(f"It spans processes, and starts too many kernels to trace. {_RECORD_IT}")
    with tempfile.TemporaryDirectory(prefix="hloviz-") as folder, profiling(folder):
        prepare()  # whatever can fail on one process alone must do so before the others start
    if not meet_processes(processes, _SECONDS_TO_MEET):
        raise NotRunError(
            f"It spans {len(processes)} processes, and not all of them asked for a profile within "
            f"{_SECONDS_TO_MEET} s. Make the same call in each."
        )


def _sample(run: Callable[[], float], wall: float, hlo: HloText) -> Timings:
    """Runs the program again and again, while another thread profiles short stretches of it."""

    def profile_stretches(folder: str) -> float:
        seen = 0.0
        for n in range(_SAMPLES):
            if stopped.wait(wall / _SAMPLES):
                break
            with profiling(f"{folder}/{n}"):
                start = time.perf_counter()
                stopped.wait(_SAMPLE_SECONDS)
                seen += time.perf_counter() - start
        return seen

    stopped = threading.Event()
    with tempfile.TemporaryDirectory(prefix="hloviz-") as folder, ThreadPoolExecutor(1) as pool:
        sampling = pool.submit(profile_stretches, folder)
        try:
            while not sampling.done():
                run()
        finally:
            stopped.set()
        seconds: dict[str, float] = defaultdict(float)
        launches: dict[str, float] = defaultdict(float)
        for events, found in _launches_in(Path(folder), hlo):
            runs = sampling.result() / wall * len(np.unique(found["device"]))
            for name, time_taken, count in sums_by_name(found, list(events.instructions), runs):
                seconds[name] += time_taken
                launches[name] += count
    return Timings(dict(seconds), dict(launches), wall, runs=1, is_sampled=True)


def _launches_in(folder: Path, hlo: HloText) -> Iterator[tuple[DeviceEvents, Launches]]:
    """For each trace in which the module ran, its launches."""
    for path in folder.rglob("*.xplane.pb"):
        events = read_events(planes_in(path.read_bytes()))
        modules = [n for key, n in events.modules.items() if key.name == hlo.module.name]
        if len(found := events.launches[np.isin(events.launches["module"], modules)]):
            yield events, found


@contextlib.contextmanager
def profiling(folder: str) -> Iterator[None]:
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    # Storing the HLO of every live program is slow. Only libtpu may need it, to name its events.
    options.enable_hlo_proto = jax.default_backend() == "tpu"
    try:
        jax.profiler.start_trace(folder, profiler_options=options)
    except RuntimeError as error:
        raise HloError(f"Cannot start the profiler. Stop any other trace first. {error}") from None
    try:
        yield
    finally:
        jax.profiler.stop_trace()
