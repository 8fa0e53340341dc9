"""Keeps the `endpoints` column true. What it says comes from the job's status and from the latest answers."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from jobmanager.lifecycle.plan import Observed
from jobmanager.model.cluster import Pod
from jobmanager.model.endpoints import Answer, Entries, Wanted, read_entries
from jobmanager.model.job import ENDED, Job, Status
from jobmanager.model.names import digest, dns_label
from jobmanager.model.schema import Invalid, as_integer, shown

# Those that we start ourselves, on a port of our choosing.
SERVERS = ("ipython", "tensorboard", "theia")
PORTS = range(40000, 50000)


class Tended(NamedTuple):
    column: str | None
    wanted: list[Wanted]
    # What is wrong with the column itself, for the job's detail.
    complaints: list[str]
    # What changed, for the operator's log.
    news: list[str]


def settled(column: str | None, status: Status) -> str | None:
    """The column of a job that has no pod to reach."""
    try:
        entries = read_entries(column)
    except Invalid:
        return column
    state = "stopped" if status in ENDED or status is Status.PAUSED else "pending"
    after = {
        name: _without_message(entry) | {"status": state} if isinstance(entry, dict) else entry
        for name, entry in entries.items()
    }
    return column if after == entries else json.dumps(after)


def tend(job: Job, pods: Mapping[str, Pod], seen: Observed) -> Tended:
    try:
        entries = read_entries(job.endpoints)
    except Invalid as error:
        return Tended(job.endpoints, [], [str(error)], [])
    tended = Tended(job.endpoints, [], [], [])
    after = _from_parameters(job) | entries
    services = {
        each.name: each.node_port for each in seen.objects if each.kind == "Service" and not each.delete_by
    }
    for name, entry in after.items():
        if not isinstance(entry, dict):
            tended.complaints.append(f"endpoints: entry {shown(name)} must be an object")
            continue
        try:
            wanted = _wanted(name, entry, pods, services)
        except Invalid as error:
            after[name] = _pending(entry, f"endpoints: {error}")
        else:
            if job.progress.adopted and wanted.was_running and wanted.node_port:
                continue
            tended.wanted.append(wanted)
            after[name] = _answered(job, entry, wanted.pod, seen.answers.get(name), seen.now)
        if after[name] != entry:
            tended.news.append(
                f"endpoint {name} {after[name].get('message') or 'is ' + after[name]['status']}"
            )
    return tended if after == entries else tended._replace(column=json.dumps(after))


def _from_parameters(job: Job) -> Entries:
    """The entries that the older `interactivePort` stands for."""
    if not job.spec or not job.spec.params.ports:
        return {}
    role = next(role for role in job.progress.roles if role.decides)
    shared = {
        "jobId": job.id,
        "podName": role.pod_name(job.id, 0),
        "username": job.alias,
        "status": "pending",
        "hostNetwork": job.spec.params.host_network,
    }
    return {
        f"e-{job.id}-port-{port}": {
            "id": f"e-{job.id}-port-{port}",
            "name": f"port-{port}",
            "podPort": port,
            **shared,
        }
        for port in job.spec.params.ports
    }


def _wanted(name: str, entry: Entries, pods: Mapping[str, Pod], services: Mapping[str, int | None]) -> Wanted:
    pod = pods.get(str(entry.get("podName")))
    if pod is None or pod.exit:
        raise Invalid(f"podName {shown(entry.get('podName'))} is not a running pod of this job")
    kind = str(entry.get("name")).lower()
    if kind == "ssh":
        port = pod.ssh_port
    elif kind in SERVERS and not entry.get("podPort"):
        port = PORTS[int(digest(name), 16) % len(PORTS)]
    else:
        try:
            port = as_integer(entry.get("podPort") or "", 1, 65535)
        except ValueError:
            raise Invalid(f"podPort {shown(entry.get('podPort'))} is not a port from 1 to 65535") from None
    service = dns_label(name)
    running = entry.get("status") == "running"
    return Wanted(name, kind, pod, port, service, services.get(service), _former_node_port(entry), running)


def _former_node_port(entry: Entries) -> int | None:
    try:
        port = entry["endpointDescription"]["spec"]["ports"][0]
        return as_integer(port.get("nodePort") or port["node_port"], 1, 65535)
    except (LookupError, TypeError, AttributeError, ValueError):
        return None


def _answered(job: Job, entry: Entries, pod: Pod, answer: Answer | None, now: float) -> Entries:
    if answer is None or answer.pod_uid != pod.uid:
        return entry if entry.get("status") == "running" else entry | {"status": "pending"}
    if answer.obstacle:
        return _pending(entry, answer.obstacle)
    places = ((role, role.pod_names(job.id)) for role in job.progress.roles)
    role, index = next((role, names.index(pod.name)) for role, names in places if pod.name in names)
    running: dict[str, Any] = _without_message(entry) | {
        "status": "running",
        "podPort": answer.port,
        "nodeName": pod.node,
        "hostNetwork": pod.host_network,
        "role-name": role.name,
        "role-idx": str(index),
        "endpointDescription": {"spec": {"ports": [{"port": answer.port, "nodePort": answer.node_port}]}},
    }
    stamp = datetime.fromtimestamp(int(now), UTC).isoformat()
    return entry if running == entry else running | {"lastUpdated": stamp}


def _pending(entry: Entries, message: str) -> Entries:
    return entry | {"status": "pending", "message": message}


def _without_message(entry: Entries) -> Entries:
    return {name: value for name, value in entry.items() if name != "message"}
