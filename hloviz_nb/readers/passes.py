"""Reads the snapshots that ``xla_dump_hlo_pass_re`` adds to a dump."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from ..compilation.stages import PassSnapshot
from ..errors import HloError
from .formats import LARGEST_INPUT, too_large
from .unpacking import SUFFIX, unpack

PASS_FILE = re.compile(
    r"(?P<module>(?:\d+\.)?module_\d+\..+?)\.(?P<number>\d{4,})\.(?P<pipeline>.+?)"
    rf"\.after_(?P<after>.+?)\.before_.+\.txt{SUFFIX}"
)
_START = "pipeline-start"
_CHOSEN_PASSES = re.compile(r'^xla_dump_hlo_pass_re: "(?!\.[*+]")(.+)"', re.MULTILINE)


def read_passes(start: Path | None, files: list[Path], end: Path | None) -> list[PassSnapshot]:
    """The module as XLA received it, and after each pass that changed it."""
    snapshots: list[PassSnapshot] = []
    shared_lines: dict[str, str] = {}
    for path, name, pipeline in _in_order(start, files, end):
        lines = tuple([shared_lines.setdefault(line, line) for line in _text(path).split("\n")])
        if not snapshots:
            snapshots.append(PassSnapshot("input", "", lines))
        elif lines != snapshots[-1].lines:
            was_scheduled, is_scheduled = (
                "is_scheduled=true" in text[0] for text in (snapshots[-1].lines, lines)
            )
            fallback_name = "scheduling" if is_scheduled and not was_scheduled else "between passes"
            snapshots.append(
                PassSnapshot(name, pipeline, lines)
                if name
                else PassSnapshot(fallback_name, "", lines)
            )
    return snapshots


def note_on_missing_passes(folder: Path, module: str) -> list[str]:
    """A note for the user if the dump has only some of the passes."""
    with contextlib.suppress(OSError):
        options = (folder / f"{module}.debug_options").read_text(errors="replace")
        if chosen := _CHOSEN_PASSES.search(options):
            return [
                f"Only passes that match {chosen[1]} were dumped, so a step may hold the work of "
                "earlier passes too. --xla_dump_hlo_pass_re=.* dumps all."
            ]
    return []


def _in_order(
    start: Path | None, files: list[Path], end: Path | None
) -> Iterator[tuple[Path, str, str]]:
    """Yields each file with the name and pipeline of the pass before it, both empty if none is."""
    if start:
        yield start, "", ""
    named = [(match, path) for path in files if (match := PASS_FILE.fullmatch(path.name))]
    named.sort(key=lambda pair: int(pair[0]["number"]))
    passes = [(match["after"], match["pipeline"]) for match, _ in named]
    for n, (_, path) in enumerate(named):
        yield path, *(_enclosing_pass(passes, n) if passes[n][0] == _START else passes[n])
    if end:
        yield end, "", ""


def _enclosing_pass(passes: list[tuple[str, str]], start: int) -> tuple[str, str]:
    """The name and pipeline of the pass that runs the nested pipeline starting at ``start``.

    Some passes, such as the partitioner, run a pipeline of their own. Such a pass is dumped only
    after that pipeline. Both strings are empty if there is no such pass.
    """
    outer = {pipeline for _, pipeline in passes[:start]} - {passes[start][1]}
    for name, pipeline in passes[start + 1 :]:
        if name == _START:
            outer.discard(pipeline)
        elif pipeline in outer:
            return name, pipeline
    return "", ""


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data, notes = unpack(file, str(path), lambda _: LARGEST_INPUT)
    except OSError as error:
        raise HloError(f"Cannot read {path}: {error}. Dump or copy it again.") from None
    if notes:
        raise HloError(f"Cannot read {path}: it is cut off. Dump or copy it again.")
    if len(data) > LARGEST_INPUT:
        raise too_large(str(path))
    return data.decode(errors="replace").replace("\r\n", "\n")
