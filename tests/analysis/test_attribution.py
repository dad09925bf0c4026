"""Cost and time fall on the line that causes them, whatever XLA fuses or rewrites."""

import random

import equinox as eqx
import jax
import jax.numpy as jnp
import pytest
from support.helpers import can_profile, code_of, documents_in, line_with, needs_call_stacks

from hloviz_nb import compile_hlo, load_hlo


def series(h, xs):
    def step(h, x):
        a = h * 0.5
        terms = sum(a / (a + n) for n in range(1, 41))
        return terms * 0.01 + x, None

    return jax.lax.scan(step, h, xs)[0]


def lookup(table, rows, a):
    picked = table[rows]
    return a + picked


def transposed(h, w):
    product = h @ w
    return product.T


def two_sums(h):
    across = jnp.cumsum(h, axis=1) * 0.5
    return jnp.cumsum(across, axis=0)


def shuffled(n):
    return jax.random.permutation(jax.random.key(0), n)


def share_of(rows, words, key):
    rows = [row for row in rows if row["line"]]
    line = line_with(words, __file__)
    return sum(r[key] or 0 for r in rows if r["line"] == line) / sum(r[key] or 0 for r in rows)


@can_profile
@pytest.mark.parametrize(
    ("f", "make_args", "words"),
    [
        (series, lambda: (jnp.ones(50_000), jnp.full(5, 0.1)), "terms = "),
        (lookup, lambda: (jnp.ones(400_000), shuffled(400_000), jnp.ones(400_000)), "picked = "),
        (transposed, lambda: (jnp.ones((256, 256)),) * 2, "product = "),
    ],
)
def test_the_time_goes_to_the_line_that_causes_it(f, make_args, words):
    args = make_args()
    program = compile_hlo(f, *args)
    assert share_of(program.profile(*args).rows("line"), words, "seconds") > 0.5
    assert not any(row["isGone"] for row in code_of(program).values())


def test_two_lines_that_xla_rewrites_alike_each_keep_their_cost():
    rows = compile_hlo(two_sums, jnp.ones((512, 512))).cost().rows("line")
    assert share_of(rows, "across = ", "flops") == pytest.approx(0.5, abs=0.15)
    assert share_of(rows, "return jnp.cumsum(across", "flops") == pytest.approx(0.5, abs=0.15)


STEPS = [
    "jnp.tanh({}) * 0.9",
    "{0} * {0} + 0.3",
    "({} @ w) / 64",
    "({} @ w).T",
    "jnp.cumsum({}, axis=1) / 64",
    "jax.nn.softmax({})",
    "jnp.sort({}, axis=0)",
    "{0} - {0}.mean(0)",
    "jnp.exp(-abs({}))",
]


@pytest.mark.parametrize("seed", range(16))
def test_the_line_that_is_ten_times_heavier_leads(seed, tmp_path):
    """Every line of a program is the same step, and one line repeats it ten times."""
    chance = random.Random(seed)
    step, count = STEPS[seed % len(STEPS)], chance.randint(3, 5)
    if "cumsum" in step and jax.__version_info__ < (0, 10):
        pytest.skip("this JAX gives every call of a jitted function the line of the first")
    heavy = chance.randrange(count)
    lines = [
        "    " + "; ".join([f"x = {step.format('x')} + {n + 1}"] * (10 if n == heavy else 1))
        for n in range(count)
    ]
    path = tmp_path / "generated.py"
    path.write_text("\n".join(["def f(x, w):", *lines, "    return x"]))
    scope = {"jax": jax, "jnp": jnp}
    exec(compile(path.read_text(), path, "exec"), scope)
    f = scope["f"]
    if seed % 2:
        f = jax.vmap(f, (0, None))
    rows = compile_hlo(f, jnp.ones((2,) * (seed % 2) + (64, 64)), jnp.ones((64, 64))).cost()
    top = max(rows.rows("line"), key=lambda row: row["flops"] + row["transcendentals"])
    assert top["line"] == heavy + 2


def test_a_guess_is_marked_in_rows_and_in_the_repr():
    cost = load_hlo("""ENTRY e {
        x = f32[8,8] parameter(0)
        moved = f32[8,8]{0,1} copy(x)
        ROOT y = f32[8,8] sine(moved), metadata={op_name="jit(f)/sin" source_file="a.py" source_line=3}
    }""").cost()  # noqa: E501
    marks = {row["instruction"]: (row["line"], row["line_is_inferred"]) for row in cost}
    assert marks == {"moved": (3, True), "y": (3, False)}
    assert repr(cost).count("a.py:3 (guess)") == 1


@pytest.fixture(scope="module")
def in_a_library():
    mlp = eqx.nn.MLP(64, 64, 128, 2, key=jax.random.key(0))
    return compile_hlo(lambda mlp, x: jax.vmap(mlp)(x), mlp, jnp.ones((32, 64)))


@needs_call_stacks
def test_rows_by_function_name_the_librarys_function(in_a_library):
    cost = in_a_library.cost()
    [by_line] = [row for row in cost.rows("line") if row["flops"]]
    top = cost.rows("function")[0]
    assert by_line["file"] == __file__
    assert (top["function"], top["file"].endswith("_linear.py")) == ("Linear", True)
    assert sum(row["flops"] for row in cost.rows("function")) == cost.flops


@needs_call_stacks
def test_a_librarys_text_is_left_out_with_the_users(in_a_library, tmp_path):
    for source in (True, False):
        page = in_a_library.save(tmp_path / "a.html", source=source).read_text()
        assert ("self.weight @ x" in str(documents_in(page))) == source


@needs_call_stacks
def test_a_custom_derivative_goes_to_the_function_that_applies_it():
    @eqx.filter_custom_vjp
    def double(x):
        return 2 * x

    double.def_fwd(lambda perturbed, x: (2 * x, x))

    @double.def_bwd
    def backward(x, gradient, perturbed, _):
        return gradient @ x

    def solve(x):
        return jnp.sin(double(x)).sum()

    top = compile_hlo(jax.grad(solve), jnp.ones((256, 256))).cost().rows("function")[0]
    # The newest JAX keeps the lines of the rule itself.
    assert (top["function"], top["file"]) in [("solve", __file__), ("backward", __file__)]
