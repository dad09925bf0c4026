import contextlib
import functools

import pytest
from browser import launch
from lab import PATIENCE_MS, Notebook, jupyter_lab
from playwright.sync_api import expect, sync_playwright
from support.helpers import program_of
from support.viewer import Viewer

CLIPBOARD = ["clipboard-read", "clipboard-write"]

expect.set_options(timeout=PATIENCE_MS // 3)


@pytest.fixture(scope="session")
def browser(pytestconfig):
    with sync_playwright() as playwright:
        yield launch(playwright, pytestconfig.getoption("browser"))


def clipboard_permissions(browser):
    return CLIPBOARD if browser.browser_type.name == "chromium" else []


def new_page(browser):
    viewport = {"width": 1100, "height": 1000}
    return browser.new_page(viewport=viewport, permissions=clipboard_permissions(browser))


@pytest.fixture
def page(browser):
    with new_page(browser) as page:
        yield page


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with jupyter_lab(tmp_path_factory.mktemp("lab")) as running:
        yield running


@pytest.fixture(scope="session")
def shared_notebook(server, browser):
    with new_page(browser) as page:
        yield Notebook(server, page)


@pytest.fixture
def notebook(shared_notebook):
    """An empty notebook in JupyterLab. Tests share its page and kernel, which start slowly."""
    page = shared_notebook.page
    page.emulate_media(color_scheme="light")
    # While JupyterLab changes its theme, what is typed can get lost.
    page.locator("body[data-jp-theme-light=true]").wait_for(state="attached")
    page.locator("#jupyterlab-splash").wait_for(state="detached")
    shared_notebook.run("%reset -f\n%reload_ext hloviz_nb\nimport gc; gc.freeze()")
    yield shared_notebook
    shared_notebook.clear()
    assert shared_notebook.blocked == []


def new_notebook(server, page):
    notebook = Notebook(server, page)
    notebook.run("%load_ext hloviz_nb")
    yield notebook
    notebook.close()
    assert notebook.blocked == []


@pytest.fixture
def fresh_notebook(server, page):
    """A notebook with its own page and kernel, for a test that needs them new or spoils them."""
    yield from new_notebook(server, page)


@pytest.fixture
def second_notebook(server, shared_notebook):
    """A notebook with its own kernel, in the page that tests share."""
    yield from new_notebook(server, shared_notebook.page)


def new_offline_page(browser):
    return browser.new_page(offline=True, permissions=clipboard_permissions(browser))


@contextlib.contextmanager
def no_requests_or_errors(page):
    problems = []

    def note_request(request):
        if not request.url.startswith(("file:", "blob:", "data:")):
            problems.append(request.url)

    def note_error(error):
        # Firefox reports a worker that the page's policy blocks, even when the script handles it.
        if "(worker-src)" not in error.message:
            problems.append(error)

    page.on("request", note_request)
    page.on("pageerror", note_error)
    yield page
    page.goto("about:blank")
    page.remove_listener("request", note_request)
    page.remove_listener("pageerror", note_error)
    assert problems == []


@pytest.fixture(scope="session")
def shared_offline(browser):
    with new_offline_page(browser) as page:
        yield page


@pytest.fixture
def offline(shared_offline):
    """A page with the network off, in which any request or script error fails the test.

    Tests share its tab, since a new one starts a new process of the browser.
    """
    size = shared_offline.viewport_size
    with no_requests_or_errors(shared_offline) as page:
        yield page
        page.set_viewport_size(size)
        page.emulate_media(color_scheme="light")


@pytest.fixture
def fresh_offline(browser):
    """Like ``offline``, with a tab of its own, for a test that adds a script to it."""
    with new_offline_page(browser) as page, no_requests_or_errors(page):
        yield page


@pytest.fixture(scope="session")
def page_of(tmp_path_factory):
    @functools.cache
    def save(name, **view):
        return program_of(name).save(tmp_path_factory.mktemp("page") / "view.html", **view)

    return save


@pytest.fixture
def open_page(offline, tmp_path, page_of):
    """Opens a program, or a workload by its name, whose page is saved only once."""

    def open_(program, size=(960, 600), **view):
        is_name = isinstance(program, str)
        path = page_of(program, **view) if is_name else program.save(tmp_path / "view.html", **view)
        offline.set_viewport_size({"width": size[0], "height": size[1]})
        offline.goto(path.as_uri())
        return Viewer(offline.locator(".hloviz"))

    return open_
