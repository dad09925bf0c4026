"""Detects the format of a file or a text from its content, and reads the program in it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import BinaryIO

from ..compilation import Compilation
from ..compilation.stages import HloText
from ..errors import HloError
from ..ir.clean_text import clean_text
from ..ir.parser import module_starts
from ..support.files import decode_text
from .mlir import BYTECODE, is_mlir, read_mlir_bytecode, read_mlir_text
from .protos import FIRST_FIELD, read_protos
from .ranking import main_program_first
from .unpacking import unpack

LARGEST_INPUT = 256 * 2**20
"""The most unpacked bytes that are read. A 48-layer transformer's optimized step is 20 MB."""
LARGEST_PROFILE = 2 * 2**30
"""The most bytes that protobuf, and so the profiler, can write."""

ADVICE = "Give HLO text, an HLO proto, StableHLO, a profile, or the folder of an XLA dump."

_PROFILE = re.compile(rb"\n.{1,40}\x12.(?:/host:|/device:|Task Environment)", re.DOTALL)
_TRACE_EVENTS = re.compile(rb'\s*\{.{0,200}"(?:traceEvents|displayTimeUnit)"', re.DOTALL)
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1a]")
_UNREADABLE = {
    r"\s*(?:let \w+ = )?\{ lambda ": "a jaxpr, which only JAX can compile",
    r"HloModule ,": "HLO that was printed without ids, so its names are ambiguous",
}


def read_stream(stream: BinaryIO, input_name: str) -> list[Compilation]:
    """The programs in a stream. The first is the one that the user most likely wants."""
    data, notes = unpack(stream, input_name, _limit_for)
    if len(data) > _limit_for(data):
        raise too_large(input_name, is_profile=_is_profile(data))
    return [program.with_gaps(notes) for program in _read_bytes(data, input_name)]


def _is_profile(data: bytes) -> bool:
    return _PROFILE.match(data) is not None


def _limit_for(data: bytes) -> int:
    return LARGEST_PROFILE if _is_profile(data) else LARGEST_INPUT


def _read_bytes(data: bytes, input_name: str) -> list[Compilation]:
    if data.startswith(BYTECODE):
        return [read_mlir_bytecode(data, input_name)]
    if _is_profile(data) or input_name.endswith(".xplane.pb"):
        from .profiles import read_profile  # it needs NumPy, which is slow to import

        return read_profile(data, input_name)
    if _TRACE_EVENTS.match(data):
        raise HloError(
            f"{input_name} is a timeline for a trace viewer, and holds no HLO. Give the .xplane.pb "
            "that the profiler wrote beside it, or their folder."
        )
    if data.startswith(FIRST_FIELD) and data[1:2] != b"\0" and _CONTROL_BYTE.search(data, 0, 4096):
        return list(map(Compilation.from_hlo, read_protos([data], input_name)))
    return read_text(decode_text(data, input_name, ADVICE), input_name)


def read_text(text: str, input_name: str) -> list[Compilation]:
    if len(text) > LARGEST_INPUT:
        raise too_large(input_name)
    text = clean_text(text)
    for pattern, what in _UNREADABLE.items():
        if re.match(pattern, text):
            raise HloError(f"{input_name} is {what}. {ADVICE}")
    if is_mlir(text):
        programs = read_mlir_text(text, input_name)
    else:
        programs = list(map(Compilation.from_hlo, _hlo_modules_in(text, input_name)))
    return main_program_first(programs) if len(programs) > 1 else programs


def _hlo_modules_in(text: str, input_name: str) -> Iterator[HloText]:
    starts = [0, *module_starts(text)[1:]]
    lines = 0
    for start, end in pairwise([*starts, len(text)]):
        hlo = HloText(text[start:end], input_name)
        if lines and not _parses_cleanly(hlo):
            # Leading blank lines make its messages give the line in the whole text. Only a module
            # that has a message gets them, since for every module they would fill memory.
            hlo = HloText("\n" * lines + hlo.text, input_name)
        yield hlo
        lines += text.count("\n", start, end) if end < len(text) else 0


def _parses_cleanly(hlo: HloText) -> bool:
    try:
        return not hlo.module.warnings
    except HloError:
        return False


def too_large(input_name: str, *, is_profile: bool = False) -> HloError:
    limit, advice = (
        (LARGEST_PROFILE, "Record fewer steps.")
        if is_profile
        else (LARGEST_INPUT, "Print the module without large constants, or without metadata.")
    )
    return HloError(
        f"{input_name} holds over {limit // 2**20:,} MiB, the most that is read. {advice}"
    )
