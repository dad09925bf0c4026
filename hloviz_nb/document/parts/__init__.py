"""The optional parts of the document. Each module here is one part, and needs no registering.

A part is a field of every HLO stage if its module has ``encode_stage(StageContext)``, of every
program if it has ``encode_program(ProgramContext)``, and of the run if it has ``encode_run(Run)``.
The function's return type is the field's type, and it returns ``None`` where it has nothing to say.
The field's key is the module's name in camel case. That key is stored in users' notebooks, so a
module here is never renamed.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from functools import cache
from typing import Any, Literal

from ...support.package import modules_in


@cache
def encoders(
    name: Literal["encode_stage", "encode_program", "encode_run"],
) -> dict[str, Callable[[Any], object]]:
    """The parts' functions of this name, by the key of their field."""
    return {
        re.sub(r"_(.)", lambda match: match[1].upper(), part): getattr(module, name)
        for part, module in modules_in(sys.modules[__name__]).items()
        if hasattr(module, name)
    }
