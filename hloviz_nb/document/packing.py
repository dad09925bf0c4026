"""A document as gzipped JSON, and what is taken out of it before it is shared."""

from __future__ import annotations

import gzip
import json
from collections.abc import Sequence
from itertools import chain

from ..compilation import Compilation
from ..support.gc_pause import gc_paused
from .build import build_document
from .schema import HloDocument

_PATHS_KEY = '"paths":'


def pack_document(compilations: Sequence[Compilation]) -> bytes:
    with gc_paused():
        return _compress(_to_json(build_document(compilations)))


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
    return _compress(_shortened(f"{text[:start]}[]{text[end:]}", paths))


def _pack_for_sharing(document: HloDocument, source: bool) -> bytes:
    if not source:
        for program in document["programs"]:
            for line in program.get("code", ()):
                line["text"] = None
            tables = (stage["hlo"]["sources"] for stage in program["stages"] if "hlo" in stage)
            for frame in chain(*tables):
                frame["text"] = None
    paths, document["paths"] = document["paths"], []
    text = _to_json(document)
    del document  # it can take gigabytes
    return _compress(_shortened(text, paths))


def _shortened(text: str, paths: Sequence[tuple[str, str]]) -> str:
    """The JSON with each path replaced by its short form."""
    for path, short in paths:
        text = text.replace(_to_json(path)[1:-1], _to_json(short)[1:-1])
    return text


def _to_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), check_circular=False)


def _compress(text: str) -> bytes:
    return gzip.compress(text.encode(), compresslevel=4, mtime=0)
