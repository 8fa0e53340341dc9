"""A command's connection to the database."""

import functools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_random

from jobmanager.cli.common import Command, with_config
from jobmanager.model.config import Config
from jobmanager.model.errors import Outage, TryAgain
from jobmanager.model.schema import Invalid, shown
from jobmanager.settings import load_config
from jobmanager.store.database import Database, Row
from jobmanager.store.migrations import pending_steps
from jobmanager.store.portal import Portal
from jobmanager.store.reports import Reports

POLL_SECONDS = 0.25
# Reports over months of history take longer than the daemon's own queries may.
QUERY_TIMEOUT = 120.0

# For a step that reads a row and writes it back.
retry_lost_races = retry(
    retry=retry_if_exception_type(TryAgain),
    wait=wait_random(0, 0.1),
    stop=stop_after_attempt(20),
    reraise=True,
)


class Session:
    def __init__(self, config: Config) -> None:
        self.config = config
        self._database = Database(config, QUERY_TIMEOUT)
        self.reports = Reports(self._database, config)
        self.portal = Portal(self._database)

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()


def with_session(command: Command) -> Command:
    """Like `with_config`, but pass a Session on a database that is up to date."""

    @with_config
    @functools.wraps(command)
    def connected(config: Config, **options: Any) -> Any:
        if pending_steps(config):
            raise Invalid(f"database {config.database} is not up to date; run `jobmanager db migrate`")
        with Session(config) as session:
            return command(session, **options)

    return connected


def row_named(rows: Iterable[Row], column: str, name: str) -> Row | None:
    """As the daemon matches names: in any letter case, but, unlike MySQL, minding accents."""
    return next((row for row in rows if row[column].strip().casefold() == name.strip().casefold()), None)


def checked_name(name: str) -> str:
    if not name.strip() or not name.isprintable():
        raise Invalid(f"{shown(name)} is not a usable name")
    return name.strip()


def job_argument(name: str = "job_id", **traits: Any) -> Callable[[Command], Command]:
    return click.argument(name, metavar="JOB..." if traits else "JOB", shell_complete=_job_ids, **traits)


def _job_ids(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    try:
        with Session(load_config(context.params.get("config_file") or Path())[0]) as session:
            return [each for each in session.reports.ids_starting(typed) if each.isprintable()]
    except (Invalid, Outage):
        return []
