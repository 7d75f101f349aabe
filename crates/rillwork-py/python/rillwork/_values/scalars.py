"""Values that have no parts. Each is written as JSON would have it, but for bytes."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from .codec import Codec, Misfit, unexpected

# Beyond this, writing out every zero could take any amount of memory.
_MAX_WRITTEN_EXPONENT = 64


def _only(sort: type) -> Codec:
    def check(value: object) -> object:
        if type(value) is sort or (isinstance(value, sort) and not isinstance(value, bool)):
            return value
        raise unexpected(value, "None" if sort is type(None) else sort.__name__)

    return Codec(check, check)


def _float(value: object) -> float:
    if not isinstance(value, float | int) or isinstance(value, bool):
        raise unexpected(value, "float")
    try:
        return float(value)
    except OverflowError:
        raise Misfit("the integer is too large for a float") from None


def _write_bytes(value: object) -> bytes:
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    raise unexpected(value, "bytes")


def _read_bytes(data: object) -> bytes:
    # Rust writes a `Vec<u8>` as a list of numbers.
    if isinstance(data, list | tuple) and all(type(it) is int and 0 <= it < 256 for it in data):
        return bytes(data)
    return _write_bytes(data)


def _write_uuid(value: object) -> str:
    if isinstance(value, UUID):
        return str(value)
    raise unexpected(value, "UUID")


def _read_uuid(data: object) -> UUID:
    try:
        return UUID(data) if isinstance(data, str) else UUID(bytes=_read_bytes(data))
    except (ValueError, Misfit):
        raise Misfit("it is not a UUID") from None


def _write_decimal(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, Decimal | int):
        raise unexpected(value, "Decimal")
    number = Decimal(value)
    is_ordinary = number.is_finite() and abs(number.adjusted()) <= _MAX_WRITTEN_EXPONENT
    return f"{number:f}" if is_ordinary else str(number)


def _read_decimal(data: object) -> Decimal:
    if isinstance(data, bool) or not isinstance(data, str | int | float):
        raise unexpected(data, "Decimal")
    if isinstance(data, float) and math.isfinite(data):
        # By way of its text, 0.1 does not gain fifty digits.
        number = Decimal(repr(data))
        if len("".join(map(str, number.as_tuple().digits)).rstrip("0")) > sys.float_info.dig:
            raise Misfit("a number with so many digits may have been rounded, so send it as text")
        return number
    try:
        return Decimal(data)
    except ArithmeticError:
        raise Misfit("it is not a decimal number") from None


SCALARS: dict[type, Codec] = {
    type(None): _only(type(None)),
    bool: _only(bool),
    int: _only(int),
    str: _only(str),
    float: Codec(_float, _float),
    bytes: Codec(_write_bytes, _read_bytes),
    bytearray: Codec(_write_bytes, lambda data: bytearray(_read_bytes(data))),
    UUID: Codec(_write_uuid, _read_uuid),
    Decimal: Codec(_write_decimal, _read_decimal),
}


def enum_codec(cls: type[Enum]) -> Codec:
    """Writes a member's value. It also reads its name, which is what Rust writes by default."""
    if not all(isinstance(member.value, str | int | float | None) for member in cls):
        raise TypeError(f"the values of {cls.__qualname__} must be texts or numbers")

    def write(value: object) -> object:
        if isinstance(value, cls):
            return value.value
        raise unexpected(value, cls.__name__)

    def read(data: Any) -> Enum:
        try:
            return cls(data)
        except (ValueError, TypeError):
            if isinstance(data, str) and data in cls.__members__:
                return cls[data]
            known = ", ".join(repr(member.value) for member in cls)
            raise Misfit(f"it is none of the values of {cls.__name__}: {known}") from None

    return Codec(write, read)


def path_codec(cls: type[PurePath]) -> Codec:
    def write(value: object) -> str:
        if isinstance(value, PurePath):
            return str(value)
        raise unexpected(value, cls.__name__)

    return Codec(write, lambda data: cls(SCALARS[str].read(data)))


def literal_codec(choices: Sequence[object]) -> Codec:
    stored = [choice.value if isinstance(choice, Enum) else choice for choice in choices]

    def find(item: object, among: Sequence[object]) -> int:
        for position, choice in enumerate(among):
            # `True == 1`.
            if choice == item and isinstance(choice, bool) == isinstance(item, bool):
                return position
        raise Misfit(f"it is none of {', '.join(map(repr, stored))}")

    return Codec(lambda it: stored[find(it, choices)], lambda it: choices[find(it, stored)])
