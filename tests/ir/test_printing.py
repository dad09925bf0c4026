import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support.helpers import FIXTURES, XLA_FIELDS, combinations, workload, xla_modules, xla_text

from hloviz_nb import HloError, compile_hlo, load_hlo
from hloviz_nb.xla.private.bindings import hlo


@pytest.mark.parametrize("name", ["einsum_sin", "mlp_step", "scan_rnn", "mixed_bag"])
def test_every_combination_of_toggles_equals_xla(name):
    f, args = workload(name)
    # The text has the callers of a trace in it, so both must come from the same one.
    jitted = jax.jit(f)
    modules, live = xla_modules(jitted, args), compile_hlo(jitted, *args)
    for stage, module in modules.items():
        from_text = load_hlo(xla_text(module))
        for toggles in combinations(XLA_FIELDS):
            expected = xla_text(module, **toggles)
            assert live.text(stage, **toggles) == expected
            assert from_text.text(**toggles) == expected


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.hlo")), ids=lambda path: path.stem)
def test_other_backends_and_rare_syntax_print_as_in_xla(path):
    try:
        module = hlo.hlo_module_from_text(path.read_text())
    except RuntimeError:
        pytest.skip("this jaxlib is older than the file")
    if any(line.count(" frontend_attributes=") > 1 for line in xla_text(module).splitlines()):
        pytest.skip("this jaxlib prints an attribute of the file twice")
    program = load_hlo(xla_text(module))
    for toggles in combinations(XLA_FIELDS):
        assert program.text(**toggles) == xla_text(module, **toggles)


def test_xla_prints_the_other_options_of_a_live_program():
    program = compile_hlo(lambda x: x + np.arange(20.0) ** 2, jnp.ones(20))
    assert "324, 361}" not in program.text()
    assert "324, 361}" in program.text(large_constants=True)
    assert program.text(print_large_constants=True) == program.text(large_constants=True)


def test_stablehlo_and_jaxpr_are_jaxs_own():
    f, args = workload("scan_rnn")
    program, traced = compile_hlo(f, *args), jax.jit(f).trace(*args)
    assert program.stages == ("jaxpr", "stablehlo", "lowered", "optimized")
    assert program.text("stablehlo") == traced.lower().as_text()
    assert program.text("jaxpr") == f"{traced.jaxpr}\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"stage": "optimised"}, "Did you mean 'optimized'"),
        ({"stage": "jaxpr"}, "has no jaxpr stage. Choose from lowered"),
        ({"layout": False}, "Did you mean 'layouts'"),
        ({"metadata": "no"}, "takes True or False"),
        ({"large_constants": True}, "read from text"),
    ],
)
def test_bad_options_are_named(arguments, message):
    with pytest.raises(HloError, match=message):
        load_hlo(FIXTURES / "rare_syntax.hlo").text(**arguments)
