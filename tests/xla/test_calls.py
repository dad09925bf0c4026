import dataclasses
import functools
import re
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support.helpers import program_of, unpack
from support.libraries import nnx

from hloviz_nb import HloError, compile_hlo, show_hlo

X = jnp.ones((2, 3))


def parameters(program):
    return {p.op_name: p.shape.without_layout for p in program.module.entry.parameters}


def opcodes(program):
    return {instruction.opcode for instruction in program.module.all_instructions()}


def scaled(x, times):
    for _ in range(times):
        x = jnp.sin(x)
    return x


def test_nothing_runs():
    ran = []
    compile_hlo(lambda x: jax.debug.callback(ran.append, x), X)
    jax.effects_barrier()
    assert ran == []


@pytest.mark.parametrize("x", [X, np.ones((2, 3), "f4"), jax.ShapeDtypeStruct((2, 3), "float32")])
def test_arrays_and_shapes(x):
    assert parameters(compile_hlo(lambda x: x + 1, x)) == {"x": "f32[2,3]"}


def test_a_jitted_function_keeps_its_options():
    jitted = jax.jit(scaled, static_argnames="times", donate_argnums=0)
    for program in (compile_hlo(jitted, X, 3), compile_hlo(functools.partial(jitted, times=3), X)):
        assert program.text("lowered").count(" sine(") == 3
        assert "input_output_alias" in program.module.attributes
    assert not X.is_deleted()
    with pytest.raises(HloError, match="jitted already"):
        compile_hlo(jitted, X, 3, donate_argnums=())


def test_jit_options_for_a_plain_function():
    program = compile_hlo(scaled, X, times=2, static_argnames="times", donate_argnums=0)
    assert program.text("lowered").count(" sine(") == 2
    assert "input_output_alias" in program.module.attributes


@pytest.mark.slow
def test_compiler_options():
    def f(x):
        return jnp.sin(x) * 2 + x

    unfused = compile_hlo(f, X, compiler_options={"xla_disable_hlo_passes": "fusion"})
    assert len(unfused.module.entry.instructions) > len(compile_hlo(f, X).module.entry.instructions)


def test_transformed_functions():
    jitted = jax.jit(jnp.sin)
    assert "cosine" in opcodes(compile_hlo(jax.grad(jitted), 1.0))
    assert str(compile_hlo(jax.vmap(jnp.sum), X).module.entry.root.shape) == "f32[2]{0}"
    assert "sine" in opcodes(compile_hlo(functools.partial(scaled, times=1), X))


def test_keywords_that_the_function_names_go_to_it():
    view = show_hlo(lambda x, stage, height: x * stage + height, X, stage=2.0, height=X)
    assert (view.stage, set(parameters(view.program))) == ("optimized", {"x", "stage", "height"})
    view = show_hlo(lambda **rest: rest["f"] + 1, f=X, layouts=False)
    assert (view.layouts, list(parameters(view.program).values())) == (False, ["f32[2,3]"])


def test_an_equinox_modules_weights_are_parameters():
    model = eqx.nn.MLP(3, 2, 4, 1, key=jax.random.key(0))
    assert parameters(compile_hlo(model, X[0]))["self.layers[0].weight"] == "f32[4,3]"
    assert "f32[4,3]" in parameters(compile_hlo(eqx.filter_jit(model), X[0])).values()


def test_an_nnx_modules_weights_are_parameters_and_stay_as_they_were():
    class Model(nnx.Module):
        def __init__(self):
            self.linear = nnx.Linear(3, 4, rngs=nnx.Rngs(0))
            self.norm = nnx.BatchNorm(4, rngs=nnx.Rngs(0))

        def __call__(self, x, squash=False):
            y = self.norm(self.linear(x))
            return jnp.tanh(y) if squash else y

    model = Model()
    for f in (model, model.__call__):
        program = compile_hlo(f, X, True, static_argnums=1)
        assert "f32[3,4]" in parameters(program).values()
        assert "tanh" in opcodes(program)
    assert not np.asarray(model.norm.mean[...]).any()


def test_modules_as_arguments_and_in_partials():
    mlp = eqx.nn.MLP(3, 2, 4, 1, key=jax.random.key(0))
    gradient = eqx.filter_grad(lambda model, x: model(x).sum())
    assert "f32[4,3]" in parameters(compile_hlo(gradient, mlp, X[0])).values()
    dropout = nnx.Dropout(0.5, rngs=nnx.Rngs(0))
    assert "select" in opcodes(compile_hlo(functools.partial(dropout, deterministic=False), X))
    assert "select" in opcodes(compile_hlo(lambda model, x: model(x), dropout, X))


