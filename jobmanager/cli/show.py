"""Everything about one job."""

from collections.abc import Iterator
from typing import Any

import click
from rich.console import RenderableType
from rich.table import Table

from jobmanager.cli import cluster, output
from jobmanager.cli.common import note
from jobmanager.cli.session import Session, job_argument, with_session
from jobmanager.cli.summary import endpoints_of, public_port, summarise, why
from jobmanager.cluster.records import Reader
from jobmanager.model.cluster import Pod
from jobmanager.model.config import Config
from jobmanager.model.job import Job
from jobmanager.model.names import label_value
from jobmanager.model.schema import Invalid

Facts = dict[str, Any]

SECTIONS = {
    "pods": ("ROLE", "POD", "NODE", "STATE", "RESTARTS", "DETAIL"),
    "endpoints": ("ENDPOINT", "POD", "STATUS", "NODE", "PORT", "DETAIL"),
    "attempts": ("ATTEMPT", "ADMITTED", "STARTED", "ENDED", "GPUS", "NODES", "CAUSE", "BLAME", "DETAIL"),
}


@click.command()
@job_argument()
@output.json_option
@with_session
def show(session: Session, job_id: str, as_json: bool) -> None:
    """Show a job's status, pods, endpoints and earlier attempts."""
    job = session.reports.job(job_id)
    params = job.spec and job.spec.params
    # Chosen one by one: jobParams can hold passwords.
    facts = summarise(session.reports.summary(job), session.config) | {
        "message": why(job.status, job.error, job.detail),
        "attempt": job.attempt,
        "image": params and params.image,
        "command": params and params.command,
        "job_path": params and params.job_path,
        "time_limit": params and params.time_limit,
    }
    sections = {
        "pods": _pods(job, session.config),
        "endpoints": _endpoints(job),
        "attempts": list(map(_attempt, session.reports.attempts(job))),
    }
    if as_json:
        output.print_json(facts | {"detail": job.detail} | sections)
    else:
        output.show(_facts_table(facts), *_section_tables(sections))


def _facts_table(facts: Facts) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    for name, value in facts.items():
        if value not in (None, ""):
            grid.add_row(
                name.replace("_", " "), output.cell(value.rstrip() if isinstance(value, str) else value)
            )
    return grid


def _section_tables(sections: dict[str, list[Facts] | None]) -> Iterator[RenderableType]:
    for name, entries in sections.items():
        if entries:
            rows = ([_brief(value) for value in entry.values()] for entry in entries)
            yield from ("", output.table(SECTIONS[name], rows))


def _brief(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    return " ".join(value[:3]) + (f" +{len(value) - 3}" if len(value) > 3 else "")


def _pods(job: Job, config: Config) -> list[Facts] | None:
    reader = Reader(label_value(config.cluster_id), config.manager.namespace)
    namespace, labels = cluster.namespace_of(job, config), f"jobId={label_value(job.id)}"
    try:
        pods = list(map(reader.pod, cluster.list_all(cluster.connect(config), "Pod", namespace, labels)))
    except cluster.NO_CLUSTER as fault:
        note(f"Pods are not shown: {fault}")
        return None
    pods.sort(key=lambda pod: (pod.role, len(pod.name), pod.name))
    return [_pod(pod) for pod in pods if pod.job_id == job.id]


def _pod(pod: Pod) -> Facts:
    notice = pod.refusal or pod.waiting or pod.unschedulable
    ended = pod.exit and f"exit code {pod.exit.code} ({pod.exit.reason})"
    state = "Starting" if pod.phase == "Running" and not pod.ready and not pod.exit else pod.phase
    return {
        "role": pod.role,
        "name": pod.name,
        "node": pod.node,
        "state": "Terminating" if pod.delete_by else state,
        "restarts": pod.restarts,
        "message": f"{notice.reason}: {notice.message}" if notice else ended,
    }


def _endpoints(job: Job) -> list[Facts] | None:
    try:
        entries = endpoints_of(job).values()
    except Invalid as fault:
        note(f"Warning: {fault}")
        return None
    return [
        {
            "name": entry.get("name"),
            "pod": entry.get("podName"),
            "status": entry.get("status"),
            "node": entry.get("nodeName"),
            "port": public_port(entry),
            "message": entry.get("message"),
        }
        for entry in entries
    ]


def _attempt(row: Facts) -> Facts:
    return {
        "attempt": row["attempt"],
        "admitted": row["admittedAt"],
        "started": row["startedAt"],
        "ended": row["endedAt"],
        "gpus": row["gpus"],
        "nodes": row["nodes"].split(),
        "cause": row["cause"],
        "blame": row["blame"],
        "message": row["message"],
    }
