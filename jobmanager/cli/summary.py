"""Facts about a job that several commands print."""

import re
from typing import Any

from jobmanager.model import names
from jobmanager.model.config import Config
from jobmanager.model.endpoints import read_entries
from jobmanager.model.job import ENDED, Detail, Job, Status
from jobmanager.model.roles import OnLoss, Role
from jobmanager.model.schema import Invalid
from jobmanager.store.database import Row
from jobmanager.store.rows import decode_detail, decode_params
from jobmanager.workloads import read_spec

# Reading these imports the Kubernetes client, and a summary has no use for them.
AMOUNTS = re.compile("cpu|mem", re.IGNORECASE)


def why(status: str, error: str | None, detail: Detail) -> str:
    """The message that the portal shows."""
    message = str(detail[0].get("message") or "") if detail else ""
    return (error if error and status in ENDED - {Status.FINISHED} else message).strip()


def headline(message: str) -> str:
    """The line that says most: an ended job's detail opens with when it started."""
    lines = message.split("\n")
    return next((line for line in lines if not line.startswith("started at:")), lines[0])


def in_attempt(job: Job) -> bool:
    """Whether it has an attempt that is not in the history yet."""
    return job.progress.admitted_at is not None and not job.progress.recorded


def roles_of(job: Job) -> tuple[Role, ...]:
    return job.progress.roles or (job.spec.roles if job.spec else ())


def role_of(job: Job, pod: str) -> str | None:
    for role in roles_of(job):
        index = re.search(r"\d{0,9}$", pod)
        if role.on_loss is OnLoss.DEPLOYMENT:
            if pod.startswith(f"{names.deployment_name(job.id)}-"):
                return role.name
        elif index and pod == role.pod_name(job.id, int(index[0] or 0)):
            return role.name
    return None


def gpus_of(roles: tuple[Role, ...]) -> int:
    return sum(role.count * role.requests.gpu for role in roles)


def endpoints_of(job: Job) -> dict[str, dict[str, Any]]:
    return {name: entry for name, entry in read_entries(job.endpoints).items() if isinstance(entry, dict)}


def public_port(entry: dict[str, Any]) -> Any:
    """The port on the node, read as the portal reads it."""
    try:
        port = entry["endpointDescription"]["spec"]["ports"][0]
        return port["port"] if entry.get("hostNetwork") else port.get("nodePort") or port["node_port"]
    except (LookupError, TypeError, AttributeError):
        return None


def summarise(row: Row, config: Config) -> dict[str, Any]:
    status = row["jobStatus"].strip().lower()
    try:
        params = decode_params(row["jobParams"])
        counts = {name: value for name, value in params.items() if not AMOUNTS.search(name)}
        spec = read_spec(counts, row["jobId"], row["userName"], row["vcName"], config)
    except Invalid:
        spec = None
    return {
        "id": row["jobId"],
        "name": row["jobName"],
        "user": row["userName"],
        "vc": row["vcName"],
        "type": spec and spec.job_type,
        "gpus": spec and gpus_of(spec.roles),
        "preemptible": spec and spec.params.preemptible,
        "priority": row["priority"],
        "status": status,
        "submitted": row["jobTime"],
        "updated": row["lastUpdated"],
        "message": why(status, row["errorMsg"], decode_detail(row["jobStatusDetail"])),
    }
