"""However large its numbers, a module gives the right figure, a lower bound or an HloError."""

import math

import pytest
from support.helpers import stage_of
from support.nesting import entry, nested, use_in_every_way

from hloviz_nb import HloError, load_hlo


def with_trips(count, depth):
    return load_hlo(nested(["while"], depth, is_scheduled=True).replace('"1"', count))


def test_huge_trip_counts_multiply_exactly():
    trips = 2**63 - 1
    program = with_trips(f'"{trips}"', 3)
    assert program.cost().transcendentals == 8 * 4 * trips**3
    assert program.cost().complete
    use_in_every_way(program)


@pytest.mark.parametrize("count", [f'"{2**63 - 1}"', "1e999", f'"{"9" * 400}"'], ids=len)
def test_trips_beyond_a_float_give_a_lower_bound(count):
    program = with_trips(count, 40)
    assert program.cost().transcendentals >= 8 * 2**39
    assert not program.cost().complete
    assert math.isfinite(program.estimate("gpu:h100").seconds)
    use_in_every_way(program)


def test_the_largest_shapes_count_exactly():
    n = 3 * 10**9
    dimensions = "lhs_contracting_dims={1}, rhs_contracting_dims={0}"
    program = load_hlo(
        entry(f"q = f32[{n},{n}] parameter(1)", f"d = f32[{n},{n}] dot(q, q), {dimensions}")
    )
    assert program.cost().flops == 2 * n**3
    assert "5.4e+13 PFLOP" in repr(program.cost())
    use_in_every_way(program)


@pytest.mark.parametrize("dims", [[2**32, 2**31], [10**18] * 30, [0, *[10**18] * 30]], ids=len)
def test_a_shape_that_xla_cannot_hold_is_refused(dims, tmp_path):
    path = tmp_path / "huge.hlo"
    path.write_text(entry(f"q = f32{dims} parameter(1)"))
    with pytest.raises(HloError, match=r"huge\.hlo:4:6: q has 2\*\*63 elements or more"):
        load_hlo(path)


def test_too_many_devices_are_not_made_up():
    text = entry().replace("is_scheduled=true", "num_partitions=900000000")
    with pytest.raises(HloError, match="900,000,000 devices, and at most 65,536"):
        load_hlo(text).run()


def test_work_beyond_a_float_is_unknown():
    contracted = ",".join("0" * 400)
    program = load_hlo(entry(f"d = f32[8] dot(p, p), lhs_contracting_dims={{{contracted}}}"))
    assert not program.cost().complete
    use_in_every_way(program)


@pytest.mark.parametrize(("devices", "group_size"), [(2**16, 2**16), (10**12, 0)])
@pytest.mark.parametrize("groups", ["{}", "[1,N]<=[N]", "mesh['a'=N] {'a'}"])
def test_any_number_of_devices(devices, group_size, groups):
    text = entry(
        "q = f32[8] sine(p), sharding={replicated}",
        "t = (f32[8]) tuple(q)",
        f"g = f32[8] get-tuple-element(t), index={'9' * 5000}",
        f"r = f32[8] all-reduce(g), replica_groups={groups.replace('N', str(devices))}",
    )
    program = load_hlo(text.replace("true", f"true, num_partitions={devices}"))
    mesh = stage_of(program, "optimized")["mesh"]
    [collective] = mesh["collectives"]
    assert mesh["devices"] == devices
    assert collective["groupSize"] == group_size
    assert sum(map(len, collective["groups"])) < 100
    use_in_every_way(program)
