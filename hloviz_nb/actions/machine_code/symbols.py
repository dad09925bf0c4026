"""Finds the function in XLA's generated code that each kernel runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ...analysis.diff.graphs import Graphs
from ...analysis.diff.traits import TraitTable
from ...ir.module import Instruction, Module


def symbols_of(
    module: Module, kernels: Sequence[Instruction], own_symbol: Callable[[Instruction], str | None]
) -> dict[Instruction, str | None]:
    """Each kernel's symbol. A fusion that has none takes that of one with an equal body."""
    graphs = Graphs(module, TraitTable({}))
    bodies = {i: graphs.summary(i.called[0])[0] for i in kernels if i.opcode == "fusion"}
    symbol_of_body = {body: symbol for i, body in bodies.items() if (symbol := own_symbol(i))}
    return {i: own_symbol(i) or symbol_of_body.get(bodies.get(i, 0)) for i in kernels}