def test_filter_jit_takes_shapes():
    program = compile_hlo(eqx.filter_jit(jnp.sin), jax.ShapeDtypeStruct((2, 3), "float32"))
    assert list(parameters(program).values()) == ["f32[2,3]"]


def test_a_librarys_jitted_function_takes_options():
    assert "sqrt" in opcodes(compile_hlo(jnp.linalg.norm, X, axis=0, static_argnames="axis"))


def test_a_plain_callable_object():
    @dataclasses.dataclass  # and so unhashable
    class Double:
        def __call__(self, x):
            return x * 2

    assert repr(compile_hlo(Double(), X)).startswith("<Program Double(x: f32[2,3])")


def test_a_tracing_error_is_jaxs_own():
    with pytest.raises(jax.errors.TracerIntegerConversionError) as caught:
        compile_hlo(scaled, X, 3)
    assert "add static_argnames" in caught.value.__notes__[-1]
    # The advice would not help a function that keeps its own options, or a branch on an array.
    for f, args in [(jax.jit(scaled), (X, 3)), (lambda x: x if x.sum() else -x, (X,))]:
        with pytest.raises(jax.errors.JAXTypeError) as caught:
            compile_hlo(f, *args)
        assert "add static_argnames" not in str(getattr(caught.value, "__notes__", ""))


def test_a_result_in_place_of_a_function():
    with pytest.raises(HloError, match=r"as in show_hlo\(f, x\)"):
        show_hlo(jnp.sin(X))


def test_settings_of_with_blocks_reach_the_compiler(caplog):
    with jax.log_compiles():
        compile_hlo(lambda x: x - 41, X)
    finished = [r for r in caplog.records if "Finished XLA compilation" in r.getMessage()]
    assert [record.levelname for record in finished] == ["WARNING"]


def test_the_lowered_stage_does_not_compile():
    def f(x):
        return jax.ffi.ffi_call("no_such_target", jax.ShapeDtypeStruct(x.shape, x.dtype))(x)

    with pytest.raises(RuntimeError, match="no_such_target"):
        show_hlo(f, X)
    view = show_hlo(f, X, stage="lowered")
    assert view.program.stages == ("jaxpr", "stablehlo", "lowered")
    with pytest.raises(HloError, match="has no optimized stage"):
        view.stage = "optimized"


def test_a_script_gets_a_file(capsys):
    show_hlo(jnp.sin, X)
    [path] = re.findall(r"\S+\.html", capsys.readouterr().out)
    assert "<title>sin</title>" in Path(path).read_text()


def test_the_headers_figures_are_xlas():
    def f(a, b):
        return jnp.tanh(a @ b).sum()

    compiled = jax.jit(f).lower(X, X.T).compile()
    [program] = unpack(show_hlo(f, X, X.T)._document)["programs"]
    stage = program["stages"][-1]
    assert program["signature"] == "(a: f32[2,3], b: f32[3,2]) → f32[]"
    assert stage["cost"]["total"][0] == compiled.cost_analysis()["flops"]
    assert stage["memory"]["temporaries"] == compiled.memory_analysis().temp_size_in_bytes


@pytest.mark.parametrize(
    ("name", "view", "message"),
    [
        ("a.pdf", {}, "Cannot save a.pdf"),
        ("missing/a.html", {}, "its folder does not exist"),
        ("a.html", {"hieght": 400}, "Did you mean 'height'"),
        ("a.html", {"height": "tall"}, "number of pixels"),
    ],
)
def test_a_failed_save_leaves_nothing(name, view, message, tmp_path):
    with pytest.raises(HloError, match=message):
        program_of("einsum_sin").save(tmp_path / name, **view)
    assert list(tmp_path.iterdir()) == []


def test_an_nnx_module_returns_only_what_it_updates():
    layer, norm = nnx.Linear(3, 4, rngs=nnx.Rngs(0)), nnx.BatchNorm(3, rngs=nnx.Rngs(0))
    if jax.tree.leaves(layer) == [layer]:
        pytest.skip("this Flax's modules are no pytrees")
    entry = compile_hlo(layer, jnp.ones((2, 3))).module.entry
    assert entry.root.shape.dims == (2, 4)
    assert any("kernel" in parameter.op_name for parameter in entry.parameters)
    assert len(compile_hlo(norm, jnp.ones((2, 3))).module.entry.root.shape.elements) == 3
