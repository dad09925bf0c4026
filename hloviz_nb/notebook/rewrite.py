"""Turns a ``%%hlo`` cell into an ordinary one that starts and ends a watch.

IPython then runs it as it runs any cell, so values, ``await``, tracebacks and errors work as usual.
Only the first line of the text changes, which keeps line numbers right. All other changes are made
in the syntax tree.
"""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable, Collection
from typing import Any

from IPython.core.error import UsageError

from .magic_args import parse_magic_args

HOOKS = "_hloviz_hooks"
"""The variable through which a rewritten cell reaches the magic."""

_MAGIC = "%%hlo"
_AS_CELL_MAGIC = "get_ipython().run_cell_magic('hlo', "


def unwrap_cell(lines: list[str], transform_cell: Callable[[str], str]) -> list[str]:
    """Turns IPython's ``run_cell_magic('hlo', ...)`` call back into the lines of the cell.

    The ``%%hlo`` line becomes a bare string, which marks the cell for ``CellRewriter``.
    """
    if len(lines) != 1 or not lines[0].startswith(_AS_CELL_MAGIC):
        return lines
    try:
        line, cell = ast.literal_eval(f"({lines[0].removeprefix(_AS_CELL_MAGIC)}")
    except (ValueError, SyntaxError):
        return lines
    # IPython drops leading blank lines, and the lines below them must keep their numbers.
    blank_lines = cell[: len(cell) - len(cell.lstrip())].count("\n")
    body = "\n" * blank_lines + transform_cell(cell) if cell.strip() else ""
    return [f"{f'{_MAGIC} {line}'.strip()!r}\n", *body.splitlines(keepends=True)]


class CellRewriter(ast.NodeTransformer):
    """A transformer that adds the calls of the hooks to a marked cell.

    The cell starts with ``begin(line)`` and ends with ``end(value)``. Unless the line names
    functions, nothing between them changes.
    """

    def visit_Module(self, node: ast.Module) -> ast.Module:
        match node.body:
            case [ast.Expr(ast.Constant(str(text))) as marker, *body] if _is_marker(text):
                line = ast.copy_location(ast.Constant(text.removeprefix(_MAGIC)), marker)
                with contextlib.suppress(UsageError):  # `begin` reports it
                    if names := parse_magic_args(text.removeprefix(_MAGIC)).names:
                        body = _NameWatcher(names).rewrite(body)
                end = _hook("end", marker)
                if body and isinstance(body[-1], ast.Expr):
                    end.args.append(body[-1].value)
                    body.pop()
                first, last = ast.Expr(_hook("begin", marker, line)), ast.Expr(end)
                node.body = [
                    ast.copy_location(first, marker),
                    *body,
                    ast.copy_location(last, marker),
                ]
        return node


def _is_marker(text: str) -> bool:
    return text.split(" ", 1)[0] == _MAGIC and "\n" not in text


def _hook(name: str, location: ast.AST, *args: ast.expr) -> ast.Call:
    hooks = ast.copy_location(ast.Name(HOOKS, ast.Load()), location)
    method = ast.copy_location(ast.Attribute(hooks, name, ast.Load()), location)
    return ast.copy_location(ast.Call(method, list(args), []), location)


class _NameWatcher(ast.NodeTransformer):
    """A transformer that lets the magic see what the names refer to while the cell runs.

    A call ``f(x)`` of a named function becomes ``watch(f)(x)``, and ``refresh()`` goes between the
    cell's statements and after each nested one that binds a name.
    """

    def __init__(self, names: Collection[str]) -> None:
        self._words = {word for name in names for word in name.split(".")}
        self._is_in_function = False

    def rewrite(self, body: list[ast.stmt]) -> list[ast.stmt]:
        rewritten: list[ast.stmt] = []
        for statement in body:
            visited = self.visit(statement)
            rewritten += [
                _refresh(statement),
                *(visited if isinstance(visited, list) else [visited]),
            ]
        return rewritten

    def visit_Call(self, node: ast.Call) -> ast.Call:
        self.generic_visit(node)
        if getattr(node.func, "id", getattr(node.func, "attr", None)) in self._words:
            node.func = _hook("watch", node.func, node.func)
        return node

    def visit_Assign(self, node: ast.Assign) -> Any:
        self.generic_visit(node)
        bound = {
            n.id for target in node.targets for n in ast.walk(target) if isinstance(n, ast.Name)
        }
        return self._then_refresh(node, bound)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        # A decorator may compile the body, as Numba does, and must find it as it was written.
        names = [d.id if isinstance(d, ast.Name) else None for d in node.decorator_list]
        if all(name in ("staticmethod", "classmethod", "property") for name in names):
            was_in_function, self._is_in_function = self._is_in_function, True
            self.generic_visit(node)
            self._is_in_function = was_in_function
        return self._then_refresh(node, {node.name})

    def _then_refresh(self, node: ast.stmt, bound: set[str]) -> Any:
        return [node, _refresh(node)] if bound & self._words and not self._is_in_function else node


def _refresh(location: ast.stmt) -> ast.stmt:
    return ast.copy_location(ast.Expr(_hook("refresh", location)), location)
