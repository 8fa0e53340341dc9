"""Who holds what, by the scheduler's own count."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import click

from jobmanager.cli import output
from jobmanager.cli.common import note
from jobmanager.cli.session import Session, with_session
from jobmanager.cli.summary import in_attempt
from jobmanager.loop.queue import holding_of, waiting_of
from jobmanager.model.job import ACTIVE, LAUNCHED, WAITING
from jobmanager.model.resources import Resources
from jobmanager.model.vc import UNLIMITED, parse_vc
from jobmanager.scheduling.inputs import Request
from jobmanager.scheduling.quota_report import QuotaLine, quota_report

FIGURES = ("LIMIT", "USED", "BORROWED", "WAITING")


@click.command()
@output.json_option
@with_session
def quota(session: Session, as_json: bool) -> None:
    """Show GPU quotas and their use, by VC and by user."""
    vcs = map(parse_vc, session.reports.vcs())
    report = quota_report(list(_requests(session)), vcs, session.config.manager.scheduling)
    if as_json:
        by_vc = [{"vc": vc, "sku": sku, **_amounts(line)} for (vc, sku), line in report.by_vc.items()]
        by_user = [{"user": user, **_amounts(line)} for user, line in report.by_user.items()]
        output.print_json({"vcs": by_vc, "users": by_user, "problems": report.problems})
        return
    output.show(
        output.table(
            ("VC", "SKU", *FIGURES), ((*owner, *_gpus(line)) for owner, line in report.by_vc.items())
        ),
        "",
        output.table(("USER", *FIGURES), ((user, *_gpus(line)) for user, line in report.by_user.items())),
    )
    for vc, problem in report.problems.items():
        note(f"Warning: VC {vc}: {problem}")


def _requests(session: Session) -> Iterator[Request]:
    for job in session.reports.jobs_in(ACTIVE):
        if job.status in LAUNCHED or in_attempt(job):
            yield holding_of(job, (), session.config)[0]
        elif job.status in WAITING and job.spec and not job.problem:
            yield waiting_of(job, session.config)


def _amounts(line: QuotaLine) -> dict[str, Any]:
    def named(amount: Resources) -> dict[str, int | None]:
        figures = (None if each >= UNLIMITED else each for each in amount)
        return dict(zip(("gpus", "millicores", "bytes"), figures, strict=True))

    return {name: named(amount) for name, amount in asdict(line).items()}


def _gpus(line: QuotaLine) -> list[object]:
    return ["none" if amount["gpus"] is None else amount["gpus"] for amount in _amounts(line).values()]
