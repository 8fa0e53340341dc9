"""Keeps the references in step with the schemas. Run this file to regenerate the parameter tables."""

import dataclasses
import json
import re
from pathlib import Path

import pytest
import yaml

from jobmanager.cli import COMMANDS
from jobmanager.cli.jobfile import Header
from jobmanager.model.config import Config
from jobmanager.model.mounts import Mount
from jobmanager.model.params import Blobfuse, ImagePull, Params
from jobmanager.model.schema import Many, Named, Record, load, schema_of
from jobmanager.model.sweep import Sweep
from jobmanager.settings import load_config
from jobmanager.workloads import WORKLOADS

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "config.example.yaml"
PARAMETERS = ROOT / "docs/job-parameters.md"
GENERATED = re.compile(r"(?<=test_references.py -->\n).*(?=<!-- End of the generated part)", re.DOTALL)
# Their keys exclude each other, so prose explains them.
SHOWN_IN_PART = ("Mount", "Store")
SECTIONS = {
    "Every job type": Params,
    **{f"`{workload.name}`": workload.options for workload in WORKLOADS.values()},
    "Sweeps": Sweep,
    "Read by `submit`": Header,
}


def default_of(attribute):
    field = attribute.metadata["field"]
    if field.required:
        return "required"
    # The help then gives it as a user would write it; an amount is held in millicores or bytes.
    if "if absent" in field.metadata["help"]:
        return ""
    plain = isinstance(attribute.default, str | int | float) and attribute.default != ""
    return f"`{json.dumps(attribute.default).strip(chr(34))}`" if plain else ""


def parameter_tables():
    lines = []
    for title, record in SECTIONS.items():
        lines += ["", f"## {title}", "", "| key | default | meaning |", "|---|---|---|"]
        for attribute in dataclasses.fields(record):
            field = attribute.metadata["field"]
            names = ", ".join(f"`{name}`" for name in (field.data_key, *field.metadata.get("aliases", ())))
            meaning = field.metadata["help"].replace("|", "\\|")
            lines.append(f"| {names} | {default_of(attribute)} | {meaning} |")
    return "\n".join(lines) + "\n\n"


def keys_missing_from(values, field, path=""):
    """The schema's keys that none of `values` has."""
    if isinstance(field, Many):
        yield from keys_missing_from([item for value in values for item in value], field.inner, path)
    elif isinstance(field, Named):
        inner = [item for value in values for item in value.values()]
        yield from keys_missing_from(inner, field.inner, f"{path}NAME.")
    elif isinstance(field, Record) and field.record.__name__ not in SHOWN_IN_PART:
        for inner in field.fields.values():
            given = [value[inner.data_key] for value in values if inner.data_key in value]
            if given or isinstance(inner, Record):
                yield from keys_missing_from(given, inner, f"{path}{inner.data_key}.")
            else:
                yield path + inner.data_key


def with_examples_switched_on():
    return re.sub(r"(?m)^( *)# ", r"\1", EXAMPLE.read_text())


def test_the_example_config_has_every_key():
    document = yaml.safe_load(with_examples_switched_on())
    missing = list(keys_missing_from([document], schema_of(Config)))
    assert not missing, f"explain these in {EXAMPLE.name}: `## prose`, then the default or a `# key: example`"


def test_the_example_config_has_only_valid_keys(tmp_path):
    (tmp_path / "password").write_text("secret")
    text = with_examples_switched_on().replace("/run/secrets/mysql-password", str(tmp_path / "password"))
    (tmp_path / "config.yaml").write_text(text)
    assert load_config(tmp_path / "config.yaml")[1] == []


def test_the_example_config_shows_the_defaults():
    document = yaml.safe_load(EXAMPLE.read_text())
    required = {name: document[name] for name in ("clusterId", "storage-mount-path")}
    required["mysql"] = {name: document["mysql"][name] for name in ("hostname", "username")}
    shown, defaults = (dataclasses.asdict(load(Config, each)) for each in (document, required))
    assert shown == defaults, f"a value in {EXAMPLE.name} is not the default: change it, or comment it out"


@pytest.mark.parametrize("title", SECTIONS)
def test_every_parameter_has_a_help_text(title):
    bare = [each.data_key for each in schema_of(SECTIONS[title]).fields.values() if not each.metadata["help"]]
    assert not bare, "give these a help= in their key(...)"


def test_the_parameter_tables_are_current():
    remedy = "run `python tests/unit/test_references.py`"
    assert GENERATED.search(PARAMETERS.read_text())[0] == parameter_tables(), remedy


@pytest.mark.parametrize("record", [Mount, Blobfuse, ImagePull])
def test_every_key_of_an_entry_is_explained(record):
    page = PARAMETERS.read_text().partition("## Entries of")[2]
    missing = [
        each.data_key for each in schema_of(record).fields.values() if f"`{each.data_key}`" not in page
    ]
    assert not missing, f"explain these at the end of docs/{PARAMETERS.name}"


def test_every_command_is_explained():
    page = (ROOT / "docs/commands.md").read_text()
    assert not [name for name in COMMANDS if not re.search(f"`{name}[ `]", page)], "add to docs/commands.md"


if __name__ == "__main__":
    PARAMETERS.write_text(GENERATED.sub(lambda _: parameter_tables(), PARAMETERS.read_text()))
