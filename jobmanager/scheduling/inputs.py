"""What the scheduler is told. Times are epoch seconds.

Records are meant to be built when their row or node changes and reused from one call to the next.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from jobmanager.model.resources import Resources, total
from jobmanager.model.vc import Vc

# For each group of a job, by name, the node of each pod.
Placement = Mapping[str, tuple[str, ...]]


class Taint(NamedTuple):
    key: str
    value: str = ""
    effect: str = "NoSchedule"


class Toleration(NamedTuple):
    key: str = ""  # empty: any key
    value: str | None = None  # None: any value (the operator Exists)
    effect: str = ""  # empty: any effect


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    allocatable: Resources
    free: Resources  # allocatable minus every bound or promised pod, anyone's, even one that is stopping
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    schedulable: bool = True  # Ready, not cordoned and not set aside
    free_pods: int = 110
    free_extra: Mapping[str, int] = field(default_factory=dict)  # extended resources that the node offers


class Group(NamedTuple):
    """Equal pods of one job."""

    name: str
    replicas: int
    each: Resources
    extra: tuple[tuple[str, int], ...] = ()  # extended resources of each pod
    pinned: bool = True  # False for a Deployment's replicas: they must fit, but Kubernetes places them
    minimum: int | None = None  # set for a group that can be resized while it runs
    spread: bool = False  # prefer a different node for each pod


@dataclass(frozen=True)
class Demand:
    """The shape of a job. Let equal jobs share one instance: the scheduler then judges them once."""

    groups: tuple[Group, ...]
    sku: str | None = None  # None: chosen from the VC's quota. "": nodes whose label is empty or absent
    gpu_type: str | None = None
    selector: tuple[tuple[str, str], ...] = ()  # node labels, `worker=active` included; "" matches absent
    tolerations: tuple[Toleration, ...] = ()

    @cached_property
    def total(self) -> Resources:
        return total(group.each.times(group.replicas) for group in self.groups)

    @cached_property
    def elastic(self) -> bool:
        return any(group.minimum is not None for group in self.groups)


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    """What waiting and admitted jobs have in common."""

    job_id: str
    user: str
    vc: str
    demand: Demand
    queued_at: float  # kept across preemptions and retries
    priority: int = 100
    preemptible: bool = False
    time_limit: float | None = None
    # The job that this one last gave room to. Keep it, also once requeued, until this job is admitted or
    # resized again: it is how the freed room stays with that job across a restart.
    preempted_for: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Waiting(Request):
    avoid: frozenset[str] = frozenset()  # nodes to use only if no other fits


@dataclass(frozen=True, slots=True, kw_only=True)
class Holding(Request):
    """An admitted job, until the last of its pods is gone."""

    started_at: float  # when its time limit began to run; until then, when it was admitted
    nodes: Placement  # the pods that `Node.free` counts, bound or promised
    pool: str | None = None  # from its Admission; None (a job of the old manager) is resolved afresh
    granted: Mapping[str, int] = field(default_factory=dict)  # replicas by group; absent: as demanded
    stopping: bool = False  # its pods are going: the room is not free yet, and counts against quota


@dataclass(frozen=True, slots=True)
class Snapshot:
    nodes: Collection[Node]
    vcs: Collection[Vc]
    waiting: Collection[Waiting]
    holding: Collection[Holding]
    usage: Mapping[str, float] = field(default_factory=dict)  # by user, from `Usage.at`
