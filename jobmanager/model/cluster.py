"""Slim records of Kubernetes objects: only what a decision reads. Times are on the control plane's clock."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from jobmanager.model.resources import NOTHING, Resources

Amounts = tuple[tuple[str, int], ...]

# How long past its grace period a pod may linger before it counts as stuck.
STUCK_AFTER = 300.0


class Taint(NamedTuple):
    key: str
    value: str
    effect: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Node:
    name: str
    labels: Mapping[str, str]
    taints: tuple[Taint, ...] = ()
    cordoned: bool = False
    ready: bool = True
    # When the control plane last heard of it, if it has fallen silent.
    silent_since: float | None = None
    capacity: Resources = NOTHING
    allocatable: Resources = NOTHING
    pod_slots: int = 110
    # Allocatable extended resources other than GPUs.
    extra: Amounts = ()
    ip: str = ""
    repair_message: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Owned:
    """A Pod, Service, Secret, ConfigMap or Deployment, and the attempt that it belongs to."""

    kind: str
    namespace: str
    name: str
    uid: str
    # None for other people's pods.
    job_id: str | None = None
    # None for what DLWorkspace's own manager made.
    attempt: int | None = None
    # Set once deletion has been asked for: when the grace period ends.
    delete_by: float | None = None
    # A Deployment's.
    replicas: int | None = None
    # A Service's.
    node_port: int | None = None

    @property
    def stuck_from(self) -> float:
        return math.inf if self.delete_by is None else self.delete_by + STUCK_AFTER


class Exit(NamedTuple):
    container: str
    code: int
    reason: str = ""
    # After a failure, the last lines of output.
    message: str = ""
    at: float | None = None


class Notice(NamedTuple):
    reason: str
    message: str = ""
    at: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Pod(Owned):
    kind: str = "Pod"
    node: str | None = None
    requests: Resources = NOTHING
    extra: Amounts = ()
    host_ports: tuple[int, ...] = ()
    phase: str = "Pending"

    # The rest is filled in for jobs' pods only.
    role: str = ""
    # Made by a Deployment.
    replica: bool = False
    # Carries our finalizer.
    held: bool = False
    ip: str | None = None
    host_network: bool = False
    ssh_port: int = 22
    # The version of the peer list that the pod has been told to load.
    peers: str | None = None
    # The job's own container, among any sidecars, and its state.
    container: str = ""
    image: str = ""
    started: bool = False
    ready: bool = False
    restarts: int = 0
    exit: Exit | None = None
    # How it ended before its latest restart.
    last_exit: Exit | None = None
    # An init container's failure.
    init_exit: Exit | None = None
    # Why a container is not starting.
    waiting: Notice | None = None
    unschedulable: Notice | None = None
    # The DisruptionTarget condition.
    disruption: Notice | None = None
    # `status.reason`, which the kubelet sets when it refuses or evicts a pod.
    refusal: Notice | None = None

    @property
    def stopped(self) -> bool:
        """No process of it runs, or ever will."""
        return self.phase in ("Succeeded", "Failed") or (self.node is None and self.delete_by is not None)
