"""What the commands share: the config option, and faults as one line."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

from jobmanager.model.config import Config
from jobmanager.model.errors import Outage, TryAgain
from jobmanager.model.schema import Invalid
from jobmanager.settings import load_config

Command = Callable[..., Any]

CONFIG_VARIABLE = "JOBMANAGER_CONFIG"
# What a terminal would obey, what reorders text, and what cannot be encoded.
UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def note(message: str) -> None:
    """Tell the person, and leave standard output to what a script reads."""
    click.echo(printable(message), err=True)


@contextlib.contextmanager
def expected_faults() -> Iterator[None]:
    try:
        yield
    except (Invalid, Outage, TryAgain) as fault:
        raise click.ClickException(printable(str(fault))) from None


def config_option(required: bool = True) -> Callable[[Command], Command]:
    return click.option(
        "--config",
        "config_file",
        type=click.Path(path_type=Path),
        metavar="FILE",
        envvar=CONFIG_VARIABLE,
        show_envvar=True,
        required=required,
        help="The config file.",
    )


def read_config(path: Path) -> Config:
    config, warnings = load_config(path)
    for warning in warnings:
        note(f"Warning: {warning}")
    return config


def with_config(command: Command) -> Command:
    """Add `--config`, and pass the Config as the first argument."""

    @config_option()
    @functools.wraps(command)
    def configured(*arguments: Any, config_file: Path, **options: Any) -> Any:
        with expected_faults():
            return command(read_config(config_file), *arguments, **options)

    return configured
