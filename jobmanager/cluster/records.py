"""Cuts Kubernetes objects down to records. Any value may be absent or null."""

import re
import sys
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from jobmanager.cluster.api import Json
from jobmanager.model import names
from jobmanager.model.cluster import Amounts, Exit, Node, Notice, Owned, Pod, Taint
from jobmanager.model.resources import GPU, Resources, millicores, whole

ORDINARY_WAITS = ("ContainerCreating", "PodInitializing")
# How DLWorkspace's own manager names a job's objects, on either side of the jobId.
INHERITED_NAMES = {
    "Pod": ("", "(-.+)?"),
    "Deployment": ("", "-deployment"),
    "Service": ("e-", "-.+"),
    "Secret": ("", "-.+-secreds"),
    "ConfigMap": ("c-", "(-.+)?"),
}


class PodWarning(NamedTuple):
    """A Warning event: the only place where the kubelet says why a volume will not mount."""

    namespace: str
    pod: str
    pod_uid: str
    notice: Notice


@dataclass(frozen=True)
class Reader:
    cluster_label: str
    # Where DLWorkspace's own manager made its objects.
    namespace: str

    def owner(self, kind: str, metadata: Json) -> tuple[str | None, int | None]:
        labels = _at(metadata, "labels")
        if names.CLUSTER_LABEL in labels:
            attempt = labels.get(names.ATTEMPT_LABEL, "")
            ours = labels[names.CLUSTER_LABEL] == self.cluster_label and attempt.isdecimal()
            return (labels.get(names.JOB_LABEL), int(attempt)) if ours else (None, None)
        # `kubectl run` sets a `run` label too, so that alone proves nothing.
        job_id = labels.get("jobId") or labels.get("run")
        marked = kind != "Pod" or labels.get("type") == "job" or {"jobId", "run"} <= labels.keys()
        if not (job_id and marked and metadata["namespace"] == self.namespace):
            return None, None
        prefix, suffix = INHERITED_NAMES[kind]
        before, found, after = metadata["name"].partition(prefix + job_id)
        return (job_id if found and not before and re.fullmatch(suffix, after) else None), None

    def owned(self, kind: str, item: Json) -> Owned:
        spec = _at(item, "spec")
        port: Json = next(iter(spec.get("ports") or ()), {})
        return Owned(
            **self._identity(kind, item), replicas=spec.get("replicas"), node_port=port.get("nodePort")
        )

    def pod(self, item: Json) -> Pod:
        spec, status = _at(item, "spec"), _at(item, "status")
        identity, requests = self._identity("Pod", item), _requests(spec)
        ports = [port for container in _list(spec, "containers") for port in _list(container, "ports")]
        return Pod(
            **identity,
            node=sys.intern(spec["nodeName"]) if spec.get("nodeName") else None,
            requests=_resources(requests),
            extra=_extra(requests),
            host_ports=tuple(port["hostPort"] for port in ports if port.get("hostPort")),
            phase=sys.intern(status.get("phase") or "Pending"),
            **(_job_pod(item, ports) if identity["job_id"] else {}),
        )

    def _identity(self, kind: str, item: Json) -> Json:
        metadata = item["metadata"]
        job_id, attempt = self.owner(kind, metadata)
        return {
            "kind": kind,
            "namespace": sys.intern(metadata["namespace"]),
            "name": metadata["name"],
            "uid": metadata["uid"],
            "job_id": job_id,
            "attempt": attempt,
            "delete_by": _time(metadata.get("deletionTimestamp")),
        }


def node(item: Json) -> Node:
    spec, status = _at(item, "spec"), _at(item, "status")
    ready = _conditions(status).get("Ready", {})
    allocatable = _amounts(_at(status, "allocatable"))
    addresses = {address.get("type"): address.get("address") for address in _list(status, "addresses")}
    return Node(
        name=item["metadata"]["name"],
        labels=_at(item, "metadata", "labels"),
        taints=tuple(
            Taint(*(taint.get(part) or "" for part in Taint._fields)) for taint in _list(spec, "taints")
        ),
        cordoned=bool(spec.get("unschedulable")),
        ready=ready.get("status") == "True",
        # Only this time is the control plane's; a kubelet's clock may be anywhere.
        silent_since=_time(ready.get("lastTransitionTime")) if ready.get("status") == "Unknown" else None,
        capacity=_resources(_amounts(_at(status, "capacity"))),
        allocatable=_resources(allocatable),
        pod_slots=allocatable.get("pods", 110),
        extra=_extra(allocatable),
        ip=addresses.get("InternalIP") or "",
        repair_message=_at(item, "metadata", "annotations").get("REPAIR_MESSAGE"),
    )


def warning(item: Json) -> PodWarning:
    pod = _at(item, "involvedObject")
    notice = Notice(item.get("reason") or "", (item.get("message") or "")[:1000])
    return PodWarning(pod.get("namespace") or "", pod.get("name") or "", pod.get("uid") or "", notice)


