"""A document as gzipped JSON, and what is taken out of it before it is shared."""

from __future__ import annotations

import gzip
import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

from ..compilation import Compilation
from ..support.gc_pause import gc_paused
from .build import build_document
from .schema import HloDocument

_PATHS_KEY = '"paths":'
_GZIP_FORMAT = 16 + zlib.MAX_WBITS
_SPLIT_AROUND = {"programs", "stages", "hlo", "instructions", "operands"}
"""The keys on the way to the largest values. An object with one of them is encoded key by key."""


def pack_document(compilations: Sequence[Compilation]) -> bytes:
    with gc_paused():
        return _compress(_json_pieces(build_document(compilations)))


def pack_for_sharing(compilations: Sequence[Compilation], *, source: bool) -> bytes:
    """Packs without absolute paths. Without ``source``, it also leaves out the user's Python."""
    with gc_paused():
        return _pack_for_sharing(build_document(compilations), source)


def for_sharing(packed: bytes, *, source: bool = True) -> bytes:
    """Like ``pack_for_sharing``, for a document that is packed already, and may be damaged."""
    with gc_paused():
        return _pack_for_sharing(json.loads(gzip.decompress(packed)), source)


def without_paths(packed: bytes) -> bytes:
    """Like ``for_sharing``, and quicker, for what ``pack_document`` has just made."""
    text = gzip.decompress(packed).decode()
    start = text.index(_PATHS_KEY) + len(_PATHS_KEY)
    paths, end = json.JSONDecoder().raw_decode(text, start)
    return _compress([text[:start], "[]", _shortened(text[end:], paths)])


def _pack_for_sharing(document: HloDocument, source: bool) -> bytes:
    if not source:
        for program in document["programs"]:
            for line in program.get("code", ()):
                line["text"] = None
            tables = (stage["hlo"]["sources"] for stage in program["stages"] if "hlo" in stage)
            for frame in chain(*tables):
                frame["text"] = None
    paths, document["paths"] = document["paths"], []
    return _compress(_shortened(piece, paths) for piece in _json_pieces(document))


def _shortened(text: str, paths: Sequence[tuple[str, str]]) -> str:
    """The JSON with each path replaced by its short form."""
    for path, short in paths:
        text = text.replace(_to_json(path)[1:-1], _to_json(short)[1:-1])
    return text


def _to_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), check_circular=False)


def _json_pieces(value: object) -> Iterator[str]:
    """The JSON of one column or table at a time. The whole can take hundreds of megabytes."""
    if isinstance(value, dict) and not _SPLIT_AROUND.isdisjoint(value):
        for n, (key, part) in enumerate(value.items()):
            yield f"{',' if n else '{'}{_to_json(key)}:"
            yield from _json_list(part) if key in ("programs", "stages") else _json_pieces(part)
        yield "}"
    else:
        yield _to_json(value)


def _json_list(items: list[object]) -> Iterator[str]:
    yield "["
    for n, item in enumerate(items):
        yield "," if n else ""
        yield from _json_pieces(item)
    yield "]"


def _compress(pieces: Iterable[str]) -> bytes:
    """zlib needs no GIL, so a thread compresses each piece while the next is encoded."""
    stream = zlib.compressobj(level=4, wbits=_GZIP_FORMAT)
    with ThreadPoolExecutor(1) as pool:
        packed = b"".join(pool.map(stream.compress, map(str.encode, pieces)))
    return packed + stream.flush()
