"""Exports a notebook file as an HTML report."""

from __future__ import annotations

import importlib.util
import os
from pathlib import Path

from ..errors import HloError, missing_extra
from ..support.files import check_writable, write_atomically


def export_notebook(
    path: str | os.PathLike[str],
    output: str | os.PathLike[str] | None = None,
    *,
    execute: bool = False,
    input: bool = True,
    source: bool = True,
) -> Path:
    """Write a notebook as one HTML file whose views work with no kernel and no network.

    >>> export_notebook("study.ipynb")
    PosixPath('study.html')

    ``execute`` runs it first, leaving the notebook's file as it is. ``input=False`` leaves out the
    code cells, and ``source=False`` the lines of Python that the views embed. What the report
    lacks is printed on standard error.
    """
    needed = "nbconvert", "nbclient", "latex2mathml", "nh3"
    if missing := [name for name in needed if not importlib.util.find_spec(name)]:
        raise missing_extra("report", f"A report needs {missing[0]}.")
    from .exporter import HlovizExporter
    from .notebooks import read_notebook, run_notebook

    path = Path(path).expanduser()
    notebook = read_notebook(path)
    target = path.with_suffix(".html") if output is None else Path(output).expanduser()
    is_the_notebook = os.path.realpath(target) == os.path.realpath(path)
    if target.suffix.lower() not in ("", ".html", ".htm") or is_the_notebook:
        raise HloError(f"Cannot write a report to {target}. Give a new name that ends in .html.")
    check_writable(target)
    if execute:
        run_notebook(notebook, path)
    exporter = HlovizExporter(
        exclude_input=not input,
        exclude_output_prompt=not input,
        source=source,
    )
    resources = {"metadata": {"name": path.stem, "path": str(path.parent)}}
    html, _ = exporter.from_notebook_node(notebook, resources)
    write_atomically(target, html.encode(errors="replace"))
    return target
