import json
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import pytest
from support.helpers import free_port
from support.kernel import Kernel

from hloviz_nb import list_devices, show_devices
from hloviz_nb.hardware import Inventory
from hloviz_nb.render.devices import inventory_html, inventory_text
from hloviz_nb.xla import backend_errors, devices


def command(*arguments, **environment):
    base = {name: value for name, value in os.environ.items() if name != "JAX_PLATFORMS"}
    return subprocess.run(
        [sys.executable, "-m", "hloviz_nb", "devices", *arguments],
        env=base | environment,
        capture_output=True,
        text=True,
    )


def test_this_machine(capsys):
    [device] = list_devices()
    assert (device.name, device.platform, device.process, device.is_default) == (
        "cpu:0",
        "cpu",
        0,
        True,
    )
    assert set(device.memory_spaces) == {m.kind for m in jax.devices()[0].addressable_memories()}
    assert (device.memory_peak, device.cpu.threads) == (None, os.cpu_count())
    show_devices()
    text = capsys.readouterr().out
    assert all(
        s in text
        for s in ("cpu:0 (default)", f"jax {jax.__version__}", "XLA_GPU", "JAX_PLATFORMS: cpu")
    )


@pytest.mark.skipif(not Path("/proc/cpuinfo").exists(), reason="needs Linux")
def test_the_processor_is_the_one_that_linux_reports():
    cpu, words = list_devices()[0].cpu, Path("/proc/cpuinfo").read_text().split()
    flags = {"AVX": "avx", "AVX2": "avx2", "FMA": "fma", "AVX-512": "avx512f", "NEON": "asimd"}
    assert set(cpu.instruction_sets) == {name for name, flag in flags.items() if flag in words}
    assert cpu.ram_bytes == os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


@pytest.mark.slow
def test_json_with_virtual_devices():
    flags = "--xla_force_host_platform_device_count=4"
    inventory = json.loads(command("--json", XLA_FLAGS=flags, JAX_PLATFORMS="cpu").stdout)
    assert [(d["name"], d["is_default"]) for d in inventory["devices"]] == [
        (f"cpu:{n}", n == 0) for n in range(4)
    ]
    assert inventory["environment"] == {"XLA_FLAGS": flags, "JAX_PLATFORMS": "cpu"}


@pytest.mark.skipif(
    any(Path("/dev").glob("nvidia[0-9]*")), reason="describes a machine without a GPU"
)
@pytest.mark.slow
def test_only_a_backend_that_was_wanted_raises_an_alarm():
    assert json.loads(command("--json").stdout)["problems"] == []
    result = command(JAX_PLATFORMS="cuda")
    assert (result.returncode, "Traceback" in result.stderr) == (1, False)
    assert re.search(r'cuda did not start: .*pip install -U "jax\[cuda12\]"', result.stdout)


@pytest.mark.parametrize(
    ("installed", "errors", "requested", "expected"),
    [
        ([], {"tpu": "no libtpu"}, [], "NVIDIA card, but this jaxlib is for the CPU alone"),
        (["cuda"], {"cuda": "driver too old"}, [], "driver too old Check that nvidia-smi"),
        ([], {}, ["cpu"], None),
    ],
)
def test_a_card_that_jax_does_not_use(
    installed, errors, requested, expected, tmp_path, monkeypatch
):
    (tmp_path / "nvidia0").touch()
    monkeypatch.setattr(backend_errors, "_NVIDIA_DEVICES", tmp_path)
    monkeypatch.setattr(backend_errors, "installed_plugins", lambda: installed)
    problems = backend_errors.find_problems(["cpu"], errors, None, requested)
    assert [expected in f"{p.reason} {p.remedy}" for p in problems] == ([True] if expected else [])


def test_an_accelerators_figures_reach_the_table():
    """With an imitation of a device: it shows the plumbing, not what real hardware reports."""
    stats = {"bytes_limit": 16 << 30, "bytes_in_use": 4 << 30, "peak_bytes_in_use": 8 << 30}
    imitation = SimpleNamespace(
        id=0, platform="tpu", device_kind="TPU <v5e>", process_index=0, coords=[1, 0, 0],
        core_on_chip=0, memory_stats=lambda: stats, addressable_memories=list,
    )  # fmt: skip
    device = devices._describe(imitation, is_local=True, is_default=True, array_bytes=0)
    inventory = Inventory([device], [], {}, {})
    assert "4 GiB of 16 GiB, peak 8 GiB  coords [1, 0, 0], core_on_chip 0" in inventory_text(
        inventory
    )
    assert 'aria-valuenow="25"' in inventory_html(inventory)
    assert "TPU &lt;v5e&gt;" in inventory_html(inventory)


def test_memory_in_use_counts_arrays():
    before = list_devices()[0].memory_in_use
    array = jnp.zeros(2**26, "int8")
    assert list_devices()[0].memory_in_use - before == pytest.approx(array.nbytes, rel=0.05)


@pytest.mark.slow
def test_the_magic_makes_512_devices_and_stays_compact():
    with Kernel() as kernel:
        [fallback] = kernel.ok("%load_ext hloviz_nb\n%hlo_devices --cpu 512").fallbacks
        assert "cpu:0 … cpu:511, 512 devices" in fallback["text/plain"]
        assert fallback["text/html"].count("<tr>") == 2
        kernel.ok("import jax, hloviz_nb; x = jax.device_put(jax.numpy.ones(9), jax.devices()[7])")
        assert kernel.value("[d.memory_in_use for d in hloviz_nb.list_devices()][6:9]") == [
            0,
            36,
            0,
        ]

        assert kernel.ok("%hlo_devices --cpu 512").text == ""
        result = kernel.ok("%hlo_devices --cpu 8")
        assert "has started already, with 512 CPU devices" in result.text
        assert len(result.fallbacks) == 1
        assert "1 or more" in kernel.run("%hlo_devices --cpu 0").text
        assert "%hlo_devices? for help" in kernel.run("%hlo_devices --cpu many").text


def test_a_job_of_two_processes():
    address = f"127.0.0.1:{free_port()}"
    code = f"""
import sys, jax, hloviz_nb
jax.config.update("jax_num_cpu_devices", 2)
jax.distributed.initialize(
    "{address}", 2, int(sys.argv[1]), coordinator_bind_address="{address}",
    cluster_detection_method="deactivate",
)
print([(d.process, d.is_local, d.is_default, d.cpu is None) for d in hloviz_nb.list_devices()])
hloviz_nb.show_devices()
"""
    workers = [
        subprocess.Popen([sys.executable, "-c", code, n], stdout=subprocess.PIPE, text=True)
        for n in "01"
    ]
    try:
        outputs = [worker.communicate(timeout=180)[0] for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    for own, output in enumerate(outputs):
        rows = [(p, p == own, p == own and n == 0, p != own) for p in (0, 1) for n in (0, 1)]
        assert str(rows) in output
        assert output.count(f"{1 - own} (remote)") == 2
