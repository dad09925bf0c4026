"""The summary, in Python, on the command line and in the static view."""

import json
import sys

import jax
import jax.numpy as jnp
import pytest
from support.helpers import FIXTURES, can_profile, line_with
from workloads import f32

from hloviz_nb import compile_hlo, load_hlo
from hloviz_nb.cli import main
from hloviz_nb.document.view import View
from hloviz_nb.findings import summary
from hloviz_nb.render.static_view import static_view

M = f32(1000, 1000)


def chain(a, b, v):
    product = a @ b
    return product @ v


def test_it_names_the_bound_the_line_and_the_change():
    time, memory, change = compile_hlo(chain, M, M, f32(1000)).summary().rows()
    assert "bound by arithmetic" in time["text"]
    assert time["line"] == change["line"] == line_with("product = a", __file__)
    assert "11.5 MiB" in memory["text"]
    assert "multiply in another order" in change["text"]
    assert [row["basis"] for row in (time, memory)] == ["estimated", "from XLA"]


@pytest.mark.parametrize(
    ("f", "x", "bound"),
    [(lambda x: x[1:] + 1, f32(2**22), "memory traffic"), (jnp.sin, f32(2), "launches")],
)
def test_where_nothing_is_wrong_it_still_says_where_the_time_goes(f, x, bound):
    text = str(compile_hlo(f, x).summary())
    assert f"bound by {bound}" in text
    assert "No rule finds anything worth changing" in text


def test_it_does_not_deny_a_note():
    program = compile_hlo(lambda w: {"w": w["w"] * 0.9}, {"w": f32(2**22)})
    assert [finding.severity for finding in program.findings()] == ["note"]
    assert program.summary().rows()[-1]["text"].endswith("the findings have 1 note.")


@can_profile
def test_a_profile_makes_it_measured():
    args = jnp.ones((300, 300)), jnp.ones((300, 300)), jnp.ones(300)
    program = compile_hlo(chain, *args)
    program.profile(*args)
    assert program.summary().rows()[0]["basis"] == "measured"


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.hlo")), ids=lambda path: path.stem)
def test_the_command(path, capsys):
    assert main(["summary", str(path), "--json"]) == 0
    assert 2 <= len(json.loads(capsys.readouterr().out)) <= 4
    assert main(["summary", str(path)]) == 0
    assert capsys.readouterr().out == f"{load_hlo(path).summary()}\n"


def test_the_static_view_has_it_and_names_stay_text():
    program = load_hlo("""ENTRY e {
        x = f32[8,8] parameter(0)
        ROOT y = f32[8,8] sine(x), metadata={op_name="jit(f)/<b>/sin"}
    }""")
    text, html = static_view(program._run, View())
    assert str(program.summary()) in text
    assert "<code>&lt;b&gt;</code>" in html
    assert "<code>&lt;b&gt;</code>" in program.summary()._repr_html_()


@pytest.mark.skipif(sys.version_info < (3, 11), reason="this Python records no columns")
def test_the_kernels_of_one_call_count_together():
    def f(x, w):
        return jnp.sort(x @ w @ w @ w @ w @ w @ w @ w @ w)

    program = compile_hlo(f, f32(100, 8000), f32(8000, 8000))  # the sort is the slowest kernel
    assert "mostly `jnp.matmul`" in program.summary().rows()[0]["text"]


def test_a_slow_compile_is_given_by_phase_and_by_pass(monkeypatch):
    monkeypatch.setattr(summary, "SLOW_COMPILE_SECONDS", 0)
    monkeypatch.setattr(summary, "_RUNS_IN_A_SLOW_COMPILE", 0)

    def f(x):
        for _ in range(9):
            x = jnp.sin(x) * x
        return x.sum()

    program = compile_hlo(f, f32(8))
    program.passes()
    [row] = [row for row in program.summary().rows() if row["topic"] == "compile"]
    assert row["line"] == line_with("x = jnp.sin(x) * x", __file__)
    assert all(word in row["text"] for word in ("tracing", "XLA"))
    assert ("in the pass" in row["text"]) == (jax.__version_info__ >= (0, 7))
