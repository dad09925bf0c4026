"""A cell does the same under each magic and option, and what it has shown is not lost."""

import jax
import pytest
from support.helpers import can_profile

pytestmark = pytest.mark.default_gc

STATE = """\
import numpy as np
from jax.experimental import io_callback
batches, fired = iter(range(100)), []
scalar = jax.ShapeDtypeStruct((), "float32")
class Model: pass
model = Model(); model.w = jnp.ones((64, 64))
def note(value): fired.append(float(value))
def square(value):
    fired.append("pure")
    return value * value
@functools.partial(jax.jit, donate_argnums=0)
def inner(a):
    BODY
    return a + 1
def step(a):
    model.w = model.w * 0.5 + a.sum()
    return inner(a + 0)
def outcome(result):
    jax.effects_barrier(); gc.collect()
    live = sum(array.nbytes for array in jax.live_arrays()) - live_before
    return result.tolist(), float(model.w[0, 0]), fired, next(batches), live
gc.collect(); live_before = sum(array.nbytes for array in jax.live_arrays())"""
BODIES = {
    "io_callback": "a = a * io_callback(lambda: np.float32(next(batches)), scalar)",
    "pure_callback": "a = a * jax.pure_callback(square, scalar, a[0, 0])",
    "logging": "jax.debug.callback(note, a[0, 0]); io_callback(note, None, a[0, 1], ordered=True)",
    "print": "jax.debug.print('at {}', a[0, 0])",
}
CALLS = "for n in (1, 2): y = step(x * n)\njax.effects_barrier()"
OPTIONS = ["", "--profile", "--passes", "--stage lowered", "--machine-code"]
FORMS = ["%%hlo", "%%hlo step", "%%hlo step(x)", "%%hlo inner(x)"]
CASES = [
    *((f"{form} --profile", body) for form in FORMS for body in BODIES),
    *((f"{form} {OPTIONS[n % 5]}", "logging") for n, form in enumerate(FORMS * 2) if n % 5 != 1),
]


