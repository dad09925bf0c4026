"""``%%hlo f``, in a real kernel."""

import pytest

pytestmark = pytest.mark.default_gc


@pytest.mark.parametrize("decorator", ["@jax.jit", ""], ids=["jitted", "plain"])
@pytest.mark.parametrize(
    "cell",
    ["train()", "STEP\ntrain()", "step(x, 0.5)", "jax.grad(lambda a: step(a, 0.5).sum())(x)"],
)
def test_a_function_by_name(kernel, decorator, cell):
    step = f"{decorator}\ndef step(a, rate):\n    return a - rate * a"
    kernel.ok(
        f"{step}\ndef train():\n    for n in range(5): double(step(x, 0.5 + n))\nkind = type(step)"
    )
    result = kernel.ok(f"%%hlo step\n{cell.replace('STEP', step)}")
    if decorator and "grad" in cell:
        assert {p["name"] for p in result.programs} == {"step (forward)", "step (backward)"}
    else:
        assert result.calls == ["step(a: f32[2,3], rate=0.5)"]
    assert kernel.value("type(step) is kind")


def test_a_plain_function_that_needs_its_numbers_and_strings(kernel):
    kernel.ok("def tile(a, n, mode):\n    return jnp.pad(a, n, mode)")
    result = kernel.ok(
        "%%hlo tile\ntile(x, 2, mode='edge'), tile(x, 2, 'wrap'), tile(x, 3, 'wrap')"
    )
    assert result.calls == [
        "tile(a: f32[2,3], n=2, mode='edge')",
        "tile(a: f32[2,3], n=2, mode='wrap')",
        "tile(a: f32[2,3], n=3, mode='wrap')",
    ]


def test_a_plain_function_is_shown_as_it_was_called(kernel):
    result = kernel.ok("""\
%%hlo f
def f(a): return a @ a.T * scale
scale = 2.5
with jax.default_matmul_precision("highest"):
    f(x)
scale = 7.5""")
    module = result.programs[0]["stages"][-2]["hlo"]
    assert "2.5" in module["instructions"]["literal"]
    assert any("highest" in attribute["value"] for attribute in module["attributes"])


def test_a_plain_function_runs_once(kernel):
    result = kernel.ok("""\
%%hlo step
class Trainer:
    count = 0
trainer, weights = Trainer(), x
def step(a):
    global weights
    print("stepping")
    weights = weights - a
    trainer.count += 1
    runs.append(weights.sum())
    return weights
step(x), step(x)""")
    assert result.calls == ["step(a: f32[2,3])"]
    assert result.text == "stepping\n" * 2
    assert kernel.value("[float(n) for n in runs], trainer.count") == ([0, -6], 2)


def test_a_named_function_that_cannot_be_traced_does_not_fail_the_cell(kernel):
    result = kernel.ok("%%hlo total double\ndef total(a): return float(a.sum())\ntotal(double(x))")
    assert result.calls == ["double(a: f32[2,3])", "total(a: f32[2,3])"]
    assert result.value == "12.0"
    assert "partial" in result.programs[1]["notes"][0]


@pytest.mark.parametrize(
    ("line", "method"), [("", "fast"), ("m.plain", "plain"), ("plain", "plain")]
)
def test_methods_of_an_equinox_module(kernel, line, method):
    kernel.ok("""\
import equinox as eqx
class M(eqx.Module):
    w: jax.Array
    def plain(self, a): return a * self.w
    fast = jax.jit(lambda self, a: a + self.w)
m = M(x)""")
    [call] = kernel.ok(f"%%hlo {line}\nm.{method}(x)").calls
    assert call.endswith("(self: M, a: f32[2,3])")


def test_a_named_function_passes_for_itself(kernel):
    kernel.ok("%%hlo double\ndouble.note = 5; kept = [double]; p = compile_hlo(double, x)")
    assert kernel.value("double.note, p.text() == compile_hlo(double, x).text()") == (5, True)
    assert kernel.ok("%%hlo\nkept[0](x)").calls == ["double(a: f32[2,3])"]


def test_a_failing_cell_within_the_cell_ends_nothing(kernel):
    assert len(kernel.ok("%%hlo\nget_ipython().run_cell('1 / 0')\ndouble(x)").programs) == 1


def test_a_named_function_that_the_cell_jits_is_one_program(kernel):
    result = kernel.ok("%%hlo f\ndef f(a): return a + 1\njax.jit(f, donate_argnums=0)(x + 1)")
    assert "input_output_alias" in result.programs[0]["stages"][-1]["hlo"]["header"]
    assert len(result.programs) == 1
