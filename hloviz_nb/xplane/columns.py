"""Decodes many protobuf messages at once with NumPy. A profile has millions of small ones."""

from __future__ import annotations

from array import array
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..ir.wire import DAMAGED, TOO_MANY_EMPTY_FIELDS, varint

Integers = NDArray[np.int64]

_VARINT, _FIXED_64, _BYTES, _FIXED_32 = 0, 1, 2, 5
_FIELDS_OF_A_HEADER = 16
_BYTES_IN_AN_EVENT = 8
"""A lower bound on the size of an event, which has at least a key, a start and a duration."""


class Fields(NamedTuple):
    """One field from each of several messages."""

    message: Integers
    """The index of the message that has the field."""
    number: Integers
    value: Integers
    """An integer field's value, or the length of a string or a message."""
    end: Integers


def find_messages(data: bytes, number: int) -> tuple[Integers, Integers, bytes]:
    """Where each message of one repeated field starts and ends, and all the other fields."""
    tag, size = number << 3 | _BYTES, len(data)
    starts, ends, rest = array("q"), array("q"), bytearray()
    at = 0
    for _ in range(_FIELDS_OF_A_HEADER + size // _BYTES_IN_AN_EVENT):
        if at >= size:
            break
        if data[at] == tag and at + 1 < size and (length := data[at + 1]) < 0x80:
            starts.append(at + 2)
            at += 2 + length
            ends.append(at)
            continue
        found, after = varint(data, at)
        length, after = varint(data, after)
        if found & 7 not in (_VARINT, _BYTES):
            raise ValueError(DAMAGED)
        end = after + length if found & 7 == _BYTES else after
        if end > size:
            raise ValueError(DAMAGED)
        if found == tag:
            starts.append(after)
            ends.append(end)
        else:
            rest += data[at:end]
        at = end
    if at != size:
        raise ValueError(DAMAGED if at > size else TOO_MANY_EMPTY_FIELDS)
    return np.asarray(starts, np.int64), np.asarray(ends, np.int64), bytes(rest)


def fields_in_step(data: bytes, starts: Integers, ends: Integers, most: int) -> Iterator[Fields]:
    """Yields the first field of every message, then the second of those that have one, and so on.

    Raises ``ValueError`` for a message that is cut off, or that has ``most`` fields or more.
    """
    raw = np.frombuffer(data, np.uint8)
    message, at = np.arange(len(starts)), starts
    for _ in range(most):
        if (at > ends).any():
            break
        if not (has_more := at < ends).all():
            message, at, ends = message[has_more], at[has_more], ends[has_more]
        if not len(message):
            return
        tag, at = _varints(raw, at)
        value, after = _varints(raw, at)
        kind = tag & 7
        if kind.any():  # most fields are varints, which end at `after`
            after = np.select(
                [kind == _BYTES, kind == _FIXED_64, kind == _FIXED_32],
                [after + np.clip(value, 0, len(data)), at + 8, at + 4],
                after,
            )
        at = after
        yield Fields(message, tag >> 3, value, at)
    raise ValueError(DAMAGED)


def _varints(raw: NDArray[np.uint8], at: Integers) -> tuple[Integers, Integers]:
    """The varint at each position, and the position after it."""
    byte = raw.take(at, mode="clip")
    values, after = (byte & 0x7F).astype(np.int64), at + 1
    longer = np.flatnonzero(byte >= 0x80)
    for shift in range(7, 64, 7):
        if not len(longer):
            break
        byte = raw.take(after[longer], mode="clip")
        values[longer] |= (byte & 0x7F).astype(np.int64) << shift
        after[longer] += 1
        longer = longer[byte >= 0x80]
    return values, after
