"""Reports over a period."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta

import click

from jobmanager.cli import output
from jobmanager.cli.common import Command
from jobmanager.cli.session import Session, with_session
from jobmanager.cli.summary import gpus_of, in_attempt, summarise
from jobmanager.model.config import Config
from jobmanager.model.job import LAUNCHED, STOPPING
from jobmanager.model.schema import Invalid, shown
from jobmanager.simulation.trace import COLUMNS
from jobmanager.store.database import Row
from jobmanager.store.rows import decode_detail

DEFAULT_PERIOD = timedelta(days=30)


def _moment(written: str) -> datetime:
    try:
        moment = output.as_utc(datetime.fromisoformat(written.strip()))
        if moment.year >= 1970:
            return moment
    except (ValueError, OverflowError):
        pass
    raise ValueError(f"{shown(written)} is not a time such as 2026-01-31 or 2026-01-31T18:00")


def period_options(command: Command) -> Command:
    since = click.option("--since", type=_moment, metavar="TIME", help="In UTC; 30 days earlier if absent.")
    until = click.option("--until", type=_moment, metavar="TIME", help="Not included; now if absent.")
    return since(until(command))


def _period(now: float, since: datetime | None, until: datetime | None) -> tuple[datetime, datetime]:
    until = until or datetime.fromtimestamp(now, UTC)
    since = since or until - DEFAULT_PERIOD
    if since >= until:
        raise Invalid("--since must be before --until")
    return since, until


@click.command()
@period_options
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV that is safe to open in a spreadsheet.")
@output.json_option
@with_session
def usage(
    session: Session, since: datetime | None, until: datetime | None, as_csv: bool, as_json: bool
) -> None:
    """Report GPU-hours by VC and user. GPUs count from a job's admission."""
    if as_csv and as_json:
        raise click.UsageError("give --csv or --json, not both")
    now = session.reports.now()
    since, until = _period(now, since, until)
    uses = [
        (row["vcName"], row["userName"], row["seconds"]) for row in session.reports.gpu_seconds(since, until)
    ]
    for job in session.reports.jobs_in(LAUNCHED | STOPPING):
        if in_attempt(job):
            seconds = min(now, until.timestamp()) - max(job.progress.admitted_at or now, since.timestamp())
            uses.append((job.vc, job.user, gpus_of(job.progress.roles) * seconds))
    rows, headings = _hours(uses), ("vc", "user", "gpu_hours")
    if as_json:
        entries = [dict(zip(headings, row, strict=True)) for row in rows]
        output.print_json({"since": since, "until": until, "usage": entries})
    elif as_csv:
        output.print_csv(headings, rows)
    else:
        rows.append(("total", "", sum(hours for _, _, hours in rows)))
        lines = [(vc, user, f"{hours:9.2f}") for vc, user, hours in rows]
        title = f"From {since:%Y-%m-%d %H:%M} to {until:%Y-%m-%d %H:%M} UTC\n"
        output.show(title, output.table(("VC", "USER", "GPU-HOURS"), lines))


def _hours(uses: Iterable[tuple[str, str, float]]) -> list[tuple[str, str, float]]:
    spelling: dict[tuple[str, str], tuple[str, str]] = {}
    hours: defaultdict[tuple[str, str], float] = defaultdict(float)
    for vc, user, seconds in uses:
        if seconds > 0:
            owner = vc.strip().casefold(), user.strip().casefold()
            spelling.setdefault(owner, (vc.strip(), user.strip()))
            hours[owner] += seconds / 3600
    return [(*spelling[owner], round(hours[owner], 4)) for owner in sorted(hours)]


@click.command()
@period_options
@with_session
def trace(session: Session, since: datetime | None, until: datetime | None) -> None:
    """Print the GPU jobs that were submitted in a period and have ended, as CSV for `simulate`."""
    ended = session.reports.ended_jobs(*_period(session.reports.now(), since, until))
    output.print_csv((*COLUMNS, "user"), _trace(ended, session.config))


def _trace(ended: Iterable[Row], config: Config) -> Iterator[tuple[str, int, int, int, str]]:
    first = None
    for row in ended:
        gpus, seconds = row["gpus"], row["seconds"]
        if gpus is None:
            gpus, seconds = summarise(row, config)["gpus"], _seconds_in_detail(row)
        if gpus and seconds and seconds > 0:
            first = first or row["jobTime"]
            submitted = int((row["jobTime"] - first).total_seconds())
            yield row["jobId"], submitted, max(round(seconds), 1), gpus, row["userName"]


def _seconds_in_detail(row: Row) -> float | None:
    """How long a job of DLWorkspace's own manager ran."""
    try:
        detail = decode_detail(row["jobStatusDetail"])[0]
        return (_moment(detail["finishedAt"]) - _moment(detail["startedAt"])).total_seconds()
    except (LookupError, ValueError, AttributeError):
        return None
