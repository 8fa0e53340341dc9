"""The queue."""

import re
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import click
from rich.console import RenderableType
from rich.live import Live

from jobmanager.cli import output
from jobmanager.cli.session import Session, with_session
from jobmanager.cli.summary import headline, summarise
from jobmanager.model.errors import Outage
from jobmanager.model.job import Status
from jobmanager.model.names import alias_of

WATCH_SECONDS = 1.0
WIDTH_FOR_UUIDS = 160
UUID = re.compile("^([0-9a-f]{8})(-[0-9a-f]{4}){3}-[0-9a-f]{12}$")
UNITS = (("d", 86400), ("h", 3600), ("m", 60))

Summaries = list[dict[str, Any]]


@click.command("list")
@click.option("--user", metavar="NAME", help="Only this user's jobs.")
@click.option("--vc", metavar="NAME", help="Only this VC's jobs.")
@click.option(
    "--status",
    "statuses",
    type=click.Choice([status.value for status in Status], case_sensitive=False),
    multiple=True,
    metavar="STATUS",
    help="Only jobs in this status. May be repeated.",
)
@click.option("--limit", type=click.IntRange(1, 100_000), default=50, show_default=True, metavar="N")
@click.option("--watch", "-w", is_flag=True, help="Keep the list up to date, until Ctrl-C.")
@output.json_option
@with_session
def list_jobs(
    session: Session,
    user: str | None,
    vc: str | None,
    statuses: tuple[str, ...],
    limit: int,
    watch: bool,
    as_json: bool,
) -> None:
    """List jobs, newest first: those that have not ended, then those that have."""

    def read() -> Summaries:
        rows = session.reports.summaries(list(map(Status, statuses or Status)), user, vc, limit)
        return [summarise(row, session.config) for row in rows]

    def report(jobs: Summaries) -> None:
        if as_json:
            output.print_json(jobs)
        else:
            output.show(job_table(jobs))

    if not watch:
        report(jobs := read())
        if len(jobs) == limit and not as_json:
            click.echo(f"Stopped at {limit} jobs; --limit shows more.", err=True)
    elif as_json or not output.console().is_terminal:
        _watch(read, report, lambda outage: click.echo(outage, err=True), every_time=False)
    else:
        with Live(console=output.console(), screen=True, auto_refresh=False) as live:
            _watch(
                read,
                lambda jobs: live.update(job_table(jobs), refresh=True),
                lambda outage: live.update(output.cell(outage), refresh=True),
                every_time=True,
            )


def _watch(
    read: Callable[[], Summaries],
    report: Callable[[Summaries], None],
    complain: Callable[[str], None],
    every_time: bool,
) -> None:
    before: Summaries | str | None = None
    while True:
        try:
            now: Summaries | str = read()
        except Outage as outage:
            now = str(outage)
        if every_time or now != before:
            complain(now) if isinstance(now, str) else report(now)
        before = now
        time.sleep(WATCH_SECONDS)


def job_table(jobs: Summaries) -> RenderableType:
    narrow = output.console().width < WIDTH_FOR_UUIDS
    rows = (
        (
            UUID.sub(r"\1", job["id"]) if narrow else job["id"],
            job["name"][:40],
            alias_of(job["user"]),
            job["vc"],
            job["gpus"],
            job["status"],
            _age(job["submitted"]),
            headline(job["message"])[:200],
        )
        for job in jobs
    )
    return output.table(("JOB", "NAME", "USER", "VC", "GPUS", "STATUS", "AGE", "DETAIL"), rows, one_line=True)


def _age(moment: object) -> str:
    # MySQL's zero date arrives as text.
    if not isinstance(moment, datetime):
        return ""
    seconds = max(int((datetime.now(UTC) - output.as_utc(moment)).total_seconds()), 0)
    return next((f"{seconds // size}{unit}" for unit, size in UNITS if seconds >= 2 * size), f"{seconds}s")
