"""Asks the scheduler, and turns its answers into plans."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from itertools import chain

from jobmanager.cluster.cache import Cache
from jobmanager.lifecycle import moves
from jobmanager.lifecycle.plan import Action, Annotate, Write, pods_among
from jobmanager.loop.pool import Pool
from jobmanager.loop.queue import Queue
from jobmanager.model.cluster import Pod
from jobmanager.model.job import Job
from jobmanager.model.names import user_namespace
from jobmanager.model.policy import HOUR, Policy
from jobmanager.model.vc import parse_vc
from jobmanager.scheduling.approval import approve
from jobmanager.scheduling.explanation import explain
from jobmanager.scheduling.inputs import Snapshot
from jobmanager.scheduling.outputs import Admission, Resize
from jobmanager.scheduling.scheduler import schedule
from jobmanager.scheduling.usage import Usage
from jobmanager.store.database import Row
from jobmanager.store.handler import DataHandler

log = logging.getLogger(__name__)

Proposal = tuple[Job, list[Action]]

VCS_EVERY = 1.0
USAGE_EVERY = 5.0
BAD_NODES_EVERY = 30.0
# Explaining a long queue is slow, so it gets at most this share of the time.
EXPLAINING_SHARE = 0.05
EXPLAIN_AT_MOST_EVERY = 0.5
DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"


class Admissions:
    def __init__(
        self,
        queue: Queue,
        jobs: Mapping[str, Job],
        cache: Cache,
        handler: DataHandler,
        wake: Callable[[], None],
    ) -> None:
        self._queue, self._jobs, self._cache, self._handler, self._wake = queue, jobs, cache, handler, wake
        self._usage: Usage | None = None
        self._wake_at = math.inf
        self._vc_rows: list[Row] = []
        self._vcs_at = self._bad_nodes_at = self._usage_at = 0.0
        self._explainer = Pool("explain", 1)
        self._explanation: Future[dict[str, str]] | None = None
        self._unexplained = False
        self._explain_at = self._explaining_since = 0.0

    def note_write(self, before: Job, write: Write) -> None:
        if write.ended and write.ended.faulty_node:
            self._bad_nodes_at = 0.0

    def refresh(self, now: float) -> None:
        """The inputs that change slowly, each when it is due."""
        queue, clock = self._queue, time.monotonic()
        if self._usage is None:
            policy = queue.config.manager.scheduling
            past = self._handler.gpu_use_since(now - 5 * policy.usage_half_life_hours * HOUR)
            running = [(job.user, job.charge.gpu, job.started_at, now) for job in queue.holding.values()]
            self._usage = Usage(policy, now, past + running)
        if clock >= self._usage_at:
            self._usage_at = clock + USAGE_EVERY
            self._usage.hold(now, ((job.user, job.charge.gpu) for job in queue.holding.values()))
        # A VC may have been made a moment before its first job.
        if clock >= self._vcs_at or (queue.changed and queue.unapproved):
            self._vcs_at = clock + VCS_EVERY
            if (rows := self._handler.vc_rows()) != self._vc_rows:
                self._vc_rows = rows
                queue.set_vcs([parse_vc(row) for row in rows])
        if clock >= self._bad_nodes_at:
            self._bad_nodes_at = clock + BAD_NODES_EVERY
            self._review_nodes(now)

    def proposals(self, now: float) -> Iterator[Proposal]:
        """The caller tells the queue of each one that it accepts, before it asks for the next."""
        queue = self._queue
        if queue.changed and queue.unapproved:
            yield from self._approvals()
        queue.recount(self._cache.nodes, self._cache.by_node)
        if queue.changed or now >= self._wake_at:
            self._unexplained = True
            yield from self._decision(now)
            # What the decision itself has changed is no reason for another.
            queue.recount(self._cache.nodes, self._cache.by_node)
            queue.changed = False
        yield from self._explanations(now)

    def _approvals(self) -> Iterator[Proposal]:
        queue = self._queue
        users = {job.user for job in queue.unapproved.values()}
        running = (job for job in queue.holding.values() if not job.stopping)
        active = (
            job for job in chain(queue.waiting.values(), queue.resting.values(), running) if job.user in users
        )
        rationed = any(vc.user_quota is not None for vc in queue.vcs)
        for job_id, obstacle in approve(
            queue.unapproved.values(), active if rationed else (), queue.vcs
        ).items():
            job = self._jobs[job_id]
            if write := moves.approve(job) if obstacle is None else moves.hold(job, obstacle):
                yield job, [write]

    def _decision(self, now: float) -> Iterator[Proposal]:
        assert self._usage
        queue = self._queue
        self._wake_at = math.inf
        if not queue.config.manager.admitting:
            return
        decision = schedule(queue.snapshot(self._usage.at(now)), queue.config.manager.scheduling, now)
        self._wake_at = decision.wake_at or math.inf
        if self._wake_at <= now:
            self._wake()
        for victim, beneficiary, reason in decision.preemptions:
            job = self._jobs[victim]
            yield job, [moves.preempt(job, self._pods_of(job), beneficiary, reason, now)]
        for resize in decision.resizes:
            yield self._resize(resize)
        for admission in decision.admissions:
            yield self._admit(admission, now)

    def _admit(self, admission: Admission, now: float) -> Proposal:
        job = self._jobs[admission.job_id]
        assert job.spec
        roles = [
            replace(role, count=admission.granted[role.name], nodes=admission.nodes.get(role.name, ()))
            for role in job.spec.roles
        ]
        selector, manager = tuple(admission.selector.items()), self._queue.config.manager
        own = manager.user_namespaces
        namespace = user_namespace(own.prefix, job.user) if own.enabled else manager.namespace
        return job, [moves.admit(job, roles, admission.pool, selector, namespace, now)]

    def _resize(self, resize: Resize) -> Proposal:
        job, to_vacate = self._jobs[resize.job_id], Counter(resize.vacate)
        first_to_go = []
        for pod in self._pods_of(job):
            if pod.replica and not pod.delete_by and to_vacate[pod.node or ""] > 0:
                to_vacate[pod.node or ""] -= 1
                first_to_go.append(pod)
        write = moves.resize(
            job, resize.group, resize.replicas, resize.nodes, resize.reason, resize.beneficiary
        )
        write = write._replace(
            after=moves.progressed(write.after, leaving=tuple(pod.name for pod in first_to_go))
        )
        return job, [Annotate(first_to_go, DELETION_COST, "-1000"), write]

    def _explanations(self, now: float) -> Iterator[Proposal]:
        assert self._usage
        queue, clock = self._queue, time.monotonic()
        if self._explanation and self._explanation.done():
            explanation, self._explanation = self._explanation, None
            self._explain_at = clock + max(
                EXPLAIN_AT_MOST_EVERY, (clock - self._explaining_since) / EXPLAINING_SHARE
            )
            for job_id, why in explanation.result().items():
                if job_id in queue.waiting and (write := moves.hold(self._jobs[job_id], why)):
                    yield self._jobs[job_id], [write]
        if self._unexplained and queue.waiting and not self._explanation and clock >= self._explain_at:
            self._unexplained, self._explaining_since = False, clock
            answer = explain if queue.config.manager.admitting else _explain_maintenance
            work = partial(answer, queue.snapshot(self._usage.at(now)), queue.config.manager.scheduling, now)
            self._explanation = self._explainer.submit(work)
            self._explanation.add_done_callback(lambda _: self._wake())

    def _review_nodes(self, now: float) -> None:
        queue, manager = self._queue, self._queue.config.manager
        recovery = manager.recovery
        ours = {name for name, node in self._cache.nodes.items() if manager.pods.may_use(node.labels)}
        failing = self._handler.failing_nodes(now - recovery.bad_node_time, recovery.bad_node_jobs)
        # A fault that is everywhere is not the nodes'. At least one node always stays.
        cap = min(math.ceil(recovery.bad_node_share * len(ours)), max(len(ours) - 1, 0))
        aside = frozenset([name for name in failing if name in ours][:cap])
        for name in sorted(aside - queue.set_aside):
            log.warning("node %s is set aside: it has failed %d or more jobs", name, recovery.bad_node_jobs)
        for name in sorted(queue.set_aside - aside):
            log.info("node %s is in use again", name)
        queue.set_nodes_aside(aside)

    def _pods_of(self, job: Job) -> list[Pod]:
        return pods_among(self._cache.by_job.get(job.id, {}).values())


def _explain_maintenance(snapshot: Snapshot, policy: Policy, now: float) -> dict[str, str]:
    reason = "an operator has stopped admissions for maintenance; the job keeps its place in the queue."
    return {job.job_id: reason for job in snapshot.waiting}
