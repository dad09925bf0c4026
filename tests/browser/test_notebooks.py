"""Notebooks after their kernel is gone: as reports, and reopened in JupyterLab."""

import nbformat
from lab import Notebook
from playwright.sync_api import expect
from support.helpers import write_notebook
from support.viewer import Viewer

from hloviz_nb import export_notebook

CELL = """\
%%hlo
import jax, jax.numpy as jnp
@jax.jit
def f(x):
    return jnp.tanh(jnp.exp(x))
f(jnp.ones((4, 2))).shape"""


def explore(root):
    root.scroll_into_view_if_needed()
    view = Viewer(root)
    expect(view.canvas).to_contain_text("{1,0}")
    view.set_toggles(layouts=False)
    expect(view.canvas).not_to_contain_text("{1,0}")
    view.root.locator("[data-node][aria-expanded=false]").dblclick()
    expect(view.canvas).to_contain_text("exponential")
    return view


def test_from_jupyterlab_to_a_report(notebook, offline, tmp_path):
    notebook.show(CELL)
    notebook.run("print('\\n' * 150)")
    notebook.run("%hlo_devices")
    notebook.show(CELL)
    notebook.command("docmanager:save")
    assert "widgets" not in nbformat.read(notebook.path, as_version=4).metadata

    page = notebook.page
    page.get_by_role("menuitem", name="File").click()
    page.get_by_text("Save and Export Notebook As").hover()
    with page.expect_download() as event:
        page.get_by_role("menuitem", name="hloviz").click()
    event.value.save_as(tmp_path / "menu.html")

    for report in (export_notebook(notebook.path, tmp_path / "a.html"), tmp_path / "menu.html"):
        offline.goto(report.as_uri())
        first, last = offline.locator(".hloviz").all()
        expect(explore(first).root.get_by_role("list").first).to_have_css("padding-left", "0px")
        expect(last).to_have_text("Loading the HLO viewer …")
        explore(last)
        expect(offline.get_by_role("cell", name="cpu:0 (default)")).to_have_count(1)
        assert "Static view" not in offline.inner_text("body")


def test_the_static_fallback_shows_only_without_a_live_widget(notebook, server, page):
    def fallbacks(page):
        picture = page.get_by_alt_text("The graph of jit_f")
        return picture, page.get_by_role("cell", name="cpu:0 (default)")

    notebook.show(CELL)
    notebook.run("%hlo_devices")
    picture, table = fallbacks(notebook.page)
    expect(picture).to_be_attached()
    expect(picture).to_be_hidden()
    expect(table).to_have_count(1)

    notebook.command("docmanager:save")
    saved = nbformat.read(notebook.path, as_version=4)
    picture, table = fallbacks(page)
    for trusted in (True, False):
        if not trusted:
            saved.cells[0].source += "  # changed, so the signature no longer fits"
        reopened = Notebook(server, page, saved)
        assert page.evaluate("jupyterapp.shell.currentWidget.model.cells.get(1).trusted") == trusted
        expect(picture).to_be_visible()
        assert picture.evaluate("image => image.naturalWidth") > 100
        expect(page.get_by_text("f(x: f32[4,2]) → f32[4,2]")).to_be_visible()
        expect(table).to_have_count(1)
        expect(page.get_by_text("model not found")).to_have_count(2 if trusted else 0)
        assert "model not found" not in page.locator(".jp-Notebook").inner_text()
        reopened.close()


def test_the_device_table_refreshes_while_a_cell_runs(second_notebook):
    cell = second_notebook.run("%hlo_devices --cpu 2")
    expect(cell.get_by_role("row", name="cpu:1")).to_contain_text("0 B of")
    second_notebook.start(
        "import jax, threading\n"
        "x = jax.numpy.ones(2**20, device=jax.devices()[1]); threading.Event().wait()"
    )
    expect(cell.get_by_role("row", name="cpu:1")).to_contain_text("4 MiB of")
    second_notebook.command("notebook:interrupt-kernel")


def test_markdown_and_other_outputs_ask_the_network_for_nothing(offline, tmp_path):
    path = write_notebook(
        tmp_path / "a.ipynb",
        "# Title\n\n$x^2$ and $$\\frac{a}{b}$$"
        "\n\n![remote](https://example.invalid/a.png) ![local](a.svg)"
        "\n\n$\\text{<img src=x onerror=alert(1)>}$",
        "from IPython.display import *\nMath(r'\\sqrt{y}')",
        "HTML('<script src=\"https://example.invalid/a.js\"></script><b>kept</b>')",
        "import ipywidgets; ipywidgets.IntSlider(7)",
    )
    (tmp_path / "a.svg").write_text(
        '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>'
    )
    offline.goto(export_notebook(path, execute=True).as_uri())
    expect(offline.locator("math")).to_have_count(4)
    expect(offline.locator("mtext")).to_have_text("<img src=x onerror=alert(1)>")
    expect(offline.get_by_role("link", name="example.invalid/a.png")).to_be_visible()
    assert offline.locator("img").evaluate("image => image.naturalWidth") == 9
    expect(offline.get_by_text("kept", exact=True)).to_be_visible()
    expect(offline.get_by_text("IntSlider(value=7)")).to_be_visible()
