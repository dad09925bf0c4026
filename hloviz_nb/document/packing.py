"""A document as gzipped JSON, and what is taken out of it before it is shared."""

from __future__ import annotations

import gzip
import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any, NamedTuple, cast

from ..compilation import Compilation
from ..support.gc_pause import gc_paused
from ..support.progress import Progress
from .build import build_document
from .json_pieces import Written, json_pieces, to_json
from .schema import HloDocument

_GZIP_FORMAT = 16 + zlib.MAX_WBITS
_BLOCK_LENGTH = 2**18
_PATHS_GO_HERE = "\0"
"""JSON escapes this character, so it is nowhere else in a document."""
_START_LENGTH = 8


class Packed(NamedTuple):
    whole: bytes
    for_sharing: bytes
    """It has no absolute paths."""


def pack_document(compilations: Sequence[Compilation]) -> Packed:
    with gc_paused(), Progress() as progress:
        return Packed(*_pack(build_document(compilations, progress), keep_paths=[True, False]))


def pack_for_sharing(compilations: Sequence[Compilation], *, source: bool) -> bytes:
    """Packs without absolute paths. Without ``source``, it also leaves out Python and values."""
    with gc_paused(), Progress() as progress:
        [packed] = _pack(build_document(compilations, progress), keep_paths=[False])
    return packed if source else for_sharing(packed, source=False)


def for_sharing(packed: bytes, *, source: bool = True) -> bytes:
    """Like ``pack_for_sharing``, for a document that is packed already, and may be damaged."""
    with gc_paused():
        document = json.loads(gzip.decompress(packed))
        if not source:
            _remove_source(document)
        return _pack(document, keep_paths=[False])[0]


def _remove_source(document: HloDocument) -> None:
    for program in document["programs"]:
        for line in program.get("code", ()):
            line["text"] = None
        tables = (stage["hlo"]["sources"] for stage in program["stages"] if "hlo" in stage)
        for frame in chain(*tables):
            frame["text"] = None
        _remove_values(cast(dict[str, Any], program))


def _remove_values(program: dict[str, Any]) -> None:
    places = [(program, "signature")]
    for part, key in {"compiles": "cause", "findings": "message", "summary": "text"}.items():
        places += [(row, key) for row in program.get(part) or ()]
    for phrase, bare in program.pop("withoutValues", ()):
        for row, key in places:
            row[key] = row[key].replace(phrase, bare)


def _pack(document: HloDocument, keep_paths: Sequence[bool]) -> list[bytes]:
    """Encodes the document once, and packs a copy of it for each item of ``keep_paths``."""
    paths = [(to_json(path)[1:-1], to_json(short)[1:-1]) for path, short in document["paths"]]
    listed = to_json(document["paths"])
    streams = [zlib.compressobj(level=4, wbits=_GZIP_FORMAT) for _ in keep_paths]

    def edited(block: str, keeps_paths: bool) -> bytes:
        if keeps_paths:
            return block.replace(_PATHS_GO_HERE, listed).encode()
        return _shortened(block, paths).replace(_PATHS_GO_HERE, "[]").encode()

    def compress(blocks: list[bytes]) -> list[bytes]:
        return [stream.compress(block) for stream, block in zip(streams, blocks, strict=True)]

    blocks = _blocks(json_pieces({**document, "paths": Written([_PATHS_GO_HERE])}))
    # zlib needs no GIL, so a thread compresses each block while the next is encoded.
    with ThreadPoolExecutor(1) as pool:
        parts = [*pool.map(compress, ([edited(b, keeps) for keeps in keep_paths] for b in blocks))]
    parts.append([stream.flush() for stream in streams])
    return list(map(b"".join, zip(*parts, strict=True)))


def _blocks(pieces: Iterable[str]) -> Iterator[str]:
    """The thread waits for the GIL after each block, so with small ones it would fall behind."""
    block: list[str] = []
    length = 0
    for piece in pieces:
        block.append(piece)
        if (length := length + len(piece)) >= _BLOCK_LENGTH:
            yield "".join(block)
            block, length = [], 0
    yield "".join(block)


def _shortened(text: str, paths: Sequence[tuple[str, str]]) -> str:
    """The JSON with each path replaced by its short form."""
    # Paths start in few ways and most blocks have none, so this spares most of the searches.
    starts = {start for start in {path[:_START_LENGTH] for path, _ in paths} if start in text}
    for path, short in paths:
        text = text.replace(path, short) if path[:_START_LENGTH] in starts else text
    return text
