"""A view does not copy the data that a function closes over."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hloviz_nb import compile_hlo, diff_hlo, watch_compiles
from hloviz_nb.xla import large_constants

X = jnp.ones(40)


def closing_over(seed):
    first, second = np.random.default_rng(seed).random((2, 40, 40), "float32")
    inner = jax.jit(lambda x: x @ second + 3)
    return jax.jit(lambda x: jax.lax.scan(lambda c, _: (inner(c), None), x @ first, length=3)[0])


@pytest.fixture
def all_are_large(monkeypatch):
    monkeypatch.setattr(large_constants, "MOST_ELEMENTS_COPIED", 100)


def test_the_text_is_xlas_own(all_are_large):
    lowered = closing_over(0).lower(X)
    expected = lowered.compiler_ir("hlo").as_hlo_module().to_string()
    assert large_constants.hlo_text_without_data(lowered) == expected


def test_the_data_is_there_for_whoever_asks(all_are_large):
    first, same, other = (compile_hlo(closing_over(seed), X) for seed in (0, 0, 1))
    if "__elided__" not in first.text("stablehlo"):
        pytest.skip("this JAX passes such constants as arguments")
    assert len(first.text("lowered", large_constants=True)) > 20_000
    assert diff_hlo(first, same, stage="lowered").identical
    assert not diff_hlo(first, other, stage="lowered").identical
    assert first.memory().total_bytes > 0


def test_programs_that_differ_only_in_their_data_are_both_shown():
    with watch_compiles() as log:
        for seed in (0, 0, 1):
            closing_over(seed)(X)
    if "__elided__" not in log.programs[0].text("stablehlo"):
        pytest.skip("this JAX passes such constants as arguments")
    assert len(log.programs) == 2


def test_the_data_is_not_read_for_a_view(all_are_large, monkeypatch, tmp_path):
    convert = jax.stages.Lowered.compiler_ir

    def compiler_ir(lowered, dialect=None):
        text = convert(lowered).operation.get_asm(large_elements_limit=64)
        assert dialect != "hlo" or "__elided__" not in text
        return convert(lowered, dialect)

    monkeypatch.setattr(jax.stages.Lowered, "compiler_ir", compiler_ir)
    with watch_compiles() as log:
        closing_over(2)(X)
    [program] = log.programs
    program.save(tmp_path / "a.html")
    assert "lowered" in program.stages
