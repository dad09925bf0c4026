from random import Random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support.edits import edited, scrambled
from support.helpers import FIXTURES, can_profile, copying_loop, documents_in, program_of, workload
from workloads import f32

from hloviz_nb import HloError, compile_hlo, diff_hlo, load_hlo
from hloviz_nb.cli import main

PROGRAMS = [
    (name, stage)
    for name in ("mlp_step", "scan_rnn", "mixed_bag", "gpt_2")
    for stage in ("lowered", "optimized")
]
X = f32(8, 8)


def size(diff):
    return len(diff.added) + len(diff.removed) + len(diff.changed)


def entry(rest):
    return f"ENTRY main {{\n x = f32[2] parameter(0)\n y = f32[2] parameter(1)\n {rest}\n}}"


@pytest.mark.parametrize(("name", "stage"), PROGRAMS)
def test_names_order_and_metadata_make_no_difference(name, stage):
    text = program_of(name).text(stage)
    original = load_hlo(text)
    for seed in range(4):
        diff = diff_hlo(original, scrambled(text, Random(seed)))
        assert (diff.identical, size(diff)) == (True, 0), seed


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.hlo")), ids=lambda path: path.name)
def test_nor_in_files_from_other_backends(path):
    assert diff_hlo(path, scrambled(path.read_text(), Random(0))).identical


@pytest.mark.parametrize(("name", "stage"), PROGRAMS)
@pytest.mark.slow
def test_a_single_edit_is_found_and_little_else(name, stage):
    text = program_of(name).text(stage)
    original = load_hlo(text)
    for seed in range(12):
        random = Random(seed)
        changed, subject, what = edited(text, random)
        diff = diff_hlo(original, scrambled(changed, random))
        assert 1 <= size(diff) <= 4, (seed, subject, what, diff)
        if size(diff) == 1 and what != "operands":
            assert [(c.before.name, c.what) for c in diff.changed] == [(subject, (what,))], seed


@pytest.mark.slow
def test_one_operation_in_twelve_layers():
    program = program_of("gpt_12")
    first, _, rest = program.text().rpartition(" tanh(")
    [change] = (diff := diff_hlo(program, f"{first} sine({rest}")).changed
    assert (change.before.opcode, change.after.opcode, size(diff)) == ("tanh", "sine", 1)


@pytest.mark.parametrize("stage", ["lowered", "optimized"])
def test_one_edit_in_the_python_of_twelve_layers(stage):
    def model(odd):
        def f(layers, x):
            for n, w in enumerate(layers):
                x = x + (jnp.sin if n == odd else jnp.tanh)(x @ w)
            return x

        return compile_hlo(f, [X] * 12, X)

    diff = diff_hlo(model(None), model(5), stage=stage)
    assert {change.after.opcode for change in diff.changed} == {"sine"}
    assert size(diff) <= 4


def test_a_new_argument_does_not_change_those_after_it():
    before = compile_hlo(lambda x, y: jnp.sin(x) - y, X, X)
    after = compile_hlo(lambda x, b, y: (jnp.sin(x) - y) * b, X, X, X)
    diff = diff_hlo(before, after, stage="lowered")
    assert sorted(i.opcode for i in diff.added) == ["multiply", "parameter"]
    assert [change.what for change in diff.changed] == [("root",)]


@pytest.mark.parametrize(
    ("a", "b", "is_same"),
    [
        ("z = f32[2] add(x, y)", "z = f32[2]{0} add(y, x)", True),
        ("z = f32[] constant(1)", "z = f32[] constant(1.0)", True),
        ("z = f32[] constant(1.05)", "z = f32[] constant(15)", False),
        ("z = f32[2] subtract(x, y)", "z = f32[2] subtract(y, x)", False),
        ("z = f32[2] add(x, y)", "z = f32[2] add(x, x)", False),
        ("z = f32[2] add(x, y)", "ROOT z = f32[2] add(x, y)\n w = f32[2] sine(x)", False),
        (
            'z = f32[2] sine(x), backend_config={"a":1,"b":2}',
            'z = f32[2] sine(x), backend_config={"b": 2, "a": 1}',
            True,
        ),
        (
            "z = f32[2] sine(x), control-predecessors={y}",
            "z = f32[2] sine(x), control-predecessors={x}",
            False,
        ),
    ],
)
def test_what_counts(a, b, is_same):
    assert diff_hlo(entry(a), entry(b)).identical == is_same


