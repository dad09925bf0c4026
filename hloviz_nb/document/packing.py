"""A document as gzipped JSON, and what is taken out of it before it is shared."""

from __future__ import annotations

import gzip
import json
import zlib
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

from ..compilation import Compilation
from ..support.gc_pause import gc_paused
from ..support.progress import Progress
from .build import build_document
from .json_pieces import json_pieces, to_json
from .schema import HloDocument

_PATHS_KEY = '"paths":'
_GZIP_FORMAT = 16 + zlib.MAX_WBITS


def pack_document(compilations: Sequence[Compilation]) -> bytes:
    with gc_paused(), Progress() as progress:
        return _compress(json_pieces(build_document(compilations, progress)))


def pack_for_sharing(compilations: Sequence[Compilation], *, source: bool) -> bytes:
    """Packs without absolute paths. Without ``source``, it also leaves out the user's Python."""
    if not source:
        return for_sharing(pack_document(compilations), source=False)
    with gc_paused(), Progress() as progress:
        return _pack_without_paths(build_document(compilations, progress))


def for_sharing(packed: bytes, *, source: bool = True) -> bytes:
    """Like ``pack_for_sharing``, for a document that is packed already, and may be damaged."""
    with gc_paused():
        document = json.loads(gzip.decompress(packed))
        if not source:
            _remove_source(document)
        return _pack_without_paths(document)


def without_paths(packed: bytes) -> bytes:
    """Like ``for_sharing``, and quicker, for what ``pack_document`` has just made."""
    text = gzip.decompress(packed).decode()
    start = text.index(_PATHS_KEY) + len(_PATHS_KEY)
    paths, end = json.JSONDecoder().raw_decode(text, start)
    return _compress([text[:start], "[]", _shortened(text[end:], paths)])


def _remove_source(document: HloDocument) -> None:
    for program in document["programs"]:
        for line in program.get("code", ()):
            line["text"] = None
        tables = (stage["hlo"]["sources"] for stage in program["stages"] if "hlo" in stage)
        for frame in chain(*tables):
            frame["text"] = None


def _pack_without_paths(document: HloDocument) -> bytes:
    paths, document["paths"] = document["paths"], []
    return _compress(_shortened(piece, paths) for piece in json_pieces(document))


def _shortened(text: str, paths: Sequence[tuple[str, str]]) -> str:
    """The JSON with each path replaced by its short form."""
    for path, short in paths:
        text = text.replace(to_json(path)[1:-1], to_json(short)[1:-1])
    return text


def _compress(pieces: Iterable[str]) -> bytes:
    """zlib needs no GIL, so a thread compresses each piece while the next is encoded."""
    stream = zlib.compressobj(level=4, wbits=_GZIP_FORMAT)
    with ThreadPoolExecutor(1) as pool:
        packed = b"".join(pool.map(stream.compress, map(str.encode, pieces)))
    return packed + stream.flush()
