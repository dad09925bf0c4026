"""Hashes the values of constants, so that those which XLA's text leaves out can be compared."""

from __future__ import annotations

import hashlib

from . import hlo_proto as pb
from .module import Instruction
from .wire import fields, messages, string


def is_elided(instruction: Instruction) -> bool:
    """Whether the instruction is a constant whose value XLA printed as ``...``."""
    return instruction.opcode == "constant" and "..." in (instruction.literal or "")


def constant_digests(module_proto: bytes) -> dict[str, str]:
    """A digest of each constant's value, by name."""
    found = {}
    for computation in messages(module_proto, pb.MODULE_COMPUTATIONS):
        for instruction in messages(computation, pb.COMPUTATION_INSTRUCTIONS):
            # Searching for the encoded opcode avoids decoding every other instruction.
            if b"\x12\x08constant" in instruction:
                name = string(instruction, pb.INSTRUCTION_NAME)
                literal = next(messages(instruction, pb.INSTRUCTION_LITERAL), b"")
                digest = hashlib.sha256()
                for number, value in fields(literal):
                    if number != pb.LITERAL_SHAPE and isinstance(value, bytes):
                        digest.update(value)
                found[name] = digest.hexdigest()
    return found
