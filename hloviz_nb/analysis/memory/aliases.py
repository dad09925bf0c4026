"""Reads from a module's header which parameters are donated, and which outputs reuse them."""

from __future__ import annotations

import re
from typing import NamedTuple

from ...ir.module import Instruction, Module
from ...ir.shape import Index
from ...ir.syntax import integers_in

_INDEX = r"\{([\d, ]{0,99})\}"
_PARAMETER = rf"\((\d{{1,9}}), {_INDEX}"


class Alias(NamedTuple):
    """An output that reuses the buffer of a donated parameter."""

    output: Index
    parameter: int
    element: Index
    """The index within the parameter, if that is a tuple."""


def aliases_in(module: Module) -> list[Alias]:
    text = module.attributes.get("input_output_alias", "")
    # An alias of a whole parameter may be written as its number alone.
    found = re.findall(rf"{_INDEX}: \(?(\d{{1,9}})(?:, {_INDEX})?", text)
    count = len(module.entry.parameters)
    return [Alias(_index(a), int(n), _index(b)) for a, n, b in found if int(n) < count]


def donors_in(module: Module) -> list[int]:
    """The numbers of the donated parameters that XLA has not matched with an output."""
    found = re.findall(_PARAMETER, module.attributes.get("buffer_donor", ""))
    return [int(number) for number, index in found if not index]


def result_at(module: Module, output: Index) -> Instruction:
    result = module.entry.root
    for n in output:
        result = result.operands[n] if result.opcode == "tuple" else result
    return result


def _index(text: str) -> Index:
    return tuple(integers_in(text))
