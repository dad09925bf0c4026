"""Just enough of protobuf's wire format to read XLA's messages without their schemas."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

DAMAGED = "it is cut off or damaged"
TOO_MANY_EMPTY_FIELDS = "it is damaged: it has a great many entries that hold next to nothing"

_FIXED_SIZES = {1: 8, 5: 4}
_LARGEST_TAG = 2**14
_FIELDS_ALWAYS_ALLOWED = 1000
_LEAST_MEAN_FIELD_BYTES = 6
"""A long message whose fields average fewer bytes than this is refused. XLA writes no such message.

An empty field takes two bytes in a file, next to none when compressed, and hundreds once read.
"""


def fields(data: bytes) -> Iterator[tuple[int, int | bytes]]:
    """Yields each field's number and value. Raises ``ValueError`` for a damaged message."""
    return ((number, value) for number, value, _, _ in spans(data))


def spans(data: bytes) -> Iterator[tuple[int, int | bytes, int, int]]:
    """Like ``fields``, with the positions at which each field starts and ends."""
    position, size = 0, len(data)
    least = -_FIELDS_ALWAYS_ALLOWED * _LEAST_MEAN_FIELD_BYTES
    while (start := position) < size:
        if start < (least := least + _LEAST_MEAN_FIELD_BYTES):
            raise ValueError(TOO_MANY_EMPTY_FIELDS)
        # Most tags and lengths take one byte, and a call of `varint` would double the time.
        tag = data[position]
        tag, position = (tag, position + 1) if tag < 0x80 else _long_tag(data, position)
        length = _FIXED_SIZES.get(tag & 7)
        if length is None:
            length = data[position] if position < size else 0x80
            length, position = (length, position + 1) if length < 0x80 else varint(data, position)
            if tag & 7 != 2:
                yield tag >> 3, length, start, position
                continue
        position += length
        if position > size:
            raise ValueError(DAMAGED)
        yield tag >> 3, data[position - length : position], start, position


def _long_tag(data: bytes, start: int) -> tuple[int, int]:
    tag, end = varint(data, start)
    if tag >= _LARGEST_TAG:
        raise ValueError(DAMAGED)
    return tag, end


def last_values(data: bytes) -> dict[int, Any]:
    """Each field's value by its number. Of a repeated field, that is the last."""
    return {number: value for number, value, _, _ in spans(data)}


def messages(data: bytes, number: int) -> Iterator[bytes]:
    return (value for n, value, _, _ in spans(data) if n == number and isinstance(value, bytes))


def string(data: bytes, number: int) -> str:
    return next(messages(data, number), b"").decode(errors="replace")


def integers(data: bytes) -> dict[int, int]:
    return {n: value for n, value, _, _ in spans(data) if isinstance(value, int)}


def packed(data: bytes) -> Iterator[int]:
    """Yields the integers of a packed repeated field."""
    position = 0
    while position < len(data):
        value, position = varint(data, position)
        yield value


def varint(data: bytes, start: int) -> tuple[int, int]:
    """Returns the value of the varint at ``start``, and the position after it."""
    value = shift = 0
    for byte in data[start : start + 10]:
        value |= (byte & 0x7F) << shift
        start += 1
        if byte < 0x80:
            return value, start
        shift += 7
    raise ValueError(DAMAGED)


def encode_varint(value: int) -> bytes:
    data = bytearray()
    while value >= 0x80:
        data.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*data, value])


def encode_field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return encode_varint(number << 3) + encode_varint(value)
    return encode_varint(number << 3 | 2) + encode_varint(len(value)) + value
