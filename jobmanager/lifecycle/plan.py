"""What a decision about one job reads, and what it answers."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from jobmanager.model.cluster import Node, Notice, Owned, Pod
from jobmanager.model.endpoints import Answer, Wanted
from jobmanager.model.job import Attempt, Job, Status, Trial
from jobmanager.model.roles import Peer


@dataclass(frozen=True, slots=True, kw_only=True)
class Observed:
    # On the database's clock, which stamps all that we store.
    now: float
    # On the control plane's clock, which stamps deletions and silent nodes.
    cluster_now: float
    # When the last outage ended. Nothing is blamed for time that passed before that.
    steady_since: float = 0.0
    # The job's own, of any attempt.
    objects: Collection[Owned] = ()
    vanished: Mapping[str, Pod] = field(default_factory=dict)
    nodes: Mapping[str, Node] = field(default_factory=dict)
    # By pod uid.
    warnings: Mapping[str, Notice] = field(default_factory=dict)
    answers: Mapping[str, Answer] = field(default_factory=dict)
    # A sweep's, by job id.
    trials: Mapping[str, Trial] = field(default_factory=dict)
    # A warning for the job's owner, such as that its GPUs are idle.
    advice: str = ""
    # The ports taken on a node; given None, on any node.
    host_ports: Callable[[str | None], Collection[int]] = lambda node: ()

    def reachable(self, pod: Pod) -> bool:
        node = self.nodes.get(pod.node or "")
        return node is not None and node.ready


class Write(NamedTuple):
    """Change the row, if it is still as it was read."""

    after: Job
    # Set if an operator would want to read of it.
    why: str = ""
    ended: Attempt | None = None


class Launch(NamedTuple):
    """Create the attempt's objects; or, given `only`, just the pods or Deployments of those names."""

    ssh_ports: Mapping[str, int]
    only: frozenset[str] | None = None


class ConfirmGone(NamedTuple):
    """Ask the API server itself, since the cache may be behind. Ends the plan if the pod is there."""

    namespace: str
    name: str


class KeepLogs(NamedTuple):
    pods: Sequence[Pod]
    # They are about to be deleted, so what they print while stopping must be caught as it comes.
    doomed: bool = False
    # Those on dead nodes, whose last lines cannot be had.
    unreachable: Sequence[Pod] = ()

    @staticmethod
    def of(pods: Sequence[Pod], seen: Observed, doomed: bool = False) -> "KeepLogs":
        printed = [pod for pod in pods if pod.started or pod.init_exit]
        unreachable = [pod for pod in printed if not seen.reachable(pod)]
        return KeepLogs([pod for pod in printed if seen.reachable(pod)], doomed, unreachable)


class Delete(NamedTuple):
    objects: Sequence[Owned]
    force: bool = False


class Release(NamedTuple):
    """Remove our finalizer."""

    pods: Sequence[Pod]


class PublishPeers(NamedTuple):
    peers: Sequence[Peer]


class Annotate(NamedTuple):
    pods: Sequence[Pod]
    name: str
    value: str


class Scale(NamedTuple):
    deployment: Owned
    replicas: int


class AddTrials(NamedTuple):
    # By index.
    values: Mapping[int, str]


class MoveTrials(NamedTuple):
    trials: Sequence[Trial]
    to: Status


class GatherLogs(NamedTuple):
    """Put the trials' logs together in their sweep's row."""

    trials: Sequence[Trial]


PodAction = Launch | ConfirmGone | KeepLogs | Delete | Release | PublishPeers | Annotate | Scale
Action = Write | PodAction | AddTrials | MoveTrials | GatherLogs


@dataclass(slots=True)
class Plan:
    # Carried out in order, until one fails.
    actions: list[Action] = field(default_factory=list)
    # When to decide again though nothing has changed.
    wake_at: float | None = None
    # What to look after in the background, for as long as plans say so.
    printing: Sequence[Pod] = ()
    endpoints: Sequence[Wanted] = ()

    def wake_by(self, moment: float | None) -> None:
        if moment is not None and (self.wake_at is None or moment < self.wake_at):
            self.wake_at = moment


def pods_among(objects: Collection[Owned]) -> list[Pod]:
    return [each for each in objects if isinstance(each, Pod)]
