"""Commands that take a job file."""

import re
import sys
from collections.abc import Mapping
from pathlib import Path

import click

from jobmanager.cli.common import Command, config_option, note, read_config
from jobmanager.cli.jobfile import Submission, complete, read_job_file, strange_keys
from jobmanager.cli.logs import LogPrinter
from jobmanager.cli.output import json_option, print_json
from jobmanager.cli.session import Session, row_named, with_session
from jobmanager.manifests import Renderer
from jobmanager.model.config import Config, MySQL
from jobmanager.model.job import Identity, Job, Status
from jobmanager.model.schema import Invalid, shown
from jobmanager.workloads import forbidden

NO_CONFIG = Config(cluster_id="example", mysql=MySQL(hostname="", username=""), storage_path="/dlwsdata")
EXAMPLE_UID = 20001


def _assignment(written: str) -> tuple[str, str]:
    name, equals, value = written.partition("=")
    if not equals or not name:
        raise ValueError(f"{shown(written)} is not KEY=VALUE")
    return name, value


def job_file_options(command: Command) -> Command:
    for option in (
        click.option(
            "--set", "settings", type=_assignment, multiple=True, metavar="KEY=VALUE", help="Set a parameter."
        ),
        click.option("--vc", metavar="NAME", help="Short for --set vcName=NAME."),
        click.option("--user", metavar="NAME", help="Short for --set userName=NAME."),
        click.argument("file", type=click.Path(path_type=Path)),
    ):
        command = option(command)
    return command


@click.command()
@job_file_options
@click.option("--wait", is_flag=True, help="Follow the job's log, and exit with its result.")
@json_option
@with_session
def submit(
    session: Session,
    file: Path,
    user: str | None,
    vc: str | None,
    settings: tuple[tuple[str, str], ...],
    wait: bool,
    as_json: bool,
) -> None:
    """Submit the job in a YAML or JSON file, and print its id."""
    job_id = insert(session, _read(file, user, vc, settings, {}))
    if not as_json:
        click.echo(job_id, err=wait)
    job = _wait(session, job_id, as_json) if wait else session.reports.job(job_id)
    if as_json:
        print_json({"id": job.id, "status": job.status, "error": job.error})
    sys.exit(exit_code(job) if wait else 0)


def insert(session: Session, submission: Submission) -> str:
    """Refuses a job that the daemon would end at once, or hold for ever."""
    header, config = submission.header, session.config
    if not header.user or not header.vc:
        raise Invalid("a job needs a userName and a vcName: put them in the file, or give --user and --vc")
    if not (identity := row_named(session.reports.identities(), "identityName", header.user)):
        raise Invalid(f"userName: there is no user {shown(header.user)}; `jobmanager user add` adds one")
    if not (vc := row_named(session.reports.vcs(), "vcName", header.vc)):
        raise Invalid(f"vcName: there is no VC {shown(header.vc)}; `jobmanager vc set` creates one")
    submission = submission.for_user(identity["identityName"], identity["uid"]).in_vc(vc, config)
    if refusal := forbidden(submission.spec(config), identity["identityName"], vc["vcName"], config):
        raise Invalid(refusal)
    session.portal.insert("jobs", submission.columns())
    return header.id


def exit_code(job: Job) -> int:
    found = re.match(r"pod \S+ exited with code (\d+)", job.error) if job.status is Status.FAILED else None
    return int(found[1]) if found and 0 < int(found[1]) < 256 else int(job.status is not Status.FINISHED)


def _wait(session: Session, job_id: str, log_to_stderr: bool) -> Job:
    try:
        return LogPrinter(session, job_id, to_stderr=log_to_stderr).follow()
    except KeyboardInterrupt:
        note(f"\nThe job goes on; `jobmanager kill {job_id}` ends it.")
        sys.exit(130)


@click.command()
@job_file_options
@config_option(required=False)
def render(
    config_file: Path | None,
    file: Path,
    user: str | None,
    vc: str | None,
    settings: tuple[tuple[str, str], ...],
) -> None:
    """Print a job file's manifests, apart from its Secrets. Needs no server, and no config."""
    config = read_config(config_file) if config_file else NO_CONFIG
    submission = _read(file, user, vc, settings, {"userName": "user", "vcName": "vc"})
    job = submission.for_user(submission.header.user, EXAMPLE_UID).job(config)
    if job.spec and (refusal := forbidden(job.spec, job.user, job.vc, config)):
        note(f"Warning: {refusal}")
    identity = Identity(name=job.user, uid=EXAMPLE_UID, gid=EXAMPLE_UID)
    click.echo(Renderer(config).render(job, identity).description, nl=False)


def _read(
    file: Path,
    user: str | None,
    vc: str | None,
    settings: tuple[tuple[str, str], ...],
    defaults: Mapping[str, str],
) -> Submission:
    overrides = {name: value for name, value in (("userName", user), ("vcName", vc)) if value} | dict(
        settings
    )
    submission = complete(read_job_file(file, overrides), {"jobName": file.stem, **defaults})
    for warning in strange_keys(submission):
        note(f"Warning: {warning}")
    return submission
