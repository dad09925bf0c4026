"""Draws DOT as a picture. Graphviz runs in a child process, so that it can be stopped."""

from __future__ import annotations

import importlib.util
import shutil
import subprocess

from ...errors import HloError, missing_extra
from ...support.child_process import python_command

_WITH_PYGRAPHVIZ = """\
import sys, pygraphviz
graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())
graph.graph_attr["dpi"] = sys.argv[2]
sys.stdout.buffer.write(graph.draw(format=sys.argv[1], prog="dot"))
"""
_DPI = {"svg": "72", "png": "144"}


def can_draw() -> bool:
    return bool(shutil.which("dot") or importlib.util.find_spec("pygraphviz"))


def draw(dot: str, image_format: str, seconds: float) -> bytes:
    if not can_draw():
        raise missing_extra("images", "A picture needs Graphviz's dot on the PATH, or pygraphviz.")
    dpi = _DPI[image_format]
    python, *arguments = python_command(_WITH_PYGRAPHVIZ)
    command = [python, "-S", *arguments, image_format, dpi]  # without `site`, it starts sooner
    if program := shutil.which("dot"):
        command = [program, f"-T{image_format}", f"-Gdpi={dpi}"]
    advice = "Give a smaller depth or one computation, or save .html, which has no such limit."
    try:
        result = subprocess.run(command, input=dot.encode(), capture_output=True, timeout=seconds)
    except subprocess.TimeoutExpired:
        raise HloError(f"Graphviz did not finish in {seconds:g} s. {advice}") from None
    if result.returncode or not result.stdout:
        reason = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise HloError(f"Graphviz failed: {reason or f'exit status {result.returncode}'}. {advice}")
    return result.stdout
