"""Reads the module in one of XLA's protos."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from ..compilation.stages import HloText
from ..errors import HloError
from ..ir import hlo_proto as pb
from ..ir.buffer_assignment import assignment_from_proto
from ..ir.wire import fields, messages, varint
from ..support.child_process import ChildError
from ..xla.child.converter import protos_to_hlo
from .jaxlib import with_jaxlib

K = TypeVar("K")

FIRST_FIELD = b"\x0a"
_MOST_WRAPPERS = 2


def read_protos(protos: Sequence[bytes], input_name: str) -> list[HloText]:
    """Reads the module in each proto. They share one child process, which is slow to start."""
    try:
        found = list(map(module_within, protos))
        texts = with_jaxlib(protos_to_hlo, [module for module, _ in found])
    except (ValueError, ChildError) as error:
        raise HloError(
            f"{input_name} is no HloProto, HloModuleProto or HloSnapshot that this jaxlib reads: "
            f"{error}. Use the jaxlib that wrote it, or dump the module as text."
        ) from None
    return [
        HloText(
            text,
            input_name,
            read_assignment=partial(assignment_from_proto, assignment, module),
            read_proto=partial(bytes, module),
        )
        for text, (module, assignment) in zip(texts, found, strict=True)
    ]


def read_each(
    protos: Mapping[K, bytes], name_of: Callable[[K], str]
) -> tuple[dict[K, HloText], list[str]]:
    """The modules that can be read, and the error for each of the others."""
    keys = list(protos)
    try:
        texts = read_protos(list(protos.values()), name_of(keys[0])) if keys else []
        named = {
            key: replace(t, input_name=name_of(key)) for key, t in zip(keys, texts, strict=True)
        }
        return {key: hlo for key, hlo in named.items() if hlo.module}, []
    except HloError as error:
        if len(keys) == 1:
            return {}, [str(error)]
    # One bad module fails them all, so each half is tried by itself.
    halves = keys[: len(keys) // 2], keys[len(keys) // 2 :]
    first, second = (read_each({key: protos[key] for key in half}, name_of) for half in halves)
    return first[0] | second[0], first[1] + second[1]


def module_within(data: bytes) -> tuple[bytes, bytes]:
    """The serialized module, and the buffer assignment if an HloProto has one.

    Raises ``ValueError`` for a message that is cut off, which an older jaxlib would read in part.
    """
    assignment = b""
    # The first field of an HloSnapshot is an HloProto, whose first field is the module, whose first
    # field is its name.
    for _ in range(_MOST_WRAPPERS):
        if not data.startswith(FIRST_FIELD, varint(data, 1)[1]):
            break
        assignment = next(messages(data, pb.HLO_BUFFER_ASSIGNMENT), b"")
        data = next(messages(data, pb.HLO_MODULE))
    for _ in fields(data):
        pass
    return data, assignment
