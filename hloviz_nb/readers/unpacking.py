"""Reads a stream, and unpacks it if it is compressed."""

from __future__ import annotations

import bz2
import contextlib
import gzip
import io
import lzma
import zlib
from collections.abc import Callable
from typing import IO, NamedTuple

from ..errors import HloError

SUFFIX = r"(?:\.(?:gz|xz|bz2))?"
"""A pattern for the ending that compression may add to a file's name."""

_FORMATS: dict[bytes, tuple[str, Callable[[IO[bytes]], io.BufferedIOBase]]] = {
    b"\x1f\x8b": ("gzip", gzip.open),
    b"\xfd7zXZ\0": ("xz", lzma.LZMAFile),
    b"BZh": ("bzip2", bz2.BZ2File),
}
_OTHER_FORMATS = {b"\x28\xb5\x2f\xfd": "zstd", b"PK\x03\x04": "zip"}
_PIECE = 2**20


class Unpacked(NamedTuple):
    """A stream's bytes after unpacking, with notes for the user on what is missing."""

    data: bytes
    notes: list[str]


def unpack(stream: IO[bytes], input_name: str, limit_for: Callable[[bytes], int]) -> Unpacked:
    """Reads a stream, and unpacks it if it is compressed.

    Reading stops just past ``limit_for(the first bytes)``, so the caller can tell there was more.
    """
    data = _read(stream.read, limit_for).data
    if other := next((n for magic, n in _OTHER_FORMATS.items() if data.startswith(magic)), None):
        raise HloError(f"{input_name} is a {other} file. Unpack it first.")
    for magic, (name, open_packed) in _FORMATS.items():
        if data.startswith(magic):
            try:
                data, is_cut_off = _read(open_packed(io.BytesIO(data)).read1, limit_for)
            except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
                raise HloError(
                    f"{input_name} is a damaged {name} file: {error}. Copy it again."
                ) from None
            note = f"The {name} file is cut off. This is what could be unpacked."
            return Unpacked(data, [note] if is_cut_off else [])
    return Unpacked(data, [])


class _Read(NamedTuple):
    """The bytes that one read gave, and whether compressed data ended too early."""

    data: bytes
    is_cut_off: bool


def _read(read: Callable[[int], bytes], limit_for: Callable[[bytes], int]) -> _Read:
    data = io.BytesIO()
    data.write(first := read(_PIECE))
    limit = limit_for(first)
    with contextlib.suppress(EOFError):
        while data.tell() <= limit and (piece := read(_PIECE)):
            data.write(piece)
        return _Read(data.getvalue(), is_cut_off=False)
    return _Read(data.getvalue(), is_cut_off=True)
