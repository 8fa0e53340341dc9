"""What the scheduler answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from jobmanager.scheduling.inputs import Placement


class Admission(NamedTuple):
    job_id: str
    nodes: Placement  # pinned groups only; empty in quota-only mode
    granted: Mapping[str, int]  # replicas by group
    pool: str  # the quota that is charged; comes back as `Holding.pool`
    selector: Mapping[str, str]  # the node labels that stand for the pool; "" means empty or absent


class Preemption(NamedTuple):
    victim: str
    beneficiary: str
    reason: str


class Resize(NamedTuple):
    job_id: str
    group: str
    replicas: int
    reason: str
    beneficiary: str | None = None  # comes back as `Holding.preempted_for`
    vacate: tuple[str, ...] = ()  # when shrinking for a beneficiary, the node of each pod that must go
    nodes: tuple[str, ...] = ()  # when a pinned group grows, the node of each new pod


@dataclass(slots=True)
class Decision:
    admissions: list[Admission] = field(default_factory=list)
    preemptions: list[Preemption] = field(default_factory=list)
    resizes: list[Resize] = field(default_factory=list)
    wake_at: float | None = None  # when time alone could change the answer
