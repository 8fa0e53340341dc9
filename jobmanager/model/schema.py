"""Reads loosely written mappings into frozen dataclasses, with errors that name the field.

A dataclass declares its own schema: each attribute is a `key(...)`. Keys match in any letter case,
and null or empty values count as absent.
"""

import dataclasses
import re
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal, InvalidOperation
from functools import cache
from typing import Any, TypeVar, cast

from marshmallow import ValidationError, fields

T = TypeVar("T")

UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"


class Invalid(ValueError):
    """Input that cannot be used. The message names the field and is fit to show its author."""


def key(name: str, field: fields.Field[Any], default: Any = dataclasses.MISSING, *, help: str = "") -> Any:
    """A dataclass attribute that `field` reads from `name`. Without a default it is required."""
    field.data_key = name
    field.required = default is dataclasses.MISSING
    field.metadata = {**field.metadata, "help": help}
    shown = not field.metadata.get("secret")
    if isinstance(default, dict):
        return dataclasses.field(default_factory=lambda: default, repr=shown, metadata={"field": field})
    return dataclasses.field(default=default, repr=shown, metadata={"field": field})


class Record(fields.Field[Any]):
    """A mapping, read into a dataclass. Unlike a Schema it costs nothing for the keys that are absent."""

    def __init__(self, record: type[Any]) -> None:
        super().__init__()
        self.record = record
        self.fields = {each.name: each.metadata["field"] for each in dataclasses.fields(record)}
        self._required = [name for name, field in self.fields.items() if field.required]
        self.by_lower_key = {
            written.lower(): (name, field)
            for name, field in self.fields.items()
            for written in (field.data_key, *field.metadata.get("aliases", ()))
        }

    def _deserialize(self, value: Any, *_: Any, **__: Any) -> Any:
        if not isinstance(value, Mapping):
            raise ValidationError("must be a mapping of names to values")
        values: dict[str, Any] = {}
        errors: dict[str, Any] = {}
        for written, given in value.items():
            name, field = self.by_lower_key.get(str(written).lower(), ("", None))
            if field is None or given is None or (given in ("", []) and not field.metadata.get("blank")):
                continue
            try:
                if values.setdefault(name, read := field.deserialize(given)) != read:
                    raise ValidationError(f"is given twice, also as {written!r}")
            except ValidationError as error:
                errors[field.data_key] = error.messages
        for name in self._required:
            if name not in values:
                errors.setdefault(self.fields[name].data_key, ["is required"])
        if errors:
            raise ValidationError(errors)
        return self.record(**values)


schema_of: Callable[[Any], Record] = cache(Record)


def load(record: type[T], data: Any) -> T:
    try:
        return cast(T, schema_of(record).deserialize({} if data is None else data))
    except ValidationError as error:
        raise Invalid("; ".join(list(_complaints(error.messages))[:5])) from None


def _complaints(messages: Any, path: str = "") -> Iterator[str]:
    if not isinstance(messages, Mapping):
        yield from (f"{path}: {message}" if path else message for message in messages)
        return
    for name, inner in messages.items():
        if isinstance(name, int):
            yield from _complaints(inner, f"{path}[{name}]")
        else:
            yield from _complaints(inner, f"{path}.{name}".lstrip("."))


class Read(fields.Field[Any]):
    """A field made of a function that converts a value or raises ValueError."""

    def __init__(self, convert: Callable[[Any], Any], **metadata: Any) -> None:
        super().__init__(metadata=metadata)
        self.convert = convert

    def _deserialize(self, value: Any, *_: Any, **__: Any) -> Any:
        try:
            return self.convert(value)
        except ValueError as error:
            raise ValidationError(str(error)) from None


def shown(value: object) -> str:
    """A user's value, short enough for a message."""
    written = repr(value)
    return written if len(written) <= 80 else written[:77] + "..."


