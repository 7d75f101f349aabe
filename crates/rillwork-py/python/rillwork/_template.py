"""A text with a job's fields in braces, such as `"order-{order.id}"`."""

from __future__ import annotations

import re
from collections.abc import Collection
from datetime import date
from enum import Enum
from operator import attrgetter
from string import Formatter
from uuid import UUID

from .errors import InvalidInputError

_FIELD = re.compile(r"\{\s*(\w+)[\w.]*\s*\}")


def refuse_template(option: str, value: object, fields: Collection[str]) -> None:
    """An enqueue's text is taken as it is, so a template there would give all jobs the same key."""
    for text in value if isinstance(value, list | tuple | set) else [value]:
        if isinstance(text, str) and any(name in fields for name in _FIELD.findall(text)):
            raise InvalidInputError(
                f"`{option}`: an enqueue does not fill in the braces of {text!r}; "
                "write an f-string, or put the template on @rillwork.job"
            )


class Template:
    def __init__(self, text: str, fields: Collection[str]) -> None:
        self._text = text
        self._parts: list[tuple[str, str | None]] = []
        try:
            parts = list(Formatter().parse(text))
        except ValueError as error:
            raise InvalidInputError(f"the template {text!r} is malformed: {error}") from None
        for literal, field, spec, conversion in parts:
            path = None if field is None else field.strip()
            if spec or conversion:
                raise InvalidInputError(f"the braces of {text!r} must have just a field's name")
            if path is not None and path.split(".")[0] not in fields:
                raise InvalidInputError(
                    f"in {text!r}, `{path}` is not one of the job's fields: {', '.join(fields)}"
                )
            self._parts.append((literal, path))

    def fill(self, job: object) -> str:
        return "".join(
            literal if path is None else literal + self._field(job, path)
            for literal, path in self._parts
        )

    def _field(self, job: object, path: str) -> str:
        """As Rust prints it, so that both languages make the same key."""
        try:
            value = attrgetter(path)(job)
        except AttributeError as error:
            raise InvalidInputError(f"cannot fill in {self._text!r}: {error}") from None
        if isinstance(value, Enum):
            value = value.value
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, str | int | UUID) or type(value) is date:
            return str(value)
        found = "None" if value is None else f"a {type(value).__name__}"
        raise InvalidInputError(
            f"cannot fill in {self._text!r}: `{path}` is {found}, and only text, an integer, "
            "a boolean, a UUID, a date or an enum has just one spelling"
        )
