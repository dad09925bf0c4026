"""Each buffer at the peak says what it is for, and which line made it."""

import json
import subprocess
import sys
from collections import Counter

import jax
import jax.numpy as jnp
import pytest
from support.helpers import line_with

from hloviz_nb import compile_hlo


def bytes_by(key, rows):
    sums = Counter()
    for row in rows:
        sums[row[key]] += row["bytes"]
    return sums


def gradient_of_layers(wrap):
    def layer(x, w):
        with jax.named_scope("mlp"):
            hidden = jax.nn.gelu(x @ w)
        return x + hidden @ w.T, None

    f = jax.grad(lambda ws, x: jax.lax.scan(wrap(layer), x, ws)[0].sum())
    return compile_hlo(f, jnp.ones((16, 16, 64)), jnp.ones((256, 16))).memory()


def test_residuals_are_saved_for_backward_on_the_line_that_computed_them():
    memory = gradient_of_layers(lambda f: f)
    saved = [row for row in memory if row["purpose"] == "saved for backward"]
    total = sum(row["bytes"] for row in saved)
    assert total > 0.85 * max(memory.live_bytes)
    assert bytes_by("line", saved)[line_with("hidden = ", __file__)] > 0.85 * total
    assert bytes_by("scope", saved).most_common(1)[0][0].endswith("mlp")
    assert "saved for backward" in repr(memory)
    remat = gradient_of_layers(jax.checkpoint)
    assert bytes_by("purpose", remat)["saved for backward"] < total / 10


def test_arguments_results_and_loop_state():
    def f(x):
        big = jax.lax.fori_loop(0, 5, lambda _, c: jnp.sin(c @ c), jnp.outer(x, x))
        return big.sum(0)

    sums = bytes_by("purpose", compile_hlo(f, jnp.ones(256)).memory())
    assert sums["argument"] == 1024
    assert sums["loop state"] >= 256 * 1024
    assert "saved for backward" not in sums


def outer_product(x):
    return jnp.outer(x, x)


@pytest.fixture(scope="module")
def largest_buffer():
    return compile_hlo(lambda x: outer_product(x), jnp.ones(256)).memory().rows()[0]


def test_a_buffer_names_the_line_that_made_it(largest_buffer):
    assert largest_buffer["line"] == outer_product.__code__.co_firstlineno + 1


@pytest.mark.skipif(jax.__version_info__ < (0, 8), reason="this JAX records no function names")
def test_a_buffer_names_the_function_that_made_it(largest_buffer):
    assert largest_buffer["function"] == "outer_product"


def test_a_matmul_inside_a_library_kernel_may_be_scratch_and_draws_no_warning():
    x = jax.ShapeDtypeStruct((4000, 16), "float32")
    program = compile_hlo(lambda x: jnp.exp(x @ x.T).sum(1), x)
    memory = program.memory()
    assert memory.total_bytes + memory.scratch_bytes >= 4000 * 4000 * 4
    assert bool(program.findings()) == (memory.total_bytes >= 4000 * 4000 * 4)


MEASURE = """
import json, sys, jax, jax.numpy as jnp, hloviz_nb
f = eval("lambda q, k, v: " + sys.argv[1])
args = (jnp.ones(json.loads(sys.argv[2])),) * 3
program = hloviz_nb.compile_hlo(f, *args)
memory = program.memory()
def peak():
    return 1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
before = peak()
jax.block_until_ready(program.run(*args))
claimed = memory.temp_bytes + memory.output_bytes + memory.scratch_bytes
print(json.dumps([claimed, peak() - before]))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak from /proc")
@pytest.mark.parametrize(
    ("result", "shape"),
    [
        pytest.param(
            "jax.nn.softmax(jnp.einsum('hqd,hkd->hqk', q, k) / 8) @ v",
            [4, 2048, 64],
            marks=pytest.mark.skipif(jax.__version_info__ >= (0, 12), reason="this JAX tiles it"),
        ),
        ("jax.nn.softmax(q @ k.T, 0) @ v", [4096, 16]),
        ("jax.nn.logsumexp(-((q[:, None] - k) ** 2).sum(-1), 1)", [4096, 16]),
    ],
)
def test_the_plan_and_the_scratch_cover_the_measured_peak(result, shape):
    command = [sys.executable, "-c", MEASURE, result, str(shape)]
    claimed, measured = json.loads(subprocess.check_output(command))
    assert measured > 32 * 2**20
    assert 0.4 * claimed < measured < 1.2 * claimed
