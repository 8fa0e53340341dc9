"""What the scheduler is told. Times are epoch seconds.

Records are meant to be built when their row or node changes and reused from one call to the next.
"""

import math
import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple

from jobmanager.model.cluster import Taint
from jobmanager.model.config import Toleration
from jobmanager.model.resources import Resources, total
from jobmanager.model.vc import Vc
from jobmanager.scheduling.patience import patience

# For each group of a job, by name, the node of each pod.
Placement = Mapping[str, tuple[str, ...]]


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

    def facts(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(Request)}


@dataclass(frozen=True, slots=True, kw_only=True)
class Waiting(Request):
    avoid: frozenset[str] = frozenset()  # nodes to use only if no other fits
    # Derived here, once, because every decision reads them for every job.
    due: float = field(init=False, compare=False)
    turn: tuple[int, float, str] = field(init=False, compare=False, repr=False)  # among its user's jobs
    kind: str = field(init=False, compare=False, repr=False)  # equal if they ask the same of the same quota

    def __post_init__(self) -> None:
        object.__setattr__(self, "due", self.queued_at + patience(self.demand.total.gpu, self.time_limit))
        object.__setattr__(self, "turn", (-self.priority, self.due, self.job_id))
        object.__setattr__(self, "kind", sys.intern(f"{id(self.demand)} {self.preemptible} {self.vc}"))

    def admitted(self, now: float, nodes: Placement, pool: str) -> "Holding":
        return Holding(**self.facts(), started_at=now, nodes=nodes, pool=pool)


@dataclass(frozen=True, slots=True, kw_only=True)
class Holding(Request):
    """An admitted job, until the last of its pods is gone or stuck."""

    # When its time limit began to run; until then, when it was admitted. Alone, no reason to decide again.
    started_at: float = field(compare=False)
    # The pods that `Node.free` counts, bound or promised. In a group that shrinks, those that go come last.
    nodes: Placement
    pool: str | None = None  # from its Admission; None (a job of the old manager) is resolved afresh
    granted: Mapping[str, int] = field(default_factory=dict)  # replicas by group; absent: as demanded
    # By group, granted pods that have no node yet: a Deployment's replicas, and replacements.
    unplaced: Mapping[str, int] = field(default_factory=dict)
    stopping: bool = False  # its pods are going: the room is not free yet, and counts against quota
    ends_by: float = field(init=False)
    charge: Resources = field(init=False, compare=False)  # what counts against quota

    def __post_init__(self) -> None:
        limit, charge = math.inf if self.time_limit is None else self.time_limit, self.demand.total
        if self.demand.elastic:
            charge = total(group.each.times(self.charged_replicas(group)) for group in self.demand.groups)
        object.__setattr__(self, "ends_by", self.started_at + limit)
        object.__setattr__(self, "charge", charge)

    def replicas(self, group: Group) -> int:
        return self.granted.get(group.name, group.replicas)

    def charged_replicas(self, group: Group) -> int:
        """The grant, and pods beyond it that have not stopped yet."""
        return max(self.replicas(group), len(self.nodes.get(group.name, ())))


@dataclass(frozen=True, slots=True)
class Snapshot:
    nodes: Collection[Node]
    vcs: Collection[Vc]
    waiting: Collection[Waiting]
    holding: Collection[Holding]
    usage: Mapping[str, float] = field(default_factory=dict)  # by user, from `Usage.at`
