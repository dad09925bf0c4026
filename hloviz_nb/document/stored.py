"""A view as it is stored in a notebook's output: the format of docs/reports.md."""

from __future__ import annotations

import base64
import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from .schema import VERSION
from .view import View

MIME_TYPE = f"application/vnd.hloviz.v{VERSION}+json"
ANY_VERSION = re.compile(r"application/vnd\.hloviz\.v(\d+)\+json")
LARGEST_STORED = 4 * 2**20
"""The most bytes of packed document to store. Every save of the notebook writes them again."""

HAS_FALLBACK = {"hloviz": {"static_twin": True}}
"""The metadata of a widget's output when the next output is its static fallback."""


def stored_view(document: bytes, view: View, model_id: str) -> dict[str, Any]:
    """``document`` must have been packed for sharing."""
    fits = len(document) <= LARGEST_STORED
    return {
        "document": base64.b64encode(document).decode() if fits else None,
        "view": dataclasses.asdict(view),
        "model_id": model_id,
    }


def has_fallback(output: Mapping[str, Any]) -> bool:
    return bool(output.get("metadata", {}).get("hloviz", {}).get("static_twin"))
