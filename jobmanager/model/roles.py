"""A job is a list of roles, and a role is a number of like pods."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from jobmanager.model.mounts import Mount
from jobmanager.model.params import Pairs, Params
from jobmanager.model.resources import NOTHING, Resources
from jobmanager.model.sweep import Sweep


class OnLoss(StrEnum):
    RESTART_JOB = "restart-job"
    REPLACE_POD = "replace-pod"
    # Kubernetes keeps the count: the role is a Deployment, and its pods are not pinned.
    DEPLOYMENT = "deployment"


@dataclass(frozen=True, slots=True, kw_only=True)
class Role:
    """Stored in the row for the life of an attempt, so new attributes need defaults."""

    name: str
    count: int = 1
    requests: Resources
    # The part of `requests` that the template gives to other containers.
    sidecars: Resources = NOTHING
    cpu_limit: int = 0
    memory_limit: int = 0
    # Appended to the job's id to name a pod.
    suffix: str = ""
    # What peers call a pod.
    host: str = "master"
    runs_command: bool = True
    # The job is finished once all pods of the deciding roles have exited 0.
    decides: bool = True
    on_loss: OnLoss = OnLoss.RESTART_JOB
    # Set if the count may change while the job runs: the least that it can be shrunk to.
    minimum: int | None = None
    spread: bool = False
    # Set at admission: each pod's node. Empty where Kubernetes chooses.
    nodes: tuple[str, ...] = ()

    def pod_name(self, job_id: str, index: int) -> str:
        return job_id + self.suffix.format(index=index)

    def pod_names(self, job_id: str) -> list[str]:
        count = 0 if self.on_loss is OnLoss.DEPLOYMENT else self.count
        return [self.pod_name(job_id, index) for index in range(count)]

    def host_name(self, index: int) -> str:
        return self.host.format(index=index)

    def node_of(self, index: int) -> str | None:
        return self.nodes[index] or None if index < len(self.nodes) else None


@dataclass(frozen=True, slots=True, kw_only=True)
class Spec:
    """What a valid row asks for."""

    job_type: str
    template: str
    params: Params
    # The parameters of this job type alone.
    options: object
    roles: tuple[Role, ...]
    # Whether the pods are told of each other, and wait for each other before any command starts.
    peers: bool
    # The operator's node labels and the user's; the scheduler adds the SKU.
    node_selector: Pairs
    # The config's mounts for this job type, which need no permission.
    mounts: tuple[Mount, ...] = ()
    # Set if the row is a sweep, whose trials are what runs.
    sweep: Sweep | None = None
    # Each a parameter's name, and a directory that the daemon must see before anything is created.
    required_directories: Pairs = ()
    # Replaces the config's.
    start_timeout: float | None = None


class Peer(NamedTuple):
    """Where one pod of a job can be reached."""

    role: str
    index: int  # type: ignore[assignment]  # hides tuple.index, which nothing uses
    host: str
    ip: str
    ssh_port: int
