"""Drives a real JupyterLab with a real kernel, for the browser tests and the screenshots."""

from __future__ import annotations

import json
import os
import re
import secrets
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat
from playwright.sync_api import Locator, Page, Route, expect

PATIENCE_MS = 90_000

_SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/apputils-extension/themes": {"adaptive-theme": True},
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "defer"},
}


@dataclass(frozen=True)
class Server:
    origin: str
    token: str
    folder: Path


@contextmanager
def jupyter_lab(folder: Path) -> Iterator[Server]:
    """A server on loopback that keeps all its files in ``folder``."""
    for plugin, values in _SETTINGS.items():
        path = folder / "config/lab/user-settings" / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    # The check for a stale build runs Node several times at each load of the page.
    (folder / "config/labconfig").mkdir(exist_ok=True)
    (folder / "config/labconfig/page_config.json").write_text(json.dumps({"buildCheck": False}))
    token = secrets.token_hex(16)
    search_path = [str(Path(__file__).parent.parent / "benchmarks"), os.environ.get("PYTHONPATH")]
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(filter(None, search_path)),
        "JUPYTER_TOKEN": token,
        "JUPYTER_CONFIG_DIR": str(folder / "config"),
        "JUPYTER_DATA_DIR": str(folder / "data"),
        "IPYTHONDIR": str(folder / "ipython"),
    }
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--expose-app-in-browser",
        "--LabApp.news_url=",
        "--LanguageServerManager.autodetect=False",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        f"--ServerApp.root_dir={folder}",
    ]
    command = [sys.executable, "-m", "jupyterlab", *options]
    with serving(command, environment) as origin:
        yield Server(origin, token, folder)


@contextmanager
def serving(command: list[str], environment: Mapping[str, str]) -> Iterator[str]:
    """Runs a server, and gives the address on loopback that it prints."""
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, env=environment, text=True, **pipes) as process:
        try:
            assert process.stdout is not None
            log = ""
            while not (address := re.search(r"http://(127\.0\.0\.1|localhost):\d+", log)):
                line = process.stdout.readline()
                if not line:
                    raise RuntimeError(f"{command} did not start:\n{log}")
                log += line
            threading.Thread(target=process.stdout.read, daemon=True).start()
            _wait_for_port(int(address[0].rpartition(":")[2]), process)
            yield address[0]
        finally:
            process.terminate()
            process.wait()


def _wait_for_port(port: int, process: subprocess.Popen[str]) -> None:
    """Some servers print their address before they listen."""
    while process.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.05)
    raise RuntimeError(f"{process.args!r} ended before it listened.")


def ready(view: Locator) -> Locator:
    expect(view).to_have_attribute("data-state", "ready", timeout=PATIENCE_MS)
    return view


class Notebook:
    """A notebook open in ``page``. Requests to anything but its server are blocked and noted.

    If the page has JupyterLab already, which takes seconds to load, the notebook opens in that.
    """

    def __init__(self, server: Server, page: Page, content: object = None) -> None:
        self.page = page
        self.blocked: list[str] = []
        name = f"notebook-{secrets.token_hex(4)}"
        self.path = server.folder / f"{name}.ipynb"
        kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
        notebook = content or nbformat.v4.new_notebook(metadata={"kernelspec": kernel})
        self.path.write_text(json.dumps(notebook))
        self._other_hosts = re.compile(rf"^(?!{re.escape(server.origin)}|blob:|data:)")
        page.context.route(self._other_hosts, self._block)
        page.set_default_timeout(PATIENCE_MS)
        if page.url.startswith(server.origin):
            self.command("docmanager:open", path=self.path.name)
            self._wait_for_kernel()
        else:
            address = f"{server.origin}/lab/workspaces/{name}/tree/{self.path.name}"
            page.goto(f"{address}?token={server.token}")
            self._wait_for_kernel()
            self.command("application:toggle-left-area")

    def _block(self, route: Route) -> None:
        self.blocked.append(route.request.url)
        route.abort()

    def _wait_for_kernel(self) -> None:
        self.page.wait_for_function(
            """(name) => {
                const context = window.jupyterapp?.shell.currentWidget?.sessionContext;
                return context?.path === name
                    && context.session?.kernel?.connectionStatus === "connected"
                    && context.kernelDisplayStatus === "idle";
            }""",
            arg=self.path.name,
        )
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")

    def command(self, name: str, **arguments: str) -> None:
        self.page.evaluate(
            "async (call) => { await window.jupyterapp.commands.execute(...call); }",
            [name, arguments],
        )

    @property
    def cells(self) -> Locator:
        return self.page.locator(".jp-NotebookPanel:not(.lm-mod-hidden) .jp-CodeCell")

    def start(self, source: str) -> Locator:
        """Type ``source`` into the last cell and run it. Gives that cell at once."""
        cell = self.cells.nth(self.cells.count() - 1)
        cell.locator(".cm-content").click()
        self.page.keyboard.insert_text(source)
        self.page.keyboard.press("Shift+Enter")
        return cell

    def finish(self, cell: Locator) -> Locator:
        expect(cell.locator(".jp-InputPrompt")).to_have_text(re.compile(r"\d"), timeout=PATIENCE_MS)
        return cell

    def run(self, source: str) -> Locator:
        return self.finish(self.start(source))

    def show(self, source: str) -> Locator:
        """Run a cell that shows one view, and give that view when it is ready."""
        cell = self.run(source)
        if cell.locator("[data-mime-type='application/vnd.jupyter.error']").count():
            raise RuntimeError(cell.inner_text())
        view = ready(cell.locator(".hloviz"))
        view.scroll_into_view_if_needed()
        return view

    def clear(self) -> None:
        """Stops a cell that is still running, and deletes all cells. The kernel stays."""
        context = "window.jupyterapp.shell.currentWidget.sessionContext"
        if self.page.evaluate(f"{context}.kernelDisplayStatus") != "idle":
            self.command("notebook:interrupt-kernel")
            self._wait_for_kernel()
        self.command("notebook:select-all")
        self.command("notebook:delete-cell")
        expect(self.page.locator(".jp-OutputArea-child")).to_have_count(0)

    def reload(self) -> None:
        self.command("docmanager:save")
        self.page.reload()
        self._wait_for_kernel()

    def close(self) -> None:
        """Ends the kernel, and closes the notebook without saving it."""
        self.page.evaluate(
            """async () => {
                const panel = window.jupyterapp.shell.currentWidget;
                await panel.sessionContext.shutdown();
                panel.dispose();
            }"""
        )
        self.page.context.unroute(self._other_hosts, self._block)
