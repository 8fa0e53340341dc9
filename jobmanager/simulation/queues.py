"""The policies that a trace is played against: the scheduler, and two baselines."""

import math
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from jobmanager.model.policy import Policy
from jobmanager.model.resources import Resources
from jobmanager.model.vc import UNLIMITED, Vc
from jobmanager.scheduling.inputs import Demand, Group, Holding, Node, Snapshot, Waiting
from jobmanager.scheduling.scheduler import schedule
from jobmanager.scheduling.usage import Usage
from jobmanager.simulation.replay import Cluster, Queue
from jobmanager.simulation.trace import Run, TraceJob

_VC = Vc("trace", {"": Resources(UNLIMITED, UNLIMITED, UNLIMITED)})


class Baseline(Queue):
    """Oldest first, on the nodes that fit best. A blocked job is skipped, or else holds up the rest."""

    def __init__(self, cluster: Cluster, *, skips: bool) -> None:
        super().__init__(cluster)
        self._skips, self._tickets = skips, count()
        self._by_size: dict[int, deque[tuple[int, TraceJob]]] = {}

    def submit(self, job: TraceJob) -> None:
        self._by_size.setdefault(job.num_gpu, deque()).append((next(self._tickets), job))

    def start(self, now: float) -> Iterator[Run]:
        lines = list(self._by_size.values())
        while lines := [line for line in lines if line]:
            line = min(lines, key=lambda line: line[0])
            pods, gpus = self.cluster.pods_of(line[0][1])
            fitting = sorted((free, node) for node, free in enumerate(self.free) if free >= gpus)
            if len(fitting) >= pods:
                yield Run(line.popleft()[1], now, tuple(node for _, node in fitting[:pods]), gpus)
            elif self._skips:
                lines.remove(line)
            else:
                return


class Scheduler(Queue):
    """Calls `schedule` as the daemon does. It is told time limits, if any, but never durations."""

    def __init__(self, cluster: Cluster, policy: Policy, limit_factor: float | None) -> None:
        super().__init__(cluster)
        self._policy = replace(policy, quota_only=False, scheduler_name=None)
        self._limit_factor = limit_factor
        self._usage = Usage(policy, 0.0)
        self._held: Counter[str] = Counter()
        self._waiting: dict[str, Waiting] = {}
        self._holding: dict[str, Holding] = {}
        self._jobs: dict[str, TraceJob] = {}
        self._demands: dict[tuple[int, int], Demand] = {}
        self._nodes: dict[tuple[int, int], Node] = {}
        self._sizes: Counter[int] = Counter()  # of the waiting jobs' pods

    def submit(self, job: TraceJob) -> None:
        pods, gpus = self.cluster.pods_of(job)
        self._jobs[job.job_id] = job
        self._sizes[gpus] += 1
        self._waiting[job.job_id] = Waiting(
            job_id=job.job_id,
            user=job.user,
            vc=_VC.name,
            demand=self._demands.setdefault((pods, gpus), Demand((Group("worker", pods, Resources(gpus)),))),
            queued_at=job.submission_time,
            time_limit=None if self._limit_factor is None else job.duration * self._limit_factor,
        )

    def start(self, now: float) -> Iterator[Run]:
        self.wake_at = math.inf
        # Nothing here can be preempted and no decision leaves state behind, so this skips no start.
        if min(+self._sizes, default=math.inf) > max(self.free):
            return
        nodes = [self._nodes.get(state) or self._new_node(*state) for state in enumerate(self.free)]
        snapshot = Snapshot(nodes, [_VC], self._waiting.values(), self._holding.values(), self._usage.at(now))
        decision = schedule(snapshot, self._policy, now)
        self.wake_at = math.inf if decision.wake_at is None else decision.wake_at
        for admission in decision.admissions:
            job = self._waiting.pop(admission.job_id)
            self._holding[job.job_id] = job.admitted(now, admission.nodes, admission.pool)
            gpus = job.demand.groups[0].each.gpu
            self._sizes[gpus] -= 1
            self._count(now, job.user, job.demand.total.gpu)
            yield Run(self._jobs.pop(job.job_id), now, tuple(map(int, admission.nodes["worker"])), gpus)

    def finish(self, run: Run) -> None:
        job = self._holding.pop(run.job.job_id)
        self._count(run.end, job.user, -job.demand.total.gpu)

    def _count(self, now: float, user: str, gpus: int) -> None:
        self._held[user] += gpus
        self._usage.hold(now, self._held.items())

    def _new_node(self, index: int, free: int) -> Node:
        size = Resources(self.cluster.gpus_per_node)
        self._nodes[index, free] = Node(f"{index:06}", size, Resources(free), free_pods=UNLIMITED)
        return self._nodes[index, free]
