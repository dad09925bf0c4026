import os
import tempfile

import pytest

# The tests describe the CPU's programs, whatever else the machine has.
os.environ["JAX_PLATFORMS"] = "cpu"


def pytest_addoption(parser):
    parser.addoption("--browser", choices=["chromium", "firefox"], default="chromium")


@pytest.fixture(scope="session", autouse=True)
def temporary_folder(tmp_path_factory):
    """Outside a notebook each view is a temporary file, which pytest then clears away."""
    tempfile.tempdir = str(tmp_path_factory.mktemp("temporary"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if config.getoption("browser") == "firefox" and (
            mark := item.get_closest_marker("chromium_only")
        ):
            item.add_marker(pytest.mark.skip(f"in Firefox, Playwright cannot {mark.args[0]}"))
        if {"browser", "kernel"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)
        # Tests that share slow fixtures stay on one worker: a file's tests, and JupyterLab's.
        group = "jupyterlab" if "server" in item.fixturenames else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))
