"""The order of the queue: priority, then fair share between users, then each job's due time."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from itertools import filterfalse
from operator import attrgetter

from jobmanager.model.policy import HOUR, Policy
from jobmanager.model.vc import vc_key
from jobmanager.scheduling.inputs import Request, Snapshot, Waiting
from jobmanager.scheduling.quotas import Vcs

_SHARE_OF_CPU_JOB = 0.125


class Order:
    def __init__(self, snapshot: Snapshot, vcs: Vcs, policy: Policy, now: float) -> None:
        self._vcs = vcs
        self._overdue = now - policy.drain_after_hours * HOUR
        # GPUs held now count beside the average, which is slow to notice a burst.
        self._share = defaultdict(float, snapshot.usage)
        self._largest: dict[str, int] = {}
        for job in snapshot.holding:
            self._count(job.user, job.charge.gpu)

    def charge(self, job: Request) -> None:
        """The job runs, so its user's other jobs move back."""
        self._count(job.user, job.demand.total.gpu)

    def __call__(self, jobs: Collection[Waiting], skip: Callable[[Waiting], object]) -> Iterator[Waiting]:
        """Yields the jobs one by one, taking account of what is charged or comes to be skipped on the way."""
        heads = []
        for lane in self._lanes(jobs):
            rest = filterfalse(skip, lane)
            if job := next(rest, None):
                heads.append((self._rank(job), job, rest))
        heapq.heapify(heads)
        while heads:
            rank, job, rest = heads[0]
            if not skip(job):
                if rank != (current := self._rank(job)):
                    heapq.heapreplace(heads, (current, job, rest))
                    continue
                yield job
            if job := next(rest, None):
                heapq.heapreplace(heads, (self._rank(job), job, rest))
            else:
                heapq.heappop(heads)

    def _count(self, user: str, gpus: int) -> None:
        self._share[user] += gpus or _SHARE_OF_CPU_JOB
        if gpus > self._largest.get(user, -1):
            self._largest[user] = gpus

    def _lanes(self, jobs: Collection[Waiting]) -> Iterator[list[Waiting]]:
        """Runs of jobs whose order is fixed: one for each user, and one for each FIFO VC."""
        fifo = {name for name, vc in self._vcs.known.items() if vc.fifo}
        by_user: dict[str, list[Waiting]] = defaultdict(list)
        by_vc: dict[str, list[Waiting]] = defaultdict(list)
        for job in jobs:
            if fifo and vc_key(job.vc) in fifo and not job.preemptible:
                by_vc[vc_key(job.vc)].append(job)
            else:
                by_user[job.user].append(job)
        for lane in by_user.values():
            yield sorted(lane, key=attrgetter("turn"))
        for lane in by_vc.values():
            yield sorted(lane, key=lambda job: (-job.priority, job.queued_at, job.job_id))

    def _rank(self, job: Waiting) -> tuple[int, bool, float, float, str]:
        # Age alone would let one user's old backlog shut everyone else out. It overrides fair share
        # only for a job that is larger than any its user has running: that one is being starved.
        starved = job.queued_at <= self._overdue and job.demand.total.gpu > self._largest.get(job.user, -1)
        return -job.priority, not starved, self._share[job.user], job.due, job.job_id
