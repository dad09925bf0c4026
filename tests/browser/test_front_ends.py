"""Front ends other than JupyterLab. `make test-front-ends` runs these."""

import os
import re
import sys
import textwrap

import nbformat
import pytest
from lab import PATIENCE_MS, serving
from playwright.sync_api import expect
from support.helpers import free_port, write_notebook
from support.viewer import Viewer

pytestmark = pytest.mark.front_end

CELL = """\
import jax.numpy as jnp
from hloviz_nb import show_hlo
view = show_hlo(lambda x: jnp.tanh(jnp.exp(x)), jnp.ones((4, 2)))"""
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}


def explore(page, count=1):
    views = page.locator(".hloviz")
    for n in range(count):
        views.nth(n).scroll_into_view_if_needed()
        view = Viewer(views.nth(n))
        view.set_toggles(layouts=False)
        expect(view.canvas).not_to_contain_text("{1,0}")
        view.root.locator("[data-node][aria-expanded=false]").dblclick()
        expect(view.canvas).to_contain_text("exponential")
    expect(views).to_have_count(count)
    expect(page.get_by_text("Static view")).to_be_hidden()


@pytest.fixture
def environment(tmp_path, page):
    page.set_default_timeout(PATIENCE_MS)
    foreign = re.compile(r"^(?!http://127\.0\.0\.1|http://localhost|blob:|data:)")
    page.context.route(foreign, lambda route: route.abort())
    folders = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR", "XDG_CONFIG_HOME")
    own = {"JUPYTER_TOKEN": "secret", "MARIMO_SKIP_UPDATE_CHECK": "1", "PYTHONUNBUFFERED": "1"}
    return os.environ | {name: str(tmp_path / name) for name in folders} | own


@pytest.fixture
def path(tmp_path):
    path = write_notebook(tmp_path / "a.ipynb", CELL)
    notebook = nbformat.read(path, as_version=4)
    notebook.metadata.kernelspec = KERNEL
    nbformat.write(notebook, path)
    return path


def test_notebook_7(page, environment, path):
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--expose-app-in-browser"]
    options += [
        f"--port={free_port()}",
        f"--ServerApp.root_dir={path.parent}",
        "--LanguageServerManager.autodetect=False",
    ]
    with serving([sys.executable, "-m", "notebook", *options], environment) as origin:
        page.goto(f"{origin}/notebooks/a.ipynb?token=secret")
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus === 'idle'"
        )
        page.locator(".cm-content").first.click()
        page.keyboard.press("Shift+Enter")
        explore(page)


def test_voila(page, environment, path):
    options = ["--no-browser", "--Voila.ip=127.0.0.1", f"--port={free_port()}"]
    with serving([sys.executable, "-m", "voila", str(path), *options], environment) as origin:
        page.goto(origin)
        explore(page)


def test_marimo(page, environment, tmp_path):
    """A view shows once, whether or not it is its cell's value."""
    cells = CELL, CELL.splitlines()[-1].removeprefix("view = ")
    bodies = (textwrap.indent(f"{cell}\nreturn\n", "    ") for cell in cells)
    path = tmp_path / "app.py"
    path.write_text("@app.cell\ndef _():\n".join(["import marimo\napp = marimo.App()\n", *bodies]))
    options = ["--headless", "--host=127.0.0.1", f"--port={free_port()}"]
    with serving(
        [sys.executable, "-m", "marimo", "run", str(path), *options], environment
    ) as origin:
        page.goto(origin)
        explore(page, count=2)
