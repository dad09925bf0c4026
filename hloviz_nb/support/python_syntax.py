"""Parses the user's Python."""

from __future__ import annotations

import ast
import linecache
import warnings
from functools import lru_cache

_LOOPS = (ast.For, ast.While, ast.ListComp, ast.DictComp, ast.GeneratorExp)


@lru_cache(maxsize=32)
def syntax_nodes(text: str | bytes) -> list[ast.AST]:
    """Every node of the syntax tree, the outermost first. Empty if the text is not Python."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Python gave these warnings when it ran the code
            return list(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError, RecursionError):
        return []


def is_in_a_loop(file: str, line: int) -> bool:
    nodes = syntax_nodes("".join(linecache.getlines(file)))
    loops = (node for node in nodes if isinstance(node, _LOOPS))
    return any(loop.lineno <= line <= (loop.end_lineno or 0) for loop in loops)
