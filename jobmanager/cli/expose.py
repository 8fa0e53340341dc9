"""Opens a way into a running job."""

import base64
import json
import shlex
import time
from typing import Any

import click

from jobmanager.cli import cluster
from jobmanager.cli.common import note, printable
from jobmanager.cli.output import json_option, print_json
from jobmanager.cli.session import (
    POLL_SECONDS,
    Session,
    job_argument,
    retry_lost_races,
    row_named,
    with_session,
)
from jobmanager.cli.summary import endpoints_of, public_port, roles_of
from jobmanager.cluster import records
from jobmanager.cluster.api import path_of
from jobmanager.manifests import JUPYTER_TOKEN
from jobmanager.model import names
from jobmanager.model.config import Config
from jobmanager.model.endpoints import read_entries
from jobmanager.model.job import LAUNCHED, WAITING, Job, Status
from jobmanager.model.schema import Invalid, as_integer, shown

Entry = dict[str, Any]

# What people call a server, and what the portal does.
SERVERS = {"ssh": "ssh", "jupyter": "ipython", "tensorboard": "tensorboard"}


def _target(written: str) -> str | int:
    if written.isdecimal():
        return as_integer(written, 1, 65535)
    if written.lower() not in SERVERS:
        raise ValueError(f"{shown(written)} is not {', '.join(SERVERS)} or a port")
    return SERVERS[written.lower()]


@click.command()
@job_argument()
@click.argument("target", type=_target, metavar="ssh|jupyter|tensorboard|PORT")
@click.option(
    "--timeout",
    type=click.IntRange(0),
    default=120,
    show_default=True,
    metavar="SECONDS",
    help="Wait so long.",
)
@json_option
@with_session
def expose(session: Session, job_id: str, target: str | int, timeout: int, as_json: bool) -> None:
    """Publish a job's ssh, Jupyter, TensorBoard or port, and print the command or URL to use."""
    job, entries = _wait(session, job_id, _request(session, job_id, target), timeout)
    identity = row_named(session.reports.identities(), "identityName", job.user) or {}
    if (
        target == "ssh"
        and not identity.get("public_key")
        and not (job.spec and job.spec.params.ssh_public_keys)
    ):
        note("Warning: no key may log in. Run `jobmanager user add --public-key`, then restart the job.")
    ways = [_way_in(session.config, job, entry) for entry in entries]
    if as_json:
        print_json(ways)
        return
    for way in ways:
        click.echo(printable(way["use"] + (f"  # {way['pod']}" if len(ways) > 1 else "")))


def new_entries(job: Job, target: str | int) -> dict[str, Entry]:
    """As the portal writes them: ssh for each pod, anything else for one."""
    pods = [pod for role in roles_of(job) for pod in role.pod_names(job.id)]
    if not job.spec or not pods:
        raise Invalid(job.problem or f"job {job.id} has no pod")
    name = f"port-{target}" if isinstance(target, int) else target
    main_pod = next(pod for pod in (job.id, f"{job.id}-worker0", pods[0]) if pod in pods)
    ids = {f"e-{pod}-ssh": pod for pod in pods} if name == "ssh" else {f"e-{job.id}-{name}": main_pod}
    common = {"jobId": job.id, "username": job.alias, "name": name, "status": "pending"}
    extra = {"hostNetwork": job.spec.params.host_network} | ({"podPort": target} if name != target else {})
    return {entry_id: {"id": entry_id, "podName": pod, **common, **extra} for entry_id, pod in ids.items()}


@retry_lost_races
def _request(session: Session, job_id: str, target: str | int) -> list[str]:
    job = _live_job(session, job_id)
    entries, wanted = read_entries(job.endpoints), new_entries(job, target)
    if missing := {name: entry for name, entry in wanted.items() if name not in entries}:
        read = {"id": job.row_id, "endpoints": job.endpoints}
        session.portal.replace("jobs", read, {"endpoints": json.dumps(entries | missing)})
    return list(wanted)


def _live_job(session: Session, job_id: str) -> Job:
    job = session.reports.job(job_id)
    if job.status not in WAITING | LAUNCHED:
        raise Invalid(f"job {job.id} is {job.status}")
    return job


def _wait(session: Session, job_id: str, entry_ids: list[str], timeout: int) -> tuple[Job, list[Entry]]:
    deadline = time.monotonic() + timeout
    while True:
        job = _live_job(session, job_id)
        stored = endpoints_of(job)
        entries = [stored.get(entry_id, {}) for entry_id in entry_ids]
        if all(entry.get("status") == "running" for entry in entries):
            return job, entries
        message = next((str(entry["message"]) for entry in entries if entry.get("message")), "")
        # The daemon's other messages name obstacles that will not pass by themselves.
        if job.status is Status.RUNNING and message and not message.startswith("waits"):
            raise Invalid(f"the endpoint is pending: {message}")
        if time.monotonic() > deadline:
            reason = message or f"the job is {job.status}"
            raise Invalid(f"the endpoint is still pending ({reason}); it stays requested, so try again later")
        time.sleep(POLL_SECONDS)


def _way_in(config: Config, job: Job, entry: Entry) -> Entry:
    host, port, query = str(entry.get("nodeName")), public_port(entry), ""
    try:
        api = cluster.connect(config)
        host = records.node(api.call("GET", path_of("Node", name=host))).ip or host
        if entry.get("name") == SERVERS["jupyter"] and not job.progress.adopted:
            secret = names.runtime_secret_name(job.id, job.attempt)
            data = api.call("GET", path_of("Secret", cluster.namespace_of(job, config), secret))["data"]
            query = f"?token={base64.b64decode(data[JUPYTER_TOKEN]).decode()}"
    except cluster.NO_CLUSTER as fault:
        note(f"Warning: the node's address, or Jupyter's token, could not be read: {fault}")
    ssh = shlex.join(["ssh", "-p", str(port), f"{job.alias}@{host}"])
    url = f"http://{f'[{host}]' if ':' in host else host}:{port}/{query}"
    use = ssh if entry.get("name") == "ssh" else url
    return {"pod": entry.get("podName"), "host": host, "port": port, "use": use}
