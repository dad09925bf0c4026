import gc
import os
import tempfile
from pathlib import Path

import jax
import pytest

# The tests describe the CPU's programs, whatever else the machine has.
os.environ["JAX_PLATFORMS"] = "cpu"
jax.config.update("jax_platforms", "cpu")
# The tests keep millions of objects, which the collector would walk again and again.
gc.set_threshold(50_000, 20, 20)
# For the hundreds of Pythons that the tests start. In each, OpenBLAS's idle threads would spin.
os.environ["PYTHONPATH"] = str(Path(__file__).parent / "support" / "startup")
os.environ["OPENBLAS_NUM_THREADS"] = "1"


def optimize_code(is_on):
    """Here, and in the kernels and commands that start from now on."""
    jax.config.update("jax_disable_most_optimizations", not is_on)
    os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = str(not is_on)


# Most tests read only the HLO, which is the same without the time that LLVM spends on optimizing.
optimize_code(False)


def pytest_addoption(parser):
    parser.addoption("--browser", choices=["chromium", "firefox"], default="chromium")


@pytest.fixture(scope="session", autouse=True)
def temporary_folder(tmp_path_factory):
    """Outside a notebook each view is a temporary file, which pytest then clears away."""
    tempfile.tempdir = str(tmp_path_factory.mktemp("temporary"))


@pytest.fixture
def no_detail_is_lost(caplog):
    """Fails if work that must never fail the user's code gave up on an error."""
    caplog.set_level("DEBUG", "hloviz_nb")
    yield
    lost = [r.exc_text for r in caplog.get_records("call") if r.name == "hloviz_nb"]
    assert not lost, lost[0]


@pytest.fixture(scope="module")
def optimized_code():
    """For the tests that time a program, or read its machine code."""
    optimize_code(True)
    yield
    optimize_code(False)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if config.getoption("browser") == "firefox" and (
            mark := item.get_closest_marker("chromium_only")
        ):
            item.add_marker(pytest.mark.skip(f"in Firefox, Playwright cannot {mark.args[0]}"))
        if {"browser", "kernel"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)
        # Tests that share slow fixtures stay on one worker: those of a file, a server or a kernel.
        group = min({"server", "shared_kernel"} & set(item.fixturenames), default=item.path.stem)
        item.add_marker(pytest.mark.xdist_group(group))
