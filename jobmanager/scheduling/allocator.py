"""Gives one job its room, or says what is in the way. Keeps the books for the length of one decision."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from jobmanager.model.policy import HOUR, Policy
from jobmanager.scheduling.forecast import node_opening, quota_opening
from jobmanager.scheduling.inputs import Holding, Snapshot, Waiting
from jobmanager.scheduling.ledger import Ledger, Seats, Shape, Slot
from jobmanager.scheduling.outputs import Decision, Preemption, Resize
from jobmanager.scheduling.placement import among, place
from jobmanager.scheduling.quotas import Account, Accounts, Vcs
from jobmanager.scheduling.reclaim import Lenders, Offer
from jobmanager.scheduling.room import fits, minus

_RESERVATIONS_PER_POOL = 2
# These two searches look at every node, so one decision makes only so many.
_FORECASTS_PER_POOL = 4
_RECLAIMS = 2


class Cause(Enum):
    VC_UNUSABLE = auto()
    OVER_LIMIT = auto()  # larger than the whole account
    TOO_LARGE = auto()  # for the nodes, even if they were empty
    QUOTA = auto()
    NODES = auto()
    FIFO = auto()
    ROOM_COMING = auto()  # the room is the job's, once some pods have stopped


class Block(NamedTuple):
    cause: Cause
    account: Account | None = None
    ahead: str | None = None  # the job that holds up a FIFO VC


class Ask(NamedTuple):
    """A job, with all that is looked up about it."""

    job: Waiting
    pool: str
    shape: Shape
    accounts: list[Account]
    end: float


class Allocator:
    def __init__(self, snapshot: Snapshot, vcs: Vcs, policy: Policy, now: float, decision: Decision) -> None:
        self._vcs, self._policy, self._now, self._decision = vcs, policy, now, decision
        self.ledger = Ledger(snapshot, vcs, policy)
        self._accounts = Accounts(vcs, snapshot.holding, policy)
        self.reserved: dict[str, float] = {}  # when each job that holds a reservation should start
        self._reservations: Counter[str] = Counter()
        self._forecasts: Counter[tuple[str, bool]] = Counter()
        self._reclaims = 0
        self._vacating: dict[tuple[str, str], list[str]] = defaultdict(list)  # by job and group
        self._possible: dict[Shape, bool] = {}
        # The earliest end with which a shape has found no room. A later end cannot do better.
        self._refused: dict[Shape, float] = {}
        self._vacated: dict[str, set[Slot]] = defaultdict(set)
        for job in snapshot.holding:
            if job.preempted_for is not None:
                self._vacated[job.preempted_for].update(s for s, _ in self.ledger.seats_of(job, leaving=True))

    def ask(self, job: Waiting, pool: str | None = None) -> Ask:
        pool = self._vcs.pool_of(job) if pool is None else pool
        shape = self.ledger.shape_of(job.demand, self._vcs[job.vc], pool)
        end = math.inf if job.time_limit is None else self._now + job.time_limit
        return Ask(job, pool, shape, self._accounts.charged_by(job, pool), end)

    def allocate(self, ask: Ask) -> Seats | Block:
        if block := self._forbidden(ask):
            return block
        for account in ask.accounts:
            if not fits(ask.job.demand.total, account.now(ask.end)):
                return self.impossible(ask) or Block(Cause.QUOTA, account)
        if ask.shape not in self._refused or ask.end < self._refused[ask.shape]:
            if (seats := self._find(ask, at_once=True)) is not None:
                self._take(ask, seats, at_once=True)
                return seats
            if seats := self._find(ask, at_once=False) or self._reclaim(ask):
                self._take(ask, seats, at_once=False)
                return Block(Cause.ROOM_COMING)
            self._refused[ask.shape] = self.refusal_end(ask)
        return self.impossible(ask) or Block(Cause.NODES)

    def refusal_end(self, ask: Ask) -> float:
        """After a refusal: a job of the same kind has a chance only if it would end before this."""
        latest = max((at for at in self.reserved.values() if at < ask.end), default=-math.inf)
        return math.nextafter(latest, math.inf)

    def reserve(self, ask: Ask, block: Block) -> None:
        """Keeps the room that comes free first for a job that has waited long enough."""
        job, need = ask.job, ask.job.demand.total
        drains = self._has_waited(job, self._policy.drain_after_hours)
        if not (drains or self._has_waited(job, self._policy.reserve_after_hours)):
            return
        if block.account is not None:
            # Short of quota, a job keeps only quota: idle nodes would be other teams' loss.
            opening = None if block.account.kept_for else quota_opening(block.account, need)
        elif (
            self._reservations[ask.pool] < _RESERVATIONS_PER_POOL
            and self._forecasts[ask.pool, drains] < _FORECASTS_PER_POOL
        ):
            slots = (slot for slot in ask.shape.usable if slot.kept_for is None)
            opening = node_opening(self.ledger, ask.shape, slots, reclaims=not job.preemptible, drains=drains)
            self._forecasts[ask.pool, drains] += 1
            self._reservations[ask.pool] += opening is not None
        else:
            return
        if opening is None or (opening.at == math.inf and not drains):
            return
        self.reserved[job.job_id] = at = max(opening.at, self._now)
        quotas = {} if block.account else {a: minus(a.free, need) for a in ask.accounts if not a.kept_for}
        for room, spare in (*opening.spare.items(), *quotas.items()):
            room.keep(job.job_id, at, spare)

    def open_to_borrowers(self) -> None:
        """Borrowers may use reserved nodes, since they can be made to leave."""
        for slot in self.ledger.slots.values():
            slot.cancel_reservation()
        self._refused.clear()
        self._reservations.clear()
        self._forecasts.clear()

    def settle(self, ask: Ask, holding: Holding) -> None:
        """Lets later forecasts know when a job that has just been admitted will end."""
        self.ledger.move_in(holding)
        for account in ask.accounts:
            account.holders.append(holding)

    def impossible(self, ask: Ask) -> Block | None:
        """What would stop the job even on an idle cluster."""
        shape = ask.shape
        if shape not in self._possible:
            slots = among([slot for slot in self.ledger.slots.values() if slot in shape.matching])
            self._possible[shape] = place(shape, slots, self.ledger.when_empty) is not None
        return self._forbidden(ask) or (None if self._possible[shape] else Block(Cause.TOO_LARGE))

    def _forbidden(self, ask: Ask) -> Block | None:
        if self._vcs[ask.job.vc].problem:
            return Block(Cause.VC_UNUSABLE)
        too_small = (account for account in ask.accounts if not ask.job.demand.total.fits_in(account.limit))
        return next((Block(Cause.OVER_LIMIT, account) for account in too_small), None)

    def _has_waited(self, job: Waiting, hours: float) -> bool:
        moment = job.queued_at + hours * HOUR
        if moment > self._now:
            self._wake_at(moment)
        return moment <= self._now

    def _wake_at(self, moment: float) -> None:
        if self._decision.wake_at is None or moment < self._decision.wake_at:
            self._decision.wake_at = moment

    def _find(self, ask: Ask, *, at_once: bool) -> Seats | None:
        job, usable, end = ask.job, ask.shape.usable, ask.end
        if not at_once and not self.ledger.is_freeing:
            return None
        room = Slot.now if at_once else Slot.shortly
        choices = [usable]
        if job.avoid:
            choices.insert(0, frozenset(slot for slot in usable if slot.node.name not in job.avoid))
        if not at_once and job.job_id in self._vacated:
            # Its own victims' nodes first, or it might take those that were cleared for another job.
            choices.insert(0, usable & self._vacated[job.job_id])
        for allowed in choices:

            def candidates(gpus: int, allowed: frozenset[Slot] = allowed) -> Iterator[Slot]:
                return filter(allowed.__contains__, self.ledger.ranked(gpus))

            seats = place(ask.shape, candidates, lambda slot: room(slot, end), self.ledger.rack_label)
            if seats is not None:
                return seats
        return None

    def _take(self, ask: Ask, seats: Seats, *, at_once: bool) -> None:
        self.ledger.take(seats, ask.end, at_once=at_once)
        for account in ask.accounts:
            account.take(ask.job.demand.total, ask.end)

    @cached_property
    def _lenders(self) -> Lenders:
        return Lenders(self.ledger, self._now)

    def _reclaim(self, ask: Ask) -> Seats | None:
        if ask.job.preemptible:
            return None
        if self._reclaims == _RECLAIMS:
            self._wake_at(self._now)
            return None
        if not (plan := self._lenders.reclaim(ask.shape, ask.end)):
            return None
        self._reclaims += 1
        self._refused.clear()
        by_victim: dict[str, list[Offer]] = defaultdict(list)
        for offer in plan[0]:
            by_victim[offer.job.job_id].append(offer)
        for offers in by_victim.values():
            self._evict(offers, ask.job)
        return plan[1]

    def _evict(self, offers: list[Offer], beneficiary: Waiting) -> None:
        victim, decision = offers[0].job, self._decision
        why = f"to return borrowed resources to job {beneficiary.job_id} of VC {beneficiary.vc}"
        earlier = [resize for resize in decision.resizes if resize.job_id == victim.job_id]
        if any(offer.kills for offer in offers):
            offers = self._lenders.offers_of(victim, self.ledger.seats_of(victim))
            decision.resizes = [resize for resize in decision.resizes if resize not in earlier]
            decision.preemptions.append(Preemption(victim.job_id, beneficiary.job_id, f"preempted {why}"))
        else:
            for group in dict.fromkeys(offer.seats[0][1].group for offer in offers):
                seats = [slot for offer in offers for slot, pods in offer.seats if pods.group == group]
                gone = self._vacating[victim.job_id, group.name]
                gone += [slot.node.name for slot in seats]
                replicas = min(victim.replicas(group) - len(gone), group.replicas)
                reason = f"shrunk to {replicas} replicas {why}"
                vacate = tuple(gone) if self.ledger.places_pods else ()
                decision.resizes = [r for r in decision.resizes if r not in earlier or r.group != group.name]
                decision.resizes.append(
                    Resize(victim.job_id, group.name, replicas, reason, beneficiary.job_id, vacate)
                )
        self.ledger.tenants.pop(victim.job_id, None)
        self._lenders.withdraw(offers)
        self.ledger.release([seat for offer in offers for seat in offer.seats])
