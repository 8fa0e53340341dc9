"""A row of the `jobs` table, as the manager sees it."""

import json
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from jobmanager.model.names import alias_of
from jobmanager.model.params import Pairs
from jobmanager.model.resources import Resources
from jobmanager.model.roles import OnLoss, Role, Spec

# The portal's `jobStatusDetail`; it shows the first element.
Detail = tuple[dict[str, str], ...]


class Status(StrEnum):
    UNAPPROVED = "unapproved"
    QUEUED = "queued"
    SCHEDULING = "scheduling"
    RUNNING = "running"
    PAUSING = "pausing"
    PAUSED = "paused"
    KILLING = "killing"
    KILLED = "killed"
    FINISHED = "finished"
    FAILED = "failed"
    ERROR = "error"


WAITING = frozenset({Status.UNAPPROVED, Status.QUEUED})
LAUNCHED = frozenset({Status.SCHEDULING, Status.RUNNING})
STOPPING = frozenset({Status.PAUSING, Status.KILLING})
ACTIVE = WAITING | LAUNCHED | STOPPING
ENDED = frozenset({Status.KILLED, Status.FINISHED, Status.FAILED, Status.ERROR})


@dataclass(frozen=True, slots=True, kw_only=True)
class Progress:
    """The `managerState` column: all that the manager must remember across a restart.

    Times are seconds on the database's clock. Attributes may be added, with defaults, but never changed.
    """

    # The job's place in the queue, which retries and preemption keep.
    queued_at: float | None = None
    not_before: float | None = None
    # Why the last attempt ended, to show while the job waits again.
    setback: str = ""
    avoid_nodes: tuple[str, ...] = ()
    own_retries: int = 0
    preempted_for: str | None = None
    # In a sweep, how many trials it has; in a trial, its sweep's id.
    trials: int = 0
    trial_of: str | None = None

    # The rest describes the newest attempt.
    namespace: str = ""
    roles: tuple[Role, ...] = ()
    sku: str | None = None
    # The node labels that select the SKU or GPU type.
    pool_selector: Pairs = ()
    peers: bool = False
    # As last validly asked for, so that breaking the parameters escapes neither.
    preemptible: bool = False
    time_limit: int | None = None
    # The replicas that were last picked to make way.
    leaving: tuple[str, ...] = ()
    # Its pods were made by DLWorkspace's own manager.
    adopted: bool = False
    admitted_at: float | None = None
    created_at: float | None = None
    started_at: float | None = None
    # Whether its end is in the history.
    recorded: bool = False
    # The cause that will end it unless it passes, and when that was first seen.
    trouble: str | None = None
    trouble_since: float | None = None
    replaced_pods: int = 0
    replaced_at: float | None = None

    def to_json(self) -> str:
        changed = {name: value for name, value in _values(self).items() if value != getattr(FRESH, name)}
        return json.dumps(changed, separators=(",", ":"), default=_values)

    @staticmethod
    def from_json(stored: str | None) -> "Progress":
        if not stored:
            return FRESH
        values = _known(Progress, dict(json.loads(stored)))
        values["roles"] = tuple(map(_role, values.get("roles", ())))
        return Progress(**values)


FRESH = Progress()


def _values(record: Any) -> dict[str, Any]:
    return {name: getattr(record, name) for name in record.__slots__}


def _role(stored: dict[str, Any]) -> Role:
    typed: dict[str, Any] = {
        "requests": Resources(*stored["requests"]),
        "sidecars": Resources(*stored.get("sidecars", ())),
        "on_loss": OnLoss(stored["on_loss"]),
    }
    return Role(**_known(Role, stored) | typed)


def _known(record: type[Any], stored: dict[str, Any]) -> dict[str, Any]:
    """Skips what a later release has added, so that a roll-back can still read the row."""
    return {name: _frozen(value) for name, value in stored.items() if name in record.__slots__}


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


@dataclass(frozen=True, slots=True, kw_only=True)
class Identity:
    name: str
    uid: int
    gid: int
    public_key: str = ""
    private_key: str = ""

    def __repr__(self) -> str:
        return f"Identity({self.name!r}, uid={self.uid})"


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    row_id: int
    id: str
    name: str = ""
    user: str
    vc: str
    family_token: str = ""
    status: Status
    priority: int = 100
    retries: int = 0
    attempt: int = 0
    # Counts the manager's writes; with the status, it is what a write compares.
    revision: int = 0
    changed_at: float = 0.0
    detail: Detail = ()
    error: str = ""
    endpoints: str | None = None
    progress: Progress = FRESH
    # None if the row cannot be read.
    spec: Spec | None = None
    # Why the job may not start: bad input, or more than the operator allows. It never ends a running job.
    problem: str | None = None
    # A hash of the columns that `spec` and `problem` come from.
    asked: int = 0

    @property
    def alias(self) -> str:
        return alias_of(self.user)

    @property
    def preemptible(self) -> bool:
        return self.spec.params.preemptible if self.spec else self.progress.preemptible

    @property
    def time_limit(self) -> int | None:
        return self.spec.params.time_limit if self.spec else self.progress.time_limit

    @property
    def is_sweep(self) -> bool:
        """A sweep that the old manager launched is not one: it has pods of its own, and is adopted."""
        return self.progress.trials > 0 or (self.status in WAITING and bool(self.spec and self.spec.sweep))

    @property
    def queued_at(self) -> float:
        return self.progress.queued_at or self.changed_at


@dataclass(frozen=True, slots=True, kw_only=True)
class Attempt:
    """How one attempt ended: a row of the `job_attempts` table."""

    number: int
    gpus: int
    nodes: tuple[str, ...]
    admitted_at: float
    started_at: float | None
    ended_at: float
    cause: str
    blame: str
    message: str
    # The node to hold it against, if any.
    faulty_node: str | None = None


class Trial(NamedTuple):
    """What a sweep needs to know of a trial's row."""

    row_id: int
    name: str
    status: Status
    error: str
