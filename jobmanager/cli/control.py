"""Commands that ask for a change to a job. The daemon carries it out."""

import sys
from collections.abc import Collection

import click

from jobmanager.cli.common import note, printable
from jobmanager.cli.session import Session, job_argument, retry_lost_races, with_session
from jobmanager.model.job import ENDED, LAUNCHED, WAITING, Status
from jobmanager.model.schema import Invalid
from jobmanager.store.rows import decode_params, to_b64_json
from jobmanager.workloads import read_spec, workload_of

jobs_argument = job_argument("job_ids", nargs=-1, required=True)


@click.command()
@jobs_argument
@click.option("--reason", help="Shown to the job's owner.")
@with_session
def kill(session: Session, job_ids: tuple[str, ...], reason: str | None) -> None:
    """End jobs for good. They get SIGTERM and a grace period."""
    _move(session, job_ids, WAITING | LAUNCHED | {Status.PAUSING, Status.PAUSED}, Status.KILLING, reason)


@click.command()
@jobs_argument
@with_session
def pause(session: Session, job_ids: tuple[str, ...]) -> None:
    """Stop jobs and free their GPUs, until they are resumed."""
    _move(session, job_ids, WAITING | LAUNCHED, Status.PAUSING)


@click.command()
@jobs_argument
@with_session
def resume(session: Session, job_ids: tuple[str, ...]) -> None:
    """Queue paused jobs again. A command starts anew, and finds /job as it left it."""
    _move(session, job_ids, {Status.PAUSED}, Status.UNAPPROVED)


@click.command()
@jobs_argument
@with_session
def approve(session: Session, job_ids: tuple[str, ...]) -> None:
    """Queue jobs that exceed their user's quota."""
    _move(session, job_ids, {Status.UNAPPROVED}, Status.QUEUED)


def _move(
    session: Session,
    job_ids: Collection[str],
    sources: Collection[Status],
    to: Status,
    reason: str | None = None,
) -> None:
    refused = False
    for job_id in job_ids:
        try:
            job = session.reports.job(job_id)
            if not retry_lost_races(session.portal.move)(job.row_id, sources, to, reason):
                status = session.reports.job(job_id).status
                if status is not to:
                    needed = ", ".join(each for each in Status if each in sources)
                    raise Invalid(f"job {job.id} is {status}; this works on a job that is: {needed}")
            click.echo(printable(f"{job.id} is {to}"))
        except Invalid as fault:
            note(f"Error: {fault}")
            refused = True
    sys.exit(int(refused))


@click.command()
@job_argument()
@click.argument("replicas", type=click.IntRange(0))
@with_session
@retry_lost_races
def scale(session: Session, job_id: str, replicas: int) -> None:
    """Change how many replicas a job asks for, without restarting the others."""
    job = session.reports.job(job_id)
    if job.status in ENDED | {Status.KILLING}:
        raise Invalid(f"job {job.id} is {job.status}")
    row = session.reports.summary(job)
    params = decode_params(row["jobParams"])
    workload = workload_of(params)
    if not (name := workload.scale_key):
        raise Invalid(f"job {job.id} is a {workload.name}, which cannot be scaled")
    params = {key: value for key, value in params.items() if key.lower() != name.lower()} | {name: replicas}
    read_spec(params, job.id, job.user, job.vc, session.config)
    session.portal.replace("jobs", row, {"jobParams": to_b64_json(params)})
    click.echo(f"{job.id} asks for {replicas} replicas")