@pytest.mark.parametrize(("line", "body"), CASES)
def test_values_callbacks_and_live_arrays_are_the_same(kernel, line, body):
    if "--profile" in line and jax.__version_info__ < (0, 7):
        pytest.skip("this JAX cannot profile")
    outcomes = []
    for first_line in ("pass", line):
        kernel.ok("y = model = None")
        kernel.ok(STATE.replace("BODY", BODIES[body]))
        result = kernel.ok(f"{first_line}\n{CALLS}")
        *values, fired, batch, live = kernel.value("outcome(y)")
        outcomes.append((values, sorted(map(str, fired)), batch, result.text, live // 2**12))
    assert outcomes[1] == outcomes[0]
    program = result.programs[0]
    if "--profile" in line and body in ("logging", "print"):
        assert program["stages"][-1]["time"]["wallSeconds"] > 0
    elif "--profile" in line:
        assert f"Not profiled. Each run would fire its `{body}` again" in program["notes"][-1]


@can_profile
def test_an_error_check_that_does_not_fire_is_profiled(kernel):
    cell = "%%hlo --profile\nimport equinox\nequinox.filter_jit(equinox.error_if)(x, x < 0, 'no')"
    assert kernel.ok(cell).programs[0]["stages"][-1]["time"]["wallSeconds"] > 0


def test_a_named_function_keeps_its_signature_and_follows_its_defaults(kernel):
    kernel.ok("""\
%%hlo scale
import inspect
def scale(a, /, k=2, *rest, shift=0, **more): return a * k + shift
scale.__defaults__, scale.__kwdefaults__ = (5,), {"shift": 1}
spec = inspect.getfullargspec(scale)[:5]
seen = float(scale(x)[0, 0]), float(scale(x, k=3, other=0)[0, 0]), spec""")
    assert kernel.value("seen") == (6, 4, (["a", "k"], "rest", "more", (5,), ["shift"]))


TRAIN = """\
@jax.jit
def step(w, a):
    return w - jax.grad(lambda w: jax.nn.logsumexp(jnp.tanh(a @ w) @ w))(w)
def train(w, steps):
    for _ in range(steps):
        w = step(w, x)
    return w
"""


def test_a_training_loop_shows_its_step_once(kernel):
    counts = []
    for steps in (1, 100, 3000):
        cell = f"%%hlo train --stage lowered -o p\n{TRAIN}_ = train(jnp.eye(3), {steps})"
        [program] = kernel.ok(cell).programs
        counts.append(kernel.value("p.cost().flops"))
        assert ("one trip" in " ".join(program["notes"])) == (steps > 1)
    assert counts == [counts[0]] * 3


def test_a_stack_of_jitted_layers_is_shown_whole(kernel):
    kernel.ok("""\
%%hlo model -o p --stage lowered
layer = jax.jit(lambda a, w, b: jax.nn.softmax(jnp.tanh(a @ w + b)) / jnp.std(a))
def model(a, layers):
    for w, b in layers:
        a = layer(a, w, b)
    return a
_ = model(x, [(jnp.eye(3) * n, jnp.ones(3) * n) for n in range(96)])""")
    assert kernel.value("p.text('jaxpr').count('name=<lambda>')") == 96


@pytest.mark.parametrize(("line", "name"), [("%%hlo", "double"), ("%%hlo loop --passes", "loop")])
def test_a_cell_that_is_stopped_shows_what_it_saw(kernel, line, name):
    result = kernel.run(f"""\
{line}
import os, signal, threading
def loop(a):
    a = double(a)
    os.kill(os.getpid(), signal.SIGINT)
    threading.Event().wait()
loop(x)""")
    assert "KeyboardInterrupt" in result.errors[0]
    assert [program["name"] for program in result.programs] == [name]


@pytest.mark.parametrize("line", ["%%hlo", "%%hlo f"])
def test_a_cell_may_reset_the_namespace(kernel, line):
    result = kernel.ok(f"{line}\n%reset -f\nimport jax\nf = jax.jit(lambda a: -a)\nf(1.0).shape")
    assert len(result.programs) == 1
    assert result.value == "()"


def test_an_interrupted_option_leaves_no_child(kernel):
    result = kernel.run("""\
import os, psutil, signal, threading
def interrupt():
    while not any(child.num_threads() > 1 for child in psutil.Process().children()):
        os.sched_yield()
    os.kill(os.getpid(), signal.SIGINT)
threading.Thread(target=interrupt).start()
compile_hlo(double, x, compiler_options={"xla_cpu_enable_fast_math": True})""")
    assert "KeyboardInterrupt" in result.errors[0]
    assert kernel.value("len(psutil.Process().children())") == 0


@can_profile
def test_interrupted_passes_leave_the_profiler_free(kernel, tmp_path):
    result = kernel.run("""\
import os, signal, threading
program, gate = compile_hlo(lambda a: a / 9, x), threading.Event()
def hold(event, *_, gate=gate, **__):
    if "backend_compile" in event and not gate.is_set():
        os.kill(os.getpid(), signal.SIGINT)
        gate.wait()
jax.monitoring.register_event_duration_secs_listener(hold)
program.passes()""")
    assert "KeyboardInterrupt" in result.errors[0]
    kernel.ok(
        f"try:\n    with jax.profiler.trace({str(tmp_path)!r}): pass\nfinally:\n    gate.set()"
    )


@pytest.mark.parametrize(
    "change",
    [
        "patch.object(dispatch, '_named', lambda *_: None)",
        "patch.object(programs, 'pxla', types.ModuleType('pxla'))",
        "patch.object(fast_path, 'pjit', types.ModuleType('pjit'))",
    ],
)
@pytest.mark.parametrize("line", ["%%hlo", "%%hlo double"])
def test_a_jax_that_has_changed_is_named_as_the_cause(kernel, change, line):
    kernel.ok(f"""\
import types
from unittest.mock import patch
from hloviz_nb.xla.private import dispatch
from hloviz_nb.xla.private import fast_path
from hloviz_nb.xla.private import programs
double(x); change = {change}; change.start()""")
    try:
        result = kernel.ok(f"{line}\ndouble(x)")
        assert len(kernel.ok("%hlo double(x)").programs) == 1
    finally:
        kernel.ok("change.stop()")
    assert "is newer than hloviz_nb knows" in result.text
    assert "saw no call" not in result.text
