"""Against the real CUDA plugin. ``make test-extras`` runs this with no network."""

import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import nbformat
import pytest
from IPython.core.interactiveshell import InteractiveShell
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from support.examples import PRELUDE, ROOT, examples
from support.helpers import line_with, stage_of
from workloads import f32, mlp_step

from hloviz_nb import HloError, compile_hlo
from hloviz_nb.analysis.cost.chips import CHIPS

jax.config.update("jax_num_cpu_devices", 8)


def test_the_program_is_a_gpus_own():
    f, args = mlp_step()
    program = compile_hlo(f, *args, target="gpu:h100")
    document = stage_of(program, None)
    assert (document["backend"], program.estimate().chip) == ("H100", "H100")
    assert "nothing was autotuned" in document["notes"][0]
    assert "__cublas" in program.text()
    assert not program.memory().estimated
    assert program.cost().flops == pytest.approx(compile_hlo(f, *args).cost().flops, rel=0.05)
    assert any("fusion" in step.name for step in program.passes())
    with open("/proc/self/maps") as loaded:
        assert "xla_cuda_plugin" not in loaded.read()


@pytest.mark.parametrize(
    "name", {chip.capability: n for n, chip in CHIPS.items() if chip.capability}.values()
)
def test_each_generation(name):
    program = compile_hlo(lambda x: jax.nn.softmax(x @ x), f32(256, 256), target=name)
    assert program.estimate().chip == CHIPS[name].name


def test_each_kernel_has_its_code():
    def f(x, y):
        return jax.nn.softmax(x @ y), jnp.sort(y), jnp.cos(x), jnp.cos(y)

    x = f32(1024, 1024)
    kernels = compile_hlo(f, x, x, target="gpu:h100").machine_code().kernels
    assert [k.is_library_call for k in kernels if not k.assembly] == [True]
    for kernel in (k for k in kernels if k.assembly):
        assert ".target sm_90a" in kernel.assembly
        assert kernel.llvm_ir
        assert 0 < kernel.registers <= 255
        assert kernel.spill_bytes == 0
        assert f"{kernel.block[0]:,} threads" in kernel.summary
    assert sum(kernel.triton_ir is not None for kernel in kernels) == 1


def test_library_calls_are_counted():
    def f(image, filters, matrix):
        return jax.lax.conv(image, filters, (1, 1), "SAME"), jnp.linalg.cholesky(matrix)

    args = f32(8, 16, 32, 32), f32(16, 16, 3, 3), f32(64, 64)
    cost = compile_hlo(f, *args, target="gpu:a100-40gb").cost()
    assert cost.complete
    assert cost.flops == pytest.approx(compile_hlo(f, *args).cost("lowered").flops, rel=0.05)


def test_a_sharded_program():
    sharding = NamedSharding(Mesh(jax.devices(), ("data",)), PartitionSpec("data"))
    x = jax.ShapeDtypeStruct((1024, 1024), "bfloat16", sharding=sharding)
    [row] = compile_hlo(lambda x: x.T @ x, x, target="gpu:h100:8").collectives()
    assert (row["kind"], row["axes"]) == ("all-reduce", ["data"])
    with pytest.raises(HloError, match="is for 8 devices"):
        compile_hlo(jnp.sin, x, target="gpu:h100:4")


def test_a_reshape_that_gathers_is_found_among_a_gpus_transposes():
    sharding = NamedSharding(Mesh(jax.devices(), ("model",)), PartitionSpec(None, "model"))
    x = jax.ShapeDtypeStruct((128, 2048, 512), "float32", sharding=sharding)
    program = compile_hlo(lambda x: jnp.tanh(x).reshape(-1, 512), x, target="gpu:h100:8")
    assert "merges axis 1" in program.findings()[0].message


def test_a_collective_that_was_asked_for_is_no_lost_sharding():
    def spectrum(u):
        u = jax.lax.all_to_all(jnp.fft.fft2(u), "d", 1, 0, tiled=True)
        return jnp.fft.ifft2(jax.lax.all_to_all(jnp.fft.fft(u, axis=0), "d", 0, 1, tiled=True))

    mesh, rows = Mesh(jax.devices(), ("d",)), PartitionSpec("d")
    u = jax.ShapeDtypeStruct((512,) * 3, "complex64", sharding=NamedSharding(mesh, rows))
    f = jax.shard_map(spectrum, mesh=mesh, in_specs=rows, out_specs=rows)
    program = compile_hlo(f, u, target="gpu:h100:8")
    assert "lost-sharding" not in [finding.rule for finding in program.findings()]


def test_a_callback_in_a_loop():
    def step(_, x):
        jax.debug.print("{}", x.sum())
        return jnp.sin(x)

    program = compile_hlo(lambda x: jax.lax.fori_loop(0, 99, step, x), f32(8), target="gpu:h100")
    assert program.findings()[0].rule == "callback-in-loop"


def test_a_matmul_keeps_its_line_when_it_absorbs_a_later_step():
    def f(x, w, b):
        product = x @ w
        return jnp.exp(product.T + b)

    program = compile_hlo(f, f32(4096, 1024), f32(1024, 512), f32(512, 4096), target="gpu:h100")
    assert program.cost().rows(by="line")[0]["line"] == line_with("product = x @ w", __file__)


def test_the_extra_leaves_a_process_with_default_settings_alone():
    plain = {key: value for key, value in os.environ.items() if key != "JAX_PLATFORMS"}
    command = [sys.executable, "-c", "import jax; print(jax.default_backend())"]
    result = subprocess.run(command, env=plain, capture_output=True, text=True, check=True)
    assert result.stdout == "cpu\n"
    assert "jax_plugins" not in result.stderr


def test_the_examples_in_the_docs():
    [example] = [code for _, code in examples("python") if "target gpu:" in code]
    InteractiveShell.instance().run_cell(PRELUDE + example).raise_error()


def test_the_notebook():
    """Its own cells assert what it says. With no network, there can be no kernel to run it."""
    for cell in nbformat.read(ROOT / "notebooks" / "accelerators.ipynb", as_version=4).cells:
        if cell.cell_type == "code":
            InteractiveShell.instance().run_cell(cell.source).raise_error()
