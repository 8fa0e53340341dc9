"""One decision: walk the queue in order, and start, make room for or pass over each job."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from jobmanager.model.policy import Policy
from jobmanager.model.vc import vc_key
from jobmanager.scheduling.allocator import Allocator, Ask, Block, Cause
from jobmanager.scheduling.inputs import Group, Holding, Snapshot, Waiting
from jobmanager.scheduling.ledger import Seats
from jobmanager.scheduling.order import Order
from jobmanager.scheduling.outputs import Admission, Decision, Resize
from jobmanager.scheduling.quotas import Vcs

# More than can be launched in a second. The rest wait for the next decision, which is due at once.
_ADMISSIONS_AT_ONCE = 250


def schedule(snapshot: Snapshot, policy: Policy, now: float) -> Decision:
    if not (snapshot.waiting or any(_resized(snapshot)) or any(job.unplaced for job in snapshot.holding)):
        return Decision()
    return Round(snapshot, policy, now, _ADMISSIONS_AT_ONCE).decision


class Refusal(NamedTuple):
    block: Block
    shortest: float  # the time limit below which a job of the same kind still has a chance


class Round:
    """Building one makes the decision; what it learnt on the way is there for explanations."""

    def __init__(self, snapshot: Snapshot, policy: Policy, now: float, most: int | None = None) -> None:
        self._most, self._holding = most, snapshot.holding
        self.decision, self.vcs, self._now = Decision(), Vcs(snapshot.vcs), now
        self.allocator = Allocator(snapshot, self.vcs, policy, now, self.decision)
        self._order = Order(snapshot, self.vcs, policy, now)
        self.blocks: dict[str, Block] = {}  # of the jobs that were looked at
        self._refusals: dict[str, Refusal] = {}
        self._own_refusals: dict[tuple[str, str], Refusal] = {}  # by a user's own limit
        self._halted: dict[str, str] = {}  # FIFO VCs, and the job that each waits for
        self._growing: dict[str, tuple[Holding, Group]] = {}
        self._grown: Counter[tuple[str, str]] = Counter()  # GPUs, by user and VC

        jobs = [*snapshot.waiting, *self._start_resizes(snapshot)]
        # A job that others have made way for goes first, or the room would go to somebody else.
        beneficiaries = set(map(attrgetter("preempted_for"), chain(snapshot.holding, jobs)))
        owed: list[Waiting] = []
        entitled: list[Waiting] = []
        borrowers: list[Waiting] = []
        for job in jobs:
            (borrowers if job.preemptible else owed if job.job_id in beneficiaries else entitled).append(job)
        unplaced = [job for job in snapshot.holding if job.unplaced]
        self._keep_room(job for job in unplaced if not job.preemptible)
        self._serve(sorted(owed, key=_hardest_to_place))
        self._serve(self._order(entitled, self.known_block))
        self.allocator.open_to_borrowers()
        self._keep_room(job for job in unplaced if job.preemptible)
        self._serve(self._order(borrowers, self.known_block))

    def known_block(self, job: Waiting) -> Block | None:
        """What stops this job, if an earlier one has shown it."""
        refusal = self._refusals.get(job.kind)
        if refusal is None and self._own_refusals:
            refusal = self._own_refusals.get((job.kind, job.user))
        if refusal and (job.time_limit is None or job.time_limit >= refusal.shortest):
            return refusal.block
        return None

    def _serve(self, jobs: Iterable[Waiting]) -> None:
        for job in jobs:
            if len(self.decision.admissions) == self._most:
                self.decision.wake_at = self._now
                return
            if job.job_id in self._growing:
                self._grow(job)
                continue
            ask = self.allocator.ask(job)
            outcome = self._behind_fifo_head(ask) or self.allocator.allocate(ask)
            if isinstance(outcome, Block):
                self._pass_over(ask, outcome)
            else:
                self._admit(ask, outcome)

    def _behind_fifo_head(self, ask: Ask) -> Block | None:
        if ask.job.preemptible or not (head := self._halted.get(vc_key(ask.job.vc))):
            return None
        return self.allocator.impossible(ask) or Block(Cause.FIFO, ahead=head)

    def _admit(self, ask: Ask, seats: Seats) -> None:
        job, ledger = ask.job, self.allocator.ledger
        groups = job.demand.groups
        nodes = {g.name: tuple(s.node.name for s, pods in seats if pods.group == g) for g in groups}
        pinned = {g.name: nodes[g.name] for g in groups if g.pinned and ledger.places_pods}
        selector = ledger.pool_selector(job.demand, self.vcs[job.vc], ask.pool)
        granted = {group.name: group.replicas for group in groups}
        self.decision.admissions.append(Admission(job.job_id, pinned, granted, ask.pool, selector))
        self.allocator.settle(ask, job.admitted(self._now, nodes, ask.pool))
        self._order.charge(job)

    def _pass_over(self, ask: Ask, block: Block) -> None:
        job = ask.job
        self.blocks[job.job_id] = block
        if block.cause is Cause.ROOM_COMING:
            self._order.charge(job)
            return
        personal = block.account is not None and block.account.personal
        refusal = Refusal(block, self.allocator.refusal_end(ask) - self._now)
        if personal:
            self._own_refusals[job.kind, job.user] = refusal
        else:
            self._refusals[job.kind] = refusal
        if block.cause in (Cause.QUOTA, Cause.NODES):
            self.allocator.reserve(ask, block)
            if self.vcs[job.vc].fifo and not job.preemptible and not personal:
                self._halted[vc_key(job.vc)] = job.job_id

    def _start_resizes(self, snapshot: Snapshot) -> Iterator[Waiting]:
        """Shrinks what is to shrink. What is to grow joins the queue, as a job of one replica."""
        for job, group in _resized(snapshot):
            if group.replicas < job.replicas(group):
                reason = f"scaled down to {group.replicas} replicas"
                self.decision.resizes.append(Resize(job.job_id, group.name, group.replicas, reason))
            elif job.job_id not in self._growing:
                self._growing[job.job_id] = job, group
                yield _one_replica(job, group)

    def _keep_room(self, jobs: Iterable[Holding]) -> None:
        """Pods that are granted but not bound yet are in the quota, but not on the nodes."""
        ledger = self.allocator.ledger
        for job in jobs:
            for group in job.demand.groups if ledger.places_pods and job.job_id in ledger.tenants else ():
                ask = self.allocator.ask(_one_replica(job, group), job.pool)._replace(
                    end=job.ends_by, accounts=[]
                )
                for _ in range(job.unplaced.get(group.name, 0)):
                    outcome = self.allocator.allocate(ask)
                    if isinstance(outcome, Block) and outcome.cause is not Cause.ROOM_COMING:
                        break

    def _growth_allowed(self, job: Holding, group: Group) -> int:
        """Growing needs no approval, so it must stop where a new job would need one."""
        wanted, quota = group.replicas - job.replicas(group), self.vcs[job.vc].user_quota
        if quota is None or job.preemptible or not group.each.gpu:
            return wanted
        owner = (job.user, vc_key(job.vc))
        own = (
            each for each in self._holding if not each.preemptible and (each.user, vc_key(each.vc)) == owner
        )
        spare = quota - sum(each.charge.gpu for each in own) - self._grown[owner]
        allowed = max(min(wanted, spare // group.each.gpu), 0)
        self._grown[owner] += allowed * group.each.gpu
        return allowed

    def _grow(self, replica: Waiting) -> None:
        job, group = self._growing[replica.job_id]
        decision, ledger = self.decision, self.allocator.ledger
        if job.job_id not in ledger.tenants:  # it has just had to make way
            return
        ask = self.allocator.ask(replica, job.pool)._replace(end=job.ends_by)
        added: list[str] = []
        for _ in range(self._growth_allowed(job, group)):
            outcome = self.allocator.allocate(ask)
            if not isinstance(outcome, Block):
                added.append(outcome[0][0].node.name)
            elif outcome.cause is not Cause.ROOM_COMING:
                break
        if added:
            replicas = job.replicas(group) + len(added)
            reason = f"scaled up to {replicas} of {group.replicas} replicas"
            nodes = tuple(added) if group.pinned and ledger.places_pods else ()
            decision.resizes.append(Resize(job.job_id, group.name, replicas, reason, nodes=nodes))


def _one_replica(job: Holding, group: Group) -> Waiting:
    demand = replace(job.demand, groups=(group._replace(replicas=1),))
    return replace(Waiting(**job.facts()), demand=demand)


def _hardest_to_place(job: Waiting) -> tuple[int, int, str]:
    """Small pods go last, or they might settle on a node that was cleared for a large one."""
    return -max(group.each.gpu for group in job.demand.groups), -job.demand.total.gpu, job.job_id


def _resized(snapshot: Snapshot) -> Iterator[tuple[Holding, Group]]:
    for job in snapshot.holding:
        if job.demand.elastic and not job.stopping:
            for group in job.demand.groups:
                if group.minimum is not None and group.replicas != job.replicas(group):
                    yield job, group
