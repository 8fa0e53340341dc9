"""Loads the Jinja templates and renders them so that no value can be read as YAML or as shell.

In YAML, `{{ }}` leaves a marker. The text is parsed, and only then do values take the markers' places, as
with SQL's bound parameters. Like pods give the same text, so it is parsed once.
"""

import re
import shlex
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import jinja2
import yaml
from jinja2.runtime import Context
from markupsafe import Markup

from jobmanager.model import names
from jobmanager.model.config import Templates
from jobmanager.model.schema import Invalid
from jobmanager.workloads import WORKLOADS

BUILT_IN = Path(__file__).parents[1] / "templates"
POD_FILES = (
    *("entrypoint.sh", "common.sh", "user.sh", "account.sh", "processes.sh"),
    *("ssh.sh", "sshd_config", "peers.sh", "run.sh"),
)
MARKER = re.compile(r"__value_(\d+)__")
# Under these keys Kubernetes wants text, in which it expands $(NAME) and turns $$ into $.
EXPANDED = ("env", "command", "args")


class TemplateSet:
    def __init__(self, settings: Templates) -> None:
        if settings.directory and not Path(settings.directory).is_dir():
            raise Invalid(f"job-manager.templates.directory: {settings.directory} is not a directory")
        files = [workload.template for workload in WORKLOADS.values()]
        sources: dict[str, str] = {}
        built_in = jinja2.FileSystemLoader(BUILT_IN)
        loader = jinja2.ChoiceLoader(
            [
                jinja2.FunctionLoader(lambda name: (sources[name], name, None) if name in sources else None),
                jinja2.FileSystemLoader(settings.directory or [], encoding="utf-8-sig"),
                jinja2.PrefixLoader({"builtin": built_in}),
                built_in,
            ]
        )
        jinja = jinja2.Environment(
            loader=loader,
            undefined=jinja2.StrictUndefined,
            finalize=_bind,
            # Only so that the output of blocks and macros is told from values.
            autoescape=True,
            trim_blocks=True,
            auto_reload=False,
        )
        jinja.filters |= {"dns_label": names.dns_label, "label_value": names.label_value}
        with _faults("templates"):
            known = {
                block
                for file in ("base.yaml.j2", "builtin/base.yaml.j2", *files)
                for block in jinja.get_template(file).blocks
            }
            self._by_file = {file: self._with_blocks(jinja, sources, file, settings.blocks) for file in files}
            self.pod_files = {
                name: loader.get_source(jinja, f"pod/{name}")[0].replace("\r\n", "\n") for name in POD_FILES
            }
        if unknown := sorted(settings.blocks.keys() - known):
            listed = ", ".join(sorted(known))
            raise Invalid(
                f"job-manager.templates.blocks: there is no block {unknown[0]!r}; there are {listed}"
            )

    @staticmethod
    def _with_blocks(
        jinja: jinja2.Environment, sources: dict[str, str], file: str, blocks: Mapping[str, str]
    ) -> jinja2.Template:
        """Each block from the config is a template that extends the last, so that a fault names it."""
        top = file
        for block, text in blocks.items():
            name = f"job-manager.templates.blocks.{block} over {file}"
            sources[name] = f"{{% extends {top!r} %}}{{% block {block} %}}{text}{{% endblock %}}"
            top = name
            jinja.get_template(top)
        return jinja.get_template(top)

    def documents(self, file: str, part: str, variables: Mapping[str, Any]) -> list[dict[str, Any]]:
        values: list[Any] = []
        with _faults(file):
            text = self._by_file[file].render(variables, part=part, _values=values)
            return [_fill(document, values) for document in _parse(text) if document is not None]

    def script(self, file: str, variables: Mapping[str, Any]) -> str:
        with _faults(file):
            return self._by_file[file].render(variables, part="script") + "\n"


@jinja2.pass_context
def _bind(context: Context, value: Any) -> Markup:
    if isinstance(value, Markup | jinja2.Undefined):
        return Markup(value if isinstance(value, Markup) else str(value))
    if context["part"] == "script":
        return Markup(shlex.join(map(_text, value if isinstance(value, list | tuple) else [value])))
    values = context["_values"]
    values.append(value)
    return Markup(f"__value_{len(values) - 1}__")


def _text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else "" if value is None else str(value)


@lru_cache(maxsize=128)
def _parse(text: str) -> list[Any]:
    return list(yaml.load_all(text, yaml.CSafeLoader))


def _fill(node: Any, values: Sequence[Any], expanded: bool = False) -> Any:
    """Puts values in. A null drops its key, and a list inside a list is spliced into it."""
    if isinstance(node, dict):
        pairs = (
            (_fill(name, values), _fill(value, values, expanded or name in EXPANDED))
            for name, value in node.items()
        )
        return {name: value for name, value in pairs if value is not None}
    if isinstance(node, list):
        items = (_fill(item, values, expanded) for item in node)
        return [each for item in items for each in (item if isinstance(item, list) else [item])]
    if not isinstance(node, str) or "__value_" not in node:
        return node
    if whole := MARKER.fullmatch(node):
        return _plain(values[int(whole[1])], expanded)
    return MARKER.sub(lambda marker: _text(_plain(values[int(marker[1])], expanded)), node)


def _plain(value: Any, expanded: bool) -> Any:
    if isinstance(value, dict):
        return {name: _plain(each, expanded or name in EXPANDED) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each, expanded) for each in value]
    if value is None or (not expanded and isinstance(value, int | float)):
        return value
    return _text(value).replace("$", "$$") if expanded else str(value)


@contextmanager
def _faults(file: str) -> Iterator[None]:
    try:
        yield
    except jinja2.TemplateSyntaxError as error:
        raise Invalid(f"template {error.filename}, line {error.lineno}: {error.message}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise Invalid(
            f"template {file} gives bad YAML at line {line} of its output: {error.problem}"
        ) from None
    except Exception as error:  # An operator's expression can raise anything.
        frames = [each for each in traceback.extract_tb(error.__traceback__) if each.filename.endswith(".j2")]
        place = f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else file
        raise Invalid(f"template {place}: {type(error).__name__}: {error}") from None