def test_constants_that_the_text_leaves_out():
    def adding(n):
        return compile_hlo(lambda x: x + np.sin(np.arange(n, n + 16, dtype="f4")), f32(16))

    a, b = adding(0), adding(1)
    if "{...}" not in a.text():
        pytest.skip("this JAX makes the constant a parameter")
    assert [change.what for change in diff_hlo(a, b).changed] == [("value",)]
    assert diff_hlo(a, adding(0)).identical
    assert "those may differ" in repr(diff_hlo(a.text(), b.text()))
    assert not diff_hlo(*(p.text(large_constants=True) for p in (a, b))).identical


def test_equal_hlo_that_reads_another_argument():
    diff = diff_hlo(compile_hlo(lambda a, b: -a, X, X), compile_hlo(lambda a, b: -b, X, X))
    assert "reads the argument a where the second reads b" in repr(diff)


def test_a_donation_is_a_change():
    diff = diff_hlo(*(compile_hlo(lambda x: -x, X, donate_argnums=d) for d in ((), 0)))
    assert not diff.identical
    assert "input_output_alias" in repr(diff)


def test_jax_objects_and_their_shared_stage():
    f, args = workload("mlp_step")
    lowered = jax.jit(f).lower(*args)
    compiled = lowered.compile()
    others = [(lowered, "lowered"), (compiled, "optimized"), (compiled.as_text(), "optimized")]
    for other, stage in others:
        diff = diff_hlo(program_of("mlp_step"), other)
        assert (diff.identical, repr(diff)) == (True, f"No change in the {stage} HLO")
    with pytest.raises(HloError, match="has no optimized stage"):
        diff_hlo(lowered, lowered, stage="optimized")


def test_what_moved():
    f, args = copying_loop()
    text = repr(diff_hlo(compile_hlo(f, *args), compile_hlo(jnp.sin, *args)))
    rows = {line.split()[-1]: line for line in text.splitlines()[2:10]}
    assert "loop-copy" in rows["Findings"]
    assert {"Kernels", "Copies", "FLOPs", "Memory"} <= rows.keys()


def test_the_command(tmp_path, capsys):
    a, b, page = (str(tmp_path / name) for name in ("a.hlo", "b.hlo", "diff.html"))
    for path, opcode in ((a, "add"), (b, "subtract")):
        load_hlo(entry(f"z = f32[2] {opcode}(x, y)")).save(path)
    assert main(["diff", a, a]) == 0
    assert main(["diff", a, b, "-o", page]) == 1
    assert "~ %z = f32[2] add → %z = f32[2] subtract: opcode" in capsys.readouterr().out
    [document] = documents_in((tmp_path / "diff.html").read_text())
    assert document["programs"][0]["comparison"]["labels"] == ["a.hlo", "b.hlo"]
    assert main(["diff", a, str(tmp_path / "missing")]) == 2
    assert main(["diff", a, b, "-o", b]) == main(["diff", a, b, "-o", f"{page}.svg"]) == 2


@can_profile
def test_times_are_compared_where_both_have_them():
    x = jnp.ones((64, 64))
    a, b = compile_hlo(jnp.sin, x), compile_hlo(jnp.sort, x)
    a.profile(x)
    assert "Time" not in repr(diff_hlo(a, b))
    b.profile(x)
    assert "Time" in repr(diff_hlo(a, b))


@can_profile
def test_trips_that_only_one_profile_counted_are_no_change():
    def grow(x):
        return jax.lax.while_loop(lambda x: x[0, 0] < 100, lambda x: x @ jnp.eye(256) + 1, x)

    x = jnp.zeros((256, 256))
    a, b = compile_hlo(grow, x), compile_hlo(grow, x)
    b.profile(x)
    assert b.cost().flops > 50 * a.cost().flops
    assert repr(diff_hlo(a, b)) == "No change in the optimized HLO"
