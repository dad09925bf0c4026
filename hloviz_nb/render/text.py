"""Prints a stage under the print options that the user names."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..compilation.stages import HloText, PlainText
from ..errors import HloError, unknown_name
from ..ir.printer import TOGGLES, PrintOptions, print_module

_DEEPEST_INDENT = 1000
_XLA_FIELDS = (
    "canonicalize_computations",
    "canonicalize_instruction_names",
    "compact_operands",
    "include_layout_in_shapes",
    "indent_amount",
    "is_in_nested_computation",
    "print_backend_config",
    "print_control_dependencies",
    "print_extra_attributes",
    "print_ids",
    "print_large_constants",
    "print_metadata",
    "print_operand_names",
    "print_operand_shape",
    "print_percent",
    "print_program_shape",
    "print_result_shape",
)
_XLA_FIELD_OF = {
    "layouts": "include_layout_in_shapes",
    **{field.removeprefix("print_"): field for field in _XLA_FIELDS},
}
_TOGGLE_OF = {_XLA_FIELD_OF[toggle]: toggle for toggle in TOGGLES}


def print_stage(content: PlainText | HloText, options: Mapping[str, bool | int]) -> str:
    fields: dict[str, Any] = {}
    for name, value in options.items():
        field = _XLA_FIELD_OF.get(name.removeprefix("print_"))
        if field is None:
            raise unknown_name("print option", name, _XLA_FIELD_OF)
        if not isinstance(value, int) or not 0 <= value <= _DEEPEST_INDENT:
            wanted = (
                f"a number from 0 to {_DEEPEST_INDENT}"
                if field == "indent_amount"
                else "True or False"
            )
            raise HloError(f"The print option {name} takes {wanted}, not {value!r}.")
        fields[field] = value if field == "indent_amount" else bool(value)

    if isinstance(content, PlainText):
        return content.text
    if content.xla_printer:
        return content.xla_printer(fields)
    if unsupported := [field for field in fields if field not in _TOGGLE_OF]:
        raise HloError(
            f"{unsupported[0]} needs XLA's own module, and this program was read from text. "
            f"Use compile_hlo, or choose from {', '.join(TOGGLES)}."
        )
    toggles = {_TOGGLE_OF[field]: value for field, value in fields.items()}
    return print_module(content.module, PrintOptions(**toggles))