def as_text(value: Any, limit: int = 1024) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str | int | float):
        raise ValueError(f"must be text, not {type(value).__name__}")
    written = str(value)
    if UNSTORABLE.search(written):
        raise ValueError("holds a NUL or half a surrogate pair")
    if len(written.encode()) > limit:
        raise ValueError(f"is longer than {limit:,} bytes")
    return written


def as_number(value: Any, least: float, most: float) -> Decimal:
    try:
        amount = Decimal(as_text(value))
    except InvalidOperation:
        raise ValueError(f"{shown(value)} is not a number") from None
    if "_" in str(value) or not amount.is_finite() or not least <= amount <= most:
        raise ValueError(f"must be from {least} to {most}, not {shown(value)}")
    return amount


def as_integer(value: Any, least: int, most: int) -> int:
    amount = as_number(value, least, most)
    if amount != int(amount):
        raise ValueError(f"{shown(value)} is not a whole number")
    return int(amount)


def text(limit: int = 1024, **metadata: Any) -> Read:
    return Read(lambda value: as_text(value, limit), **metadata)


def matching(pattern: str, meaning: str, **metadata: Any) -> Read:
    compiled = re.compile(pattern)

    def convert(value: Any) -> str:
        written = as_text(value).strip()
        if not compiled.fullmatch(written):
            raise ValueError(f"{shown(value)} is not {meaning}")
        return written

    return Read(convert, **metadata)


def one_of(*choices: str) -> Read:
    by_lower = {choice.lower(): choice for choice in choices}

    def convert(value: Any) -> str:
        if (choice := by_lower.get(as_text(value).strip().lower())) is None:
            raise ValueError(f"{shown(value)} is not one of {', '.join(choices)}")
        return choice

    return Read(convert)


def integer(least: int, most: int, **metadata: Any) -> Read:
    return Read(lambda value: as_integer(value, least, most), **metadata)


def number(least: float = 0, most: float = 10**9) -> Read:
    return Read(lambda value: float(as_number(value, least, most)))


def amount(parse: Callable[[str], int]) -> Read:
    """A Kubernetes quantity, in the unit that `parse` gives."""

    def convert(value: Any) -> int:
        try:
            return parse(as_text(value, 64).strip())
        except ValueError:
            raise ValueError(f"{shown(value)} is not an amount such as 2, 500m or 16Gi") from None

    return Read(convert)


def flag() -> fields.Boolean:
    return fields.Boolean(error_messages={"invalid": "must be true or false"})


def nested(record: type[Any]) -> Record:
    return Record(record)


class Many(fields.Field[tuple[Any, ...]]):
    """A list, read as a tuple. Null items are dropped, and a lone item counts as a list of one."""

    def __init__(self, inner: fields.Field[Any], limit: int = 1000, **metadata: Any) -> None:
        super().__init__(metadata=metadata)
        self.inner, self.limit, self.items = inner, limit, fields.List(inner)

    def _deserialize(self, value: Any, *_: Any, **__: Any) -> tuple[Any, ...]:
        given = value if isinstance(value, list | tuple) else [value]
        if len(given) > self.limit:
            raise ValidationError(f"has more than {self.limit} entries")
        return tuple(self.items.deserialize([item for item in given if item not in (None, "")]))


class Named(fields.Field[dict[str, Any]]):
    """A mapping from names to values of one kind. Null values are dropped."""

    def __init__(self, inner: fields.Field[Any], limit: int = 1000) -> None:
        super().__init__()
        self.inner, self.limit = inner, limit

    def _deserialize(self, value: Any, *_: Any, **__: Any) -> dict[str, Any]:
        if not isinstance(value, Mapping) or len(value) > self.limit:
            raise ValidationError(f"must be a mapping of at most {self.limit} names to values")
        entries: dict[Any, Any] = {}
        for name, item in value.items():
            try:
                if item is not None:
                    entries[text().deserialize(name)] = self.inner.deserialize(item)
            except ValidationError as error:
                raise ValidationError({shown(name).strip("'"): error.messages}) from None
        return entries
