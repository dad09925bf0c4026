"""Draws DOT as a picture. Graphviz runs in a child process, so that it can be stopped."""

from __future__ import annotations

import contextlib
import importlib.util
import shutil
import subprocess
from collections.abc import Iterator
from subprocess import PIPE

from ...errors import HloError, missing_extra
from ...support.child_process import ending, python_command

_WITH_PYGRAPHVIZ = """\
import sys, pygraphviz
graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())
graph.graph_attr["dpi"] = sys.argv[2]
sys.stdout.buffer.write(graph.draw(format=sys.argv[1], prog="dot"))
"""
_DPI = {"svg": "72", "png": "144"}
_started: list[subprocess.Popen[bytes]] = []
"""The child of ``graphviz_started``, until it is used."""


def can_draw() -> bool:
    return bool(shutil.which("dot") or importlib.util.find_spec("pygraphviz"))


@contextlib.contextmanager
def graphviz_started() -> Iterator[None]:
    """Starts Graphviz for the block's first SVG. Starting takes longer than a small drawing."""
    if _started or not can_draw():
        yield
        return
    with ending(_start("svg")) as child:
        _started.append(child)
        try:
            yield
        finally:
            _started.clear()


def draw(dot: str, image_format: str, seconds: float) -> bytes:
    if not can_draw():
        raise missing_extra("images", "A picture needs Graphviz's dot on the PATH, or pygraphviz.")
    advice = "Give a smaller depth or one computation, or save .html, which has no such limit."
    child = _started.pop() if _started and image_format == "svg" else _start(image_format)
    with ending(child):
        try:
            picture, errors = child.communicate(dot.encode(), seconds)
        except subprocess.TimeoutExpired:
            raise HloError(f"Graphviz did not finish in {seconds:g} s. {advice}") from None
    if child.returncode or not picture:
        reason = errors.decode(errors="replace").strip().rpartition("\n")[2]
        raise HloError(f"Graphviz failed: {reason or f'exit status {child.returncode}'}. {advice}")
    return picture


def _start(image_format: str) -> subprocess.Popen[bytes]:
    """Starts Graphviz, which then waits for DOT on its standard input."""
    dpi = _DPI[image_format]
    python, *arguments = python_command(_WITH_PYGRAPHVIZ)
    command = [python, "-S", *arguments, image_format, dpi]  # without `site`, it starts sooner
    if program := shutil.which("dot"):
        command = [program, f"-T{image_format}", f"-Gdpi={dpi}"]
    return subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE)