def _job_pod(item: Json, ports: list[Json]) -> Json:
    metadata, spec, status = item["metadata"], _at(item, "spec"), _at(item, "status")
    labels, annotations, conditions = (
        _at(metadata, "labels"),
        _at(metadata, "annotations"),
        _conditions(status),
    )
    containers = {container["name"]: container for container in _list(spec, "containers")}
    # A webhook may have put a sidecar first.
    candidates = (annotations.get(names.CONTAINER_ANNOTATION), metadata["name"], *containers)
    name = next(name for name in candidates if name in containers)
    own: Json = next((each for each in _list(status, "containerStatuses") if each.get("name") == name), {})
    sidecars = {
        each["name"] for each in _list(spec, "initContainers") if each.get("restartPolicy") == "Always"
    }
    inits = _list(status, "initContainerStatuses")
    init_exits = (_exit(each, "state") for each in inits if each.get("name") not in sidecars)
    waits = (_notice(_at(each, "state", "waiting")) for each in (*inits, own))
    scheduled, disrupted = conditions.get("PodScheduled", {}), conditions.get("DisruptionTarget", {})
    return {
        "role": labels.get("jobRole") or labels.get("distRole") or "master",
        "replica": any(owner.get("kind") == "ReplicaSet" for owner in _list(metadata, "ownerReferences")),
        "held": names.FINALIZER in _list(metadata, "finalizers"),
        "ip": status.get("podIP"),
        "host_network": bool(spec.get("hostNetwork")),
        "ssh_port": next((port["containerPort"] for port in ports if port.get("name") == "ssh"), 22),
        "peers": annotations.get(names.PEERS_ANNOTATION),
        "container": name,
        "image": containers[name].get("image") or "",
        "started": "running" in _at(own, "state") or "terminated" in _at(own, "state"),
        "ready": conditions.get("Ready", {}).get("status") == "True",
        "restarts": own.get("restartCount") or 0,
        "exit": _exit(own, "state"),
        "last_exit": _exit(own, "lastState"),
        "init_exit": next((ended for ended in init_exits if ended and ended.code), None),
        "waiting": next((wait for wait in waits if wait and wait.reason not in ORDINARY_WAITS), None),
        "unschedulable": _notice(scheduled) if scheduled.get("status") == "False" else None,
        "disruption": _notice(disrupted) if disrupted.get("status") == "True" else None,
        "refusal": _notice(status),
    }


def _exit(container: Json, state: str) -> Exit | None:
    if not (ended := _at(container, state, "terminated")):
        return None
    reason, message = ended.get("reason") or "", ended.get("message") or ""
    return Exit(
        container["name"], ended.get("exitCode") or 0, reason, message, _time(ended.get("finishedAt"))
    )


def _notice(source: Json) -> Notice | None:
    if not source.get("reason"):
        return None
    return Notice(
        source["reason"], (source.get("message") or "")[:1000], _time(source.get("lastTransitionTime"))
    )


def _requests(spec: Json) -> Counter[str]:
    """What kube-scheduler charges a pod."""
    sidecars: Counter[str] = Counter()
    starting: Counter[str] = Counter()
    for container in _list(spec, "initContainers"):
        asked = _amounts(_at(container, "resources", "requests"))
        starting |= sidecars + asked
        if container.get("restartPolicy") == "Always":
            sidecars += asked
    running = sum(
        (_amounts(_at(each, "resources", "requests")) for each in _list(spec, "containers")), sidecars
    )
    needed = Counter({**(starting | running), **_amounts(_at(spec, "resources", "requests"))})
    return needed + _amounts(_at(spec, "overhead"))


def _amounts(quantities: Mapping[str, Any]) -> Counter[str]:
    amounts: Counter[str] = Counter()
    for name, written in quantities.items():
        try:
            amounts[name] = (millicores if name == "cpu" else whole)(str(written))
        except ValueError:
            # Too large for any node; the object's other resources still count.
            continue
    return amounts


def _resources(amounts: Counter[str]) -> Resources:
    return Resources(amounts[GPU], amounts["cpu"], amounts["memory"])


def _extra(amounts: Counter[str]) -> Amounts:
    return tuple(sorted((name, count) for name, count in amounts.items() if "/" in name and name != GPU))


def _conditions(status: Json) -> dict[Any, Json]:
    return {condition.get("type"): condition for condition in _list(status, "conditions")}


def _at(item: Json, *path: str) -> Json:
    for step in path:
        item = item.get(step) or {}
    return item


def _list(item: Json, name: str) -> list[Any]:
    return [each for each in item.get(name) or () if each is not None]


def _time(written: str | None) -> float | None:
    return datetime.fromisoformat(written).timestamp() if written else None
