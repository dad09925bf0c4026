"""A few kilobytes can stand for 2 ** 60 calls. An analysis that wrote them out would never end."""

import io

import jax
import jax.numpy as jnp
import pytest
from support.nesting import CALLS, entry, nested, use_in_every_way

from hloviz_nb import HloError, compile_hlo, diff_hlo, load_hlo
from hloviz_nb.analysis.cost.model import Costs
from hloviz_nb.analysis.jaxpr.graph import operations_of
from hloviz_nb.cli import main
from hloviz_nb.xla.tracing.jaxpr_module import module_of

DEPTH = 62
SINES = 8 * 2 ** (DEPTH - 1)
MIXED = ["call", "while", "conditional", "async"]


@pytest.fixture(autouse=True)
def small_allowances(monkeypatch):
    """Filling the real ones takes a second for each module."""
    monkeypatch.setattr("hloviz_nb.analysis.memory.liveness._REPEATS_ALWAYS_ALLOWED", 2000)
    monkeypatch.setattr("hloviz_nb.analysis.cost.breakdown._MOST_REPEATED_ROWS", 2000)
    monkeypatch.setattr("hloviz_nb.analysis.jaxpr.graph._MOST_INSTRUCTIONS", 2000)


@pytest.mark.parametrize("has_lines", [False, True])
@pytest.mark.parametrize("is_scheduled", [False, True])
@pytest.mark.parametrize(
    "kinds", [["call"], ["while"], ["conditional"], ["fusion"], ["async"], MIXED], ids="-".join
)
def test_every_call_counts(kinds, is_scheduled, has_lines):
    program = load_hlo(nested(kinds, DEPTH, is_scheduled=is_scheduled, has_lines=has_lines))
    assert program.cost().transcendentals == SINES
    for by in ("kernel", "instruction", "scope", "line", "function"):
        assert sum(row["transcendentals"] for row in program.cost().rows(by)) == SINES
    use_in_every_way(program)


def test_an_applied_computation_counts_for_each_element():
    program = load_hlo(nested(["map"], 20, is_scheduled=True))
    assert program.cost().transcendentals == 8 * 8 * 16**19
    use_in_every_way(program)


@pytest.mark.parametrize("kind", CALLS)
def test_calls_that_do_no_work(kind):
    program = load_hlo(nested([kind], DEPTH, is_scheduled=True, work="bitcast(p)"))
    assert program.cost().flops == 0
    use_in_every_way(program)


def test_fusions_and_calls_in_each_other():
    program = load_hlo(nested(["call", "fusion"], DEPTH, has_lines=True))
    assert sum(row["transcendentals"] for row in program.cost().rows("instruction")) == SINES
    use_in_every_way(program)


@pytest.mark.parametrize("kind", CALLS)
def test_a_diff_finds_the_innermost_change(kind):
    before, after = (nested([kind], DEPTH, work=work) for work in ("sine(p)", "cosine(p)"))
    diff = diff_hlo(before, after)
    assert [i.opcode for i in (*diff.added, *(c.after for c in diff.changed))] == ["cosine"]


@pytest.mark.parametrize("kind", ["call", "while"])
def test_the_rows_of_an_estimate_add_up(kind):
    """Each computation has several callers, and the same names as the others."""
    estimate = load_hlo(nested([kind], 4, has_lines=True)).estimate("gpu:h100")
    assert sum(row["seconds"] or 0 for row in estimate.rows()) == pytest.approx(estimate.seconds)


def test_a_table_has_a_bounded_number_of_rows():
    rows = load_hlo(nested(["call"], DEPTH, has_lines=True)).cost().rows()
    assert len(rows) < 20


def test_a_picture_refuses_to_draw_every_call():
    program = load_hlo(nested(["call"], DEPTH))
    with pytest.raises(HloError, match=r"Give a depth of at most \d+"):
        program.to_dot(depth=DEPTH)


def test_a_query_lists_each_fused_computation_once(tmp_path, monkeypatch, capsys):
    path = tmp_path / "a.hlo"
    path.write_text(nested(["fusion"], DEPTH))
    monkeypatch.setattr("sys.stdin", io.StringIO("show_fusion_subcomputations on\ne\n"))
    assert main(["query", str(path)]) == 0
    assert capsys.readouterr().out.count("sine(") == 1


def test_stablehlo_functions_that_call_each_other_twice():
    def function(name, first, second):
        return f"""func.func {name}(%x: tensor<8xf32>) -> tensor<8xf32> {{
          %0 = {first}(%x) : (tensor<8xf32>) -> tensor<8xf32>
          %1 = {second}(%0) : (tensor<8xf32>) -> tensor<8xf32>
          return %1 : tensor<8xf32>
        }}\n"""

    text = function("private @c0", '"stablehlo.sine"', '"stablehlo.negate"')
    for n in range(1, 40):
        text += function("@main" if n == 39 else f"private @c{n}", *[f"call @c{n - 1}"] * 2)
    program = load_hlo(f"module @m {{\n{text}}}\n")
    assert program.cost().transcendentals == 8 * 2**39
    use_in_every_way(program)


def nested_jits(innermost, depth):
    def twice(f):
        return jax.jit(lambda x: f(f(x)))

    f = jax.jit(innermost)
    for _ in range(depth):
        f = twice(f)
    return f


def test_a_jaxpr_of_jits_that_call_each_other_twice():
    """JAX's own lowering is exponential, so this is only as deep as that allows."""
    jaxpr = jax.make_jaxpr(nested_jits(lambda x: x, 20))(jnp.ones(8))
    module = module_of(jaxpr, "f", ["x"])
    assert operations_of(module, Costs(module)) == []
    program = compile_hlo(nested_jits(jnp.sin, 6), jnp.ones(8))
    assert program.cost("jaxpr").transcendentals == 8 * 2**6


def test_tuples_that_double_on_each_line():
    pairs = (f"t{n + 1} = (f32[8], f32[8]) tuple(t{n}, t{n})" for n in range(60))
    program = load_hlo(entry("t0 = f32[8] sine(p)", *pairs))
    assert program.memory().argument_bytes == 32


def test_views_that_double_on_each_line():
    views = "".join(f" v{n + 1} = f32[8] bitcast(v{n}, v{n})\n" for n in range(2000))
    body = f"g {{\n q = f32[8] parameter(0)\n v0 = f32[8] sine(q)\n{views}}}\n"
    fusion = 'f = f32[8] fusion(p), kind=kCustom, calls=g, backend_config="__ynn_fusion"'
    assert load_hlo(entry(fusion, before=body)).memory().scratch_bytes == 0


def test_scopes_and_pytrees_of_any_depth():
    scope, path = "/".join(["a"] * 2000), "x" + "[0]" * 2000
    program = load_hlo(
        entry(
            f'q = f32[8] parameter(1), metadata={{op_name="{path}[0]"}}',
            f'r = f32[8] parameter(2), metadata={{op_name="{path}[1]"}}',
            f's = f32[8] add(q, r), metadata={{op_name="jit(f)/{scope}/add"}}',
        )
    )
    assert program.cost().rows("scope")[0]["scope"] == scope
    use_in_every_way(program)
