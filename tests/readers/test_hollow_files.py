"""A file of millions of empty entries compresses to nothing, and must not fill the memory."""

import tracemalloc

import pytest
from support.profiles import STEP, gpu_profile, proto_of
from traces import gpu_kernel, message, modules_plane, plane

from hloviz_nb import HloError, load_hlo
from hloviz_nb.ir.wire import encode_field

MANY = 300_000
GPU = "/device:GPU:7"
STREAM = message((2, "Stream #1"))
EVENT = message((4, message((1, 1), (2, 10**6), (3, 10**6))))


def empty(number):
    return encode_field(number, b"") * MANY


def plane_of(name, content):
    return message((1, message((2, name)) + content))


def with_peak_bytes(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


HOLLOW = {
    "planes": empty(1),
    "lines": plane_of(GPU, empty(3)),
    "events": plane_of(GPU, message((3, STREAM + empty(4)))),
    "stats of an event": plane_of(GPU, message((3, STREAM + message((4, empty(4)))))),
    "stats of a plane": plane_of(GPU, empty(6)),
    "names of stats": plane_of(GPU, message((3, STREAM + EVENT)) + empty(5)),
    "names of events": plane_of("/host:metadata", empty(4)),
}


@pytest.mark.parametrize("entries", HOLLOW)
def test_a_hollow_profile_is_refused(entries):
    load_hlo(gpu_profile())  # the imports take memory too
    data = gpu_profile() + HOLLOW[entries]

    def load():
        with pytest.raises(HloError, match="damaged"):
            load_hlo(data)

    _, peak = with_peak_bytes(load)
    assert peak < 20 * len(data)


def test_the_planes_and_lines_of_a_profile_are_limited(monkeypatch):
    monkeypatch.setattr("hloviz_nb.xplane.planes._MOST_PLANES_AND_LINES", 100)
    device = plane_of(GPU, message((3, STREAM + EVENT)) * 10)
    with pytest.raises(HloError, match="over 100 devices, threads and streams"):
        load_hlo(gpu_profile() + device * 10)


def test_one_long_name_takes_its_room_once():
    names = ["x" * 100_000, *(f"kernel{n}" for n in range(1000))]
    kernels = [gpu_kernel(name, n, 1, kernel="k") for n, name in enumerate(names)]
    data = modules_plane({"step(1)": proto_of(STEP)}) + plane(GPU, {"Stream #1": kernels})
    program, peak = with_peak_bytes(lambda: load_hlo(data))
    assert program.profile().kernel_seconds == pytest.approx(1001e-6)
    assert peak < 50 * 2**20


def test_a_hollow_module_is_refused():
    with pytest.raises(HloError, match="hold next to nothing"):
        load_hlo(proto_of(STEP) + empty(3))


@pytest.mark.parametrize("field", [1, 3], ids=["buffers", "allocations"])
def test_a_hollow_buffer_assignment_is_left_out(field):
    data = message((1, proto_of(STEP)), (3, empty(field)))
    program = load_hlo(data)
    memory, peak = with_peak_bytes(program.memory)
    assert memory.estimated
    assert peak < 20 * len(data)


def test_a_log_of_many_modules_takes_memory_in_proportion():
    log = ("HloModule m\nENTRY e {\n p = f32[] parameter(0)\n}" + "\n" * 5000) * 200
    load_hlo(log[:100])
    _, peak = with_peak_bytes(lambda: load_hlo(log))
    assert peak < 20 * len(log)
