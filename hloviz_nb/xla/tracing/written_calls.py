"""Names a call by reading the Python that made it.

JAX inlines functions such as ``jnp.tanh``, and leaves no frame of theirs in the traceback.
"""

from __future__ import annotations

import ast
import linecache
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice
from types import CodeType
from typing import Any

import jax

from ...support.python_syntax import syntax_nodes

_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.Pow: "power",
    ast.MatMult: "matmul",
    ast.USub: "negative",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
}


@lru_cache(maxsize=4096)
def written_call(code: CodeType, offset: int) -> str | None:
    """The function of JAX that the bytecode at ``offset`` calls, if its source says so."""
    match _expression_at(code, offset):
        case ast.BinOp(op=op) | ast.UnaryOp(op=op) | ast.AugAssign(op=op) | ast.Compare(ops=[op]):
            return f"jnp.{_OPERATORS[type(op)]}" if type(op) in _OPERATORS else None
        case ast.Call(func=ast.Attribute(attr=name)):
            modules = {"jnp": jax.numpy, "jax.nn": jax.nn}
            return next((f"{m}.{name}" for m in modules if name in vars(modules[m])), None)
    return None


def _expression_at(code: CodeType, offset: int) -> ast.AST | None:
    # Python 3.10 records no columns.
    positions: Iterable[Any] = getattr(code, "co_positions", tuple)()
    first, last, start, end = next(islice(positions, offset // 2, None), (None,) * 4)
    if first is None or last is None or start is None:
        return None
    lines = [line.encode() for line in linecache.getlines(code.co_filename)[first - 1 : last]]
    text = b"".join([*lines[:-1], *(line[:end] for line in lines[-1:])])[start:]
    match syntax_nodes(text.replace(b"\n", b" ")):
        case [ast.Module([ast.Expr(expression) | expression]), *_]:
            return expression
    return None
