"""Writes the viewer's types for the document from Python's. ``make schema`` runs this."""

from __future__ import annotations

import json
import subprocess
from pathlib import Path
from typing import Any

import msgspec
from typing_extensions import NotRequired, TypedDict, get_type_hints

from hloviz_nb.document import schema
from hloviz_nb.document.parts import encoders

JS = Path(__file__).parent.parent / "js"
GENERATED = JS / "src/model/schema.gen.ts"
_BANNER = """\
// The types of the document. `make schema` generates this file, so do not edit it.
// hloviz_nb/document/schema.py and hloviz_nb/document/parts/ define and explain every field."""


def document_type() -> Any:
    """``HloDocument``, with an optional field for each part, typed as its encoder returns."""
    stage = _extended(schema.Stage, encoders("encode_stage"))
    program = _extended(schema.Program, encoders("encode_program"), stages=_list_of(stage))
    run = _extended(schema.Run, encoders("encode_run"))
    return _extended(schema.HloDocument, {}, programs=_list_of(program), run=_optional(run))


def _extended(base: Any, parts: dict[str, Any], **replaced: Any) -> Any:
    optional = {key: _optional(get_type_hints(encode)["return"]) for key, encode in parts.items()}
    typed_dict: Any = TypedDict
    fields = get_type_hints(base, include_extras=True) | replaced | optional
    extended = typed_dict(base.__name__, fields)
    extended.__doc__ = base.__doc__
    return extended


def _optional(kind: Any) -> Any:
    return NotRequired[kind]


def _list_of(item: Any) -> Any:
    return list[item]


def typescript() -> str:
    text = json.dumps(msgspec.json.schema(document_type()))
    definitions = json.loads(text, object_hook=_as_draft_7)["$defs"]
    options = ["--no-additionalProperties", "--style.printWidth=100", f"--bannerComment={_BANNER}"]
    return subprocess.check_output(
        ["node", JS / "node_modules/.bin/json2ts", *options],
        input=json.dumps({**definitions.pop("HloDocument"), "$defs": definitions}),
        text=True,
    )


def _as_draft_7(node: dict[str, Any]) -> dict[str, Any]:
    """json2ts reads the older JSON Schema, in which a tuple's elements are its ``items``."""
    if "prefixItems" in node:
        node["items"] = node.pop("prefixItems")
    return node


if __name__ == "__main__":
    GENERATED.write_text(typescript())
