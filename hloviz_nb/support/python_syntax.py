"""Parses the user's Python."""

from __future__ import annotations

import ast
import warnings
from functools import lru_cache


@lru_cache(maxsize=32)
def syntax_nodes(text: str | bytes) -> list[ast.AST]:
    """Every node of the syntax tree, the outermost first. Empty if the text is not Python."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Python gave these warnings when it ran the code
            return list(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError, RecursionError):
        return []
