"""Reads the config file."""

import dataclasses
import difflib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from marshmallow import fields

from jobmanager.model.config import Config
from jobmanager.model.schema import Invalid, Many, Named, Record, load, schema_of

MAX_FILE_BYTES = 4 * 1024 * 1024
MAX_VALUES = 200_000
PASSWORD_VARIABLE = "JOBMANAGER_MYSQL_PASSWORD"
TOKEN_VARIABLE = "JOBMANAGER_MASTER_TOKEN"
# DLWorkspace's own keys in the sections that we share with it.
THEIRS = {"launcher", "database"}


def read_document(path: Path) -> Any:
    """A YAML or JSON file. Errors give the place but not the text, which may be a password."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise ValueError(f"is larger than {MAX_FILE_BYTES:,} bytes")
        # YAML refuses some JSON: tabs as indentation, and an emoji written as two escapes.
        if path.suffix.lower() == ".json":
            return json.loads(
                content, parse_float=str, parse_constant=str, object_pairs_hook=_without_repeats
            )
        return _Builder().build(yaml.compose(content, yaml.SafeLoader))
    except OSError as error:
        raise Invalid(f"{path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise Invalid(f"{path}, line {line}: {error.problem}") from None
    except json.JSONDecodeError as error:
        raise Invalid(f"{path}, line {error.lineno}: is not JSON ({error.msg})") from None
    except (yaml.YAMLError, UnicodeError, RecursionError):
        raise Invalid(f"{path}: is not UTF-8 or UTF-16 text, or is nested too deeply") from None
    except ValueError as error:
        raise Invalid(f"{path}: {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for name, value in pairs:
        if mapping.setdefault(name, value) != value:
            raise ValueError(f"{name} is given twice")
    return mapping


class _Builder:
    """Keeps scalars as written, so that a password `010` or a value `no` survives; the schemas convert."""

    def __init__(self) -> None:
        self._values = 0

    def build(self, node: yaml.Node | None) -> Any:
        if node is None or node.tag.endswith(":null"):
            return None
        self._values += 1
        if self._values > MAX_VALUES:
            raise yaml.MarkedYAMLError(
                problem=f"more than {MAX_VALUES:,} values", problem_mark=node.start_mark
            )
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node)
        plain_integer = node.tag.endswith(":int") and node.value.isdecimal() and len(node.value) < 19
        return int(node.value) if plain_integer and str(int(node.value)) == node.value else node.value

    def _mapping(self, node: yaml.MappingNode) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for name, value in node.value:
            built = self.build(value)
            if name.tag.endswith(":merge"):
                for base in built if isinstance(built, list) else [built]:
                    merged = (base if isinstance(base, dict) else {}) | merged
            elif own.setdefault(str(name.value), built) != built:
                raise yaml.MarkedYAMLError(
                    problem=f"{name.value} is given twice", problem_mark=name.start_mark
                )
        return merged | own


def load_config(path: Path) -> tuple[Config, list[str]]:
    """The config, and warnings about keys that look misspelt. Raises Invalid."""
    document = _without_unset(read_document(path))
    warnings = list(_strange_keys(document, schema_of(Config), ""))
    try:
        config = load(Config, document)
    except Invalid as error:
        raise Invalid("; ".join([f"{path}: {error}", *warnings])) from None
    password = os.environ.get(PASSWORD_VARIABLE, config.mysql.password)
    if config.mysql.password_file:
        try:
            password = Path(config.mysql.password_file).read_text("utf-8-sig").rstrip("\r\n")
        except (OSError, UnicodeError) as error:
            raise Invalid(f"{path}: mysql.passwordFile: cannot be read ({type(error).__name__})") from None
    mysql, token = dataclasses.replace(config.mysql, password=password), os.environ.get(TOKEN_VARIABLE)
    return dataclasses.replace(config, mysql=mysql, master_token=token or config.master_token), warnings


def load_strictly(path: Path) -> tuple[Config, list[str]]:
    """For checks: an unknown key in our own section is refused, since a misspelt limit does not apply."""
    config, warnings = load_config(path)
    # DLWorkspace's keys for sending mail are no mistake, though we send none.
    if ours := [each for each in warnings if " job-manager." in each.lower() and ".smtp-" not in each]:
        raise Invalid(f"{path}: {'; '.join(ours)}")
    return config, warnings


def _without_unset(value: Any) -> Any:
    """DLWorkspace's deployment scripts write an unset value as the text `None`."""
    if isinstance(value, dict):
        return {name: _without_unset(inner) for name, inner in value.items() if inner != "None"}
    return value


def _strange_keys(value: Any, field: fields.Field[Any], path: str) -> Iterator[str]:
    if isinstance(field, Many) and isinstance(value, list):
        for item in value:
            yield from _strange_keys(item, field.inner, path)
    elif isinstance(field, Named) and isinstance(value, Mapping):
        for name, item in value.items():
            yield from _strange_keys(item, field.inner, f"{path}{name}.")
    elif isinstance(field, Record) and isinstance(value, Mapping):
        known = {written: inner for written, (_, inner) in field.by_lower_key.items()}
        for name, item in value.items():
            if inner := known.get(name.lower()):
                yield from _strange_keys(item, inner, f"{path}{name}.")
            elif name not in THEIRS:
                # The portal shares the file, so outside our section only a near miss is suspect.
                ours = path.lower().startswith("job-manager.")
                near = difflib.get_close_matches(name.lower(), known, 1, 0.6 if ours else 0.85)
                if near or ours:
                    hint = f"; did you mean {known[near[0]].data_key}?" if near else ""
                    yield f"config key {path}{name} is not known{hint}"
