"""Shardings and collectives, judged by JAX on eight virtual devices in a process of their own."""

import jax
import pytest
from support.helpers import FIXTURES, run_on_devices, stage_of

from hloviz_nb import load_hlo
from hloviz_nb.ir.sharding import Tiling, replica_groups_of, tiling_of


@pytest.fixture(scope="module")
def results():
    return run_on_devices("meshed_programs.py", 8)


@pytest.mark.slow
def test_each_device_holds_the_tile_that_jax_gives_it(results):
    assert len(results["tiles"]) == 6
    for label, ours, theirs in results["tiles"]:
        assert ours == {"label": label, "holders": theirs}


def test_what_xla_worked_out_is_carried_over(results):
    assert results["lowered"]["tanh"] == results["optimized"]["tanh"] == "P(data, model)"
    assert results["optimized"]["all-reduce"] == "P(data, None)"
    assert results["partial_sum"] is None


def test_collectives_have_axes_bytes_trips_and_lines(results):
    expected = [
        ["all-gather", ["data"], 512, 1, "all_gather"],
        ["all-reduce", ["data", "model"], 256, 1, "psum(x, ("],
        ["all-reduce", ["model"], 256, 7, "psum(c"],
        ["collective-permute", ["model"], 256, 1, "ppermute"],
    ]
    mixes_lines = jax.__version_info__[:2] == (0, 8)
    assert any("mix up the lines" in note for note in results["step"]["notes"]) == mixes_lines
    assert all(row["line_is_inferred"] for row in results["step"]["moves"]) == mixes_lines
    columns = slice(-1 if mixes_lines else None)
    found = sorted(results["collectives"])
    assert [row[columns] for row in found] == [row[columns] for row in expected]


@pytest.mark.skipif(jax.__version_info__ < (0, 7), reason="this JAX marks no backward pass")
def test_a_collective_names_the_weight_that_it_moves(results):
    rows = results["step"]["moves"]
    assert {row["moves"] for row in rows} == {"params/w", "gradient of params/w"}
    assert all(
        set(row["axes"]) <= {"data", "model"} and row["bytes"] and row["line"] for row in rows
    )


def test_a_sharded_run_copies_what_it_donates(results):
    assert (results["step"]["count"], results["step"]["w"]) == (1, 256)


def test_a_partitioned_program_names_the_partitioner(results):
    assert results["first_with_all_reduce"] == "spmd-partitioning"


@pytest.mark.parametrize(
    ("spelling", "groups"),
    [
        ("{{0,2},{1,3}}", [[0, 2], [1, 3]]),
        ("{}", [[0, 1, 2, 3]]),
        ("[2,2]<=[4]", [[0, 1], [2, 3]]),
        ("[2,2]<=[2,2]T(1,0)", [[0, 2], [1, 3]]),
        ("mesh['a'=2,'b'=2] {'a'}", [[0, 2], [1, 3]]),
        ("mesh['a'=2,'b'=2] {'b','a'}", [[0, 2, 1, 3]]),
        ("mesh['a'=2,'b'=2], device_ids=([2,2]T(1,0)) {'a'}", [[0, 1], [2, 3]]),
        ("mesh['a'=4], device_ids=(0,3,1,2) {'a':(1)2}", [[0, 1], [3, 2]]),
        ("[0,2]<=[4]", None),
        ("[2,2]<=[99999,99999]", None),
        ("[1,65536]<=[65536]T(0,0,0)", None),
        ("[1,4]<=[0000000004]", [[0, 1, 2, 3]]),
    ],
)
def test_replica_groups(spelling, groups):
    text = (
        f"e {{\n x = f32[2] parameter(0)\n y = f32[4] all-gather(x), replica_groups={spelling}\n}}"
    )
    found = replica_groups_of(load_hlo(text).module.entry.root, 4)
    assert (found and list(map(list, found))) == groups


@pytest.mark.parametrize(
    ("spelling", "tiling"),
    [
        ("{devices=[2,1]1,0}", Tiling((2, 1), ((1,), (0,)))),
        ("{maximal device=3}", Tiling((), ((3,),))),
        ("{mesh['a'=2,'b'=2], [{}, {'b'}]}", Tiling((1, 2), ((0, 2), (1, 3)))),
        ("{manual}", None),
        ("{{replicated}, {replicated}}", None),
        ("{mesh['a'=2], [{'b'}]}", None),
    ],
)
def test_other_shardings(spelling, tiling):
    assert tiling_of(spelling, 4) == tiling


def test_a_start_and_its_done_count_once():
    program = load_hlo(FIXTURES / "gpu_h100_jax0.12_sharded_matmul.hlo")
    rows = stage_of(program, "optimized")["mesh"]["collectives"]
    assert [row["kind"] for row in rows] == ["all-gather", "all-reduce"]
    pair = load_hlo("""HloModule m, num_partitions=4
        ENTRY e {
          x = f32[2] parameter(0)
          start = (f32[2], f32[8]) all-gather-start(x), dimensions={0}, replica_groups={}
          done = f32[8] all-gather-done(start)
        }""")
    [row] = stage_of(pair, "lowered")["mesh"]["collectives"]
    assert (row["kind"], row["bytes"], row["groups"]) == ("all-gather", 32, [[0, 1, 2, 3]])
