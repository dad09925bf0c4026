"""Reads and runs notebooks."""

from __future__ import annotations

import asyncio
import contextlib
import json
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError
from nbclient.output_widget import OutputWidget

from ..errors import HloError, missing_extra
from ..printable import printable
from ..support.files import decode_text, read_bytes


def read_notebook(path: Path) -> Any:
    advice = "Give the path of a .ipynb file."
    text = decode_text(read_bytes(path, advice), str(path), advice)
    try:
        content = json.loads(text, parse_float=_number)
        if not isinstance(content, dict) or not content.keys() & {"cells", "worksheets"}:
            raise HloError(f"{path} is not a valid notebook: it has no cells. {advice}")
        for key in ("nbformat", "nbformat_minor"):
            if not isinstance(version := content.get(key), int):
                found = f"is {json.dumps(version)[:40]}" if key in content else "is missing"
                raise ValueError(f"its {key} {found}, and must be a whole number")
        notebook = nbformat.reads(json.dumps(content), as_version=4)
        nbformat.validate(notebook, relax_add_props=True)
    except (ValueError, TypeError, AttributeError, KeyError, nbformat.ValidationError) as error:
        raise HloError(
            f"{path} is not a valid notebook: {_reason(error)}. Mend that in a text editor, or "
            "give a .ipynb file as Jupyter saves it."
        ) from None
    return notebook


def _number(text: str) -> float:
    """Parses a JSON number. As in JavaScript, and so in Jupyter, 4.0 becomes the integer 4."""
    number = float(text)
    return int(number) if number.is_integer() else number


def _reason(error: Exception) -> str:
    reason = str(error).partition("\n")[0][:200]
    if isinstance(error, json.JSONDecodeError):
        return f"its JSON is broken ({reason})"
    if isinstance(error, KeyError):
        return f"a field {reason} is missing"
    match list(getattr(error, "absolute_path", ())):
        case ["cells", int(index), *_]:
            return f"in cell {index + 1}, {reason}"
    return reason


def describe_cell(notebook: Any, index: int) -> str:
    """A label like ``cell 4 (%%hlo step)``. Markdown cells count, as in JupyterLab's status bar."""
    first_line = notebook.cells[index].source.strip().partition("\n")[0]
    excerpt = f"{first_line[:50]}…" if len(first_line) > 50 else first_line
    return f"cell {index + 1} ({printable(excerpt)})"


class _Output(OutputWidget):
    """nbclient's stand-in for an ``Output`` widget, changed to send nothing to the kernel."""

    def sync_state(self) -> None:
        """Does nothing, so that the kernel is not told what an ``Output`` has captured.

        A message to the kernel while a cell runs can make nbclient miss the reply, or ipykernel 7.3
        miss the next request, and the run then hangs.
        """


def run_notebook(notebook: Any, path: Path) -> None:
    """Runs a notebook in its own folder, and reports each cell's start on standard error."""
    current = "the kernel's start"

    def announce(cell_index: int, **_: object) -> None:
        nonlocal current
        _restore_signals()
        current = describe_cell(notebook, cell_index)
        print(
            f"[{cell_index + 1}/{len(notebook.cells)}] Running {current}",
            file=sys.stderr,
            flush=True,
        )

    client = NotebookClient(
        notebook,
        kernel_name=_kernel_name(notebook),
        on_cell_execute=announce,
        resources={"metadata": {"path": str(path.parent)}},
    )
    client.widget_registry["@jupyter-widgets/output"] = {"OutputModel": _Output}
    try:
        # What the cells print is in their outputs; the process itself only adds noise.
        client.execute(stderr=subprocess.DEVNULL)
    except CellExecutionError as error:
        reason = f"{error.ename}: {error.evalue}".strip().partition("\n")[0]
        raise HloError(
            f"{path}: {current} failed with {reason}. "
            "Mend it, or tag it raises-exception if the error belongs in the report."
        ) from None
    except (DeadKernelError, RuntimeError) as error:
        raise HloError(
            f"{path}: the kernel died during {current}: {error}. Run it in Jupyter to see why."
        ) from None


def _restore_signals() -> None:
    """Removes nbclient's signal handlers. They would end the run with an ``AssertionError``."""
    for number in (signal.SIGINT, signal.SIGTERM):
        with contextlib.suppress(NotImplementedError, RuntimeError):
            asyncio.get_running_loop().remove_signal_handler(number)


def _kernel_name(notebook: Any) -> str:
    """The notebook's own kernel, or ``python3`` if that kernel is not installed here."""
    installed = KernelSpecManager().find_kernel_specs()
    name = str(notebook.metadata.get("kernelspec", {}).get("name", "python3"))
    if name in installed:
        return name
    if "python3" not in installed:
        raise missing_extra("report", "Running a notebook needs ipykernel.")
    print(f"There is no kernel named {printable(name)}; using python3.", file=sys.stderr)
    return "python3"
