import re

import jax
import jax.numpy as jnp
import pandas as pd
import pytest
from support.helpers import FIXTURES, heavy_scan, line_with, program_of, workload
from workloads import f32

from hloviz_nb import compile_hlo, load_hlo
from hloviz_nb.ir.shape import Shape

DUMP = {"xla_dump_hlo_as_text": True, "xla_dump_hlo_as_proto": True}


def figures(memory):
    return memory.argument_bytes, memory.output_bytes, memory.temp_bytes, memory.alias_bytes


@pytest.mark.parametrize(
    ("name", "donated"), [("einsum_sin", ()), ("mlp_step", 0), ("scan_rnn", ()), ("mixed_bag", 0)]
)
@pytest.mark.slow
def test_a_live_program_its_dump_and_its_proto_agree_with_xla(name, donated, tmp_path):
    f, args = workload(name)
    lowered = jax.jit(f, donate_argnums=donated).lower(*args)
    compiled = lowered.compile({"xla_dump_to": str(tmp_path), **DUMP})
    xla = compiled.memory_analysis()
    expected = tuple(
        getattr(xla, f"{part}_size_in_bytes") for part in ("argument", "output", "temp", "alias")
    )
    [proto] = tmp_path.glob("*after_optimizations.hlo.pb")
    live, *others = (
        load_hlo(source).memory() for source in (compiled, tmp_path, proto.read_bytes())
    )
    for memory in (live, *others):
        assert (figures(memory), memory.estimated) == (expected, False)
        assert memory.total_bytes == sum(expected[:3]) - expected[3]
        assert memory.live_bytes == live.live_bytes
        assert pd.DataFrame(memory)["bytes"].sum() == max(memory.live_bytes) <= memory.total_bytes
        assert "estimate" not in repr(memory)


@pytest.mark.parametrize("name", ["einsum_sin", "mlp_step"])
def test_lifetimes_are_those_in_xlas_dump(name, tmp_path):
    f, args = workload(name)
    program = load_hlo(jax.jit(f).lower(*args).compile({"xla_dump_to": str(tmp_path), **DUMP}))
    text = "".join(p.read_text() for p in tmp_path.glob("*.txt"))
    order = {name: int(n) for n, name in re.findall(r"^    (\d+):(\S+)$", text, re.MULTILINE)}
    spans = {name: (int(a), int(b)) for name, a, b in re.findall(r"(\S+)\{\}:(\d+)-(\d+)", text)}
    rows = [row for row in program.memory() if row["role"] == "temporary"]
    assert rows
    peak = max(order[row["instruction"]] for row in program.memory())
    for row in rows:
        first, last = spans[row["instruction"]]
        assert first <= peak <= last


@pytest.mark.parametrize("name", ["einsum_sin", "mlp_step", "scan_rnn", "gpt_2"])
def test_bare_text_gives_an_estimate_and_says_so(name):
    exact, estimate = program_of(name).memory(), load_hlo(program_of(name).text()).memory()
    assert estimate.estimated
    assert "about" in repr(estimate)
    assert figures(estimate)[:2] == figures(exact)[:2]
    assert estimate.total_bytes == pytest.approx(exact.total_bytes, rel=0.05)


def test_the_estimate_knows_of_donation():
    program = compile_hlo(lambda x: jnp.sin(x) + 1, f32(1000), donate_argnums=0)
    assert figures(load_hlo(program.text()).memory()) == (4000, 4000, 0, 4000)


def test_the_peak_in_a_loop_leads_to_its_line():
    f, args = heavy_scan()
    top = compile_hlo(f, *args).memory().rows()[0]
    assert (top["shape"], top["bytes"], top["role"]) == ("f32[1200,1200]", 4 * 1200**2, "temporary")
    assert top["line"] == line_with("heavy = ")


def test_before_compiling_it_says_that_fusion_is_missing():
    assert "before fusion" in repr(load_hlo(jax.jit(jnp.sin).lower(f32(4))).memory())


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.hlo")), ids=lambda path: path.stem)
def test_other_backends(path):
    memory = load_hlo(path).memory()
    assert sum(row["bytes"] for row in memory) == max(memory.live_bytes) > 0


@pytest.mark.parametrize(
    ("shape", "nbytes"),
    [("s32[9]{0:T(128)}", 512), ("f32[3,5]{0,1:T(8,128)}", 4096), ("f32[]{:T(256)}", 1024)],
)
def test_tiles_are_padded(shape, nbytes):
    assert Shape.parse(shape).padded_nbytes == nbytes


def test_a_library_call_overwrites_an_operand_that_it_gets_through_a_bitcast():
    text = """ENTRY e {
      x = f32[4,256,256] parameter(0)
      bias = f32[4,256,256] sine(x)
      flat = f32[1024,256] bitcast(bias)
      sum = f32[1024,256] custom-call(x, flat), custom_call_target="gemm",
        output_to_operand_aliasing={{}: (1, {})}
      ROOT first = f32[1,1] slice(sum), slice={[0:1], [0:1]}
    }"""
    assert load_hlo(text).memory().temp_bytes == 2**20


def test_a_sort_works_in_place():
    text = """less {
      a = f32[] parameter(0)
      b = f32[] parameter(1)
      ROOT is = pred[] compare(a, b), direction=LT
    }
    ENTRY e {
      x = f32[262144] parameter(0)
      keys = f32[262144] sine(x)
      sorted = f32[262144] sort(keys), dimensions={0}, to_apply=less
      ROOT first = f32[1] slice(sorted), slice={[0:1]}
    }"""
    assert load_hlo(text).memory().temp_bytes == 2**20
