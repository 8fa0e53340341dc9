"""Tells each waiting job why it waits, where it stands and when it may start."""

import heapq
import math
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime

from jobmanager.model.policy import HOUR, Policy
from jobmanager.model.vc import vc_key
from jobmanager.scheduling.allocator import Ask, Block, Cause
from jobmanager.scheduling.forecast import node_opening
from jobmanager.scheduling.inputs import Holding, Snapshot, Waiting
from jobmanager.scheduling.ledger import Ledger, Shape
from jobmanager.scheduling.order import Order
from jobmanager.scheduling.reasons import reason_for, size_of
from jobmanager.scheduling.scheduler import Round

# Further back, a job is told nothing that changes whenever another starts: each change is a row written.
_EXACT_PLACES = 10
_DETAILED_PLACES = 50
_PLACE_MARKS = (10, 20, 50, 100, 1_000, 10_000)
_LAST_DATE = 4e9
_OUT_OF_THE_QUEUE = (Cause.VC_UNUSABLE, Cause.OVER_LIMIT, Cause.TOO_LARGE)


def explain(snapshot: Snapshot, policy: Policy, now: float) -> dict[str, str]:
    """A message for every waiting job that cannot be admitted now."""
    decided = Round(snapshot, policy, now)
    allocator, ledger = decided.allocator, decided.allocator.ledger
    admitted = {admission.job_id for admission in decided.decision.admissions}
    order = Order(snapshot, decided.vcs, policy, now)
    estimates = _Estimates(ledger, now)
    places: Counter[str] = Counter()
    reasons: dict[object, str] = {}
    waits = {}

    def word(job: Waiting, block: Block) -> str:
        key = (job.kind, block, job.job_id in allocator.reserved)
        if key not in reasons:
            reasons[key] = reason_for(allocator.ask(job), block, ledger, decided.vcs)
        return reasons[key]

    for preemptible in (False, True):
        jobs = [job for job in snapshot.waiting if job.preemptible == preemptible]
        for job in order(jobs, lambda job: job.job_id in admitted):
            block = decided.blocks.get(job.job_id) or decided.known_block(job) or Block(Cause.NODES)
            if block.cause in _OUT_OF_THE_QUEUE:
                waits[job.job_id] = f"{word(job, block)}."
                continue
            order.charge(job)
            places[vc_key(job.vc)] += 1
            place = places[vc_key(job.vc)]
            reserved = allocator.reserved.get(job.job_id)
            if block.cause is Cause.ROOM_COMING:
                waits[job.job_id] = f"{word(job, block)}."
            elif place <= _DETAILED_PLACES or reserved is not None:
                reason = word(job, block) + ("" if reserved is None else ". Room is being kept for it")
                start = estimates.start_of(allocator.ask(job), reserved)
                waits[job.job_id] = _message(job, reason, place, start, now)
            else:
                reason = f"needs {size_of(job.demand.total)}, and other jobs are ahead of it"
                waits[job.job_id] = _message(job, reason, place, math.inf, now)
    return waits


def _message(job: Waiting, reason: str, place: int, start: float, now: float) -> str:
    told = f"{place}" if place <= _EXACT_PLACES else f"beyond {max(m for m in _PLACE_MARKS if m < place):,}"
    message = f"{reason}. Place in the queue of VC {job.vc}: {told}."
    if not now < start < _LAST_DATE:
        return message
    step = HOUR / 12 if start - now < HOUR else HOUR if start - now < 24 * HOUR else 6 * HOUR
    rounded = datetime.fromtimestamp(math.ceil(start / step) * step, UTC)
    return f"{message} Estimated start: by about {rounded:%Y-%m-%d %H:%M} UTC."


class _Timeline:
    """GPUs of a quota or a pool, handed out in queue order as the time limits return them."""

    def __init__(self, free: int, holders: Iterable[Holding], now: float) -> None:
        self._free, self._time = free, now
        self._returns = sorted((now if job.stopping else job.ends_by, job.charge.gpu) for job in holders)

    def ready(self, gpus: int) -> float:
        while self._free < gpus and self._returns:
            time, returned = heapq.heappop(self._returns)
            self._free, self._time = self._free + returned, max(self._time, time)
        return self._time if self._free >= gpus else math.inf

    def expect(self, gpus: int, at: float) -> None:
        heapq.heappush(self._returns, (at, gpus))

    def lend(self, gpus: int, until: float) -> None:
        self._free -= gpus
        self.expect(gpus, until)


class _Estimates:
    """A job starts once a node has room for it and the jobs ahead have had their GPUs. Ask in queue order."""

    def __init__(self, ledger: Ledger, now: float) -> None:
        self._ledger, self._now = ledger, now
        self._timelines: dict[object, _Timeline] = {}
        self._openings: dict[tuple[Shape, bool], float] = {}

    def start_of(self, ask: Ask, reserved: float | None) -> float:
        job, gpus = ask.job, ask.job.demand.total.gpu
        for account in ask.accounts:
            if account not in self._timelines:
                self._timelines[account] = _Timeline(account.free[0], account.holders, self._now)
        nodes = (ask.shape.usable, job.preemptible)
        if nodes not in self._timelines:
            self._timelines[nodes] = self._timeline_of(ask.shape, reclaims=not job.preemptible)
        timelines = [self._timelines[key] for key in (*ask.accounts, nodes)]
        start = max(timeline.ready(gpus) for timeline in timelines)
        if start < math.inf:
            start = max(start, self._opening(ask) if reserved is None else reserved)
        for timeline in timelines:
            timeline.lend(gpus, math.inf if job.time_limit is None else start + job.time_limit)
        return start

    def _timeline_of(self, shape: Shape, *, reclaims: bool) -> _Timeline:
        timeline = _Timeline(sum(max(slot.soon[0], 0) for slot in shape.usable), (), self._now)
        for job in self._ledger.tenants.values():
            gpus = sum(pods.each[0] for slot, pods in self._ledger.seats_of(job) if slot in shape.usable)
            timeline.expect(gpus, self._now if reclaims and job.preemptible else job.ends_by)
        return timeline

    def _opening(self, ask: Ask) -> float:
        key = (ask.shape, ask.job.preemptible)
        if key not in self._openings:
            opening = node_opening(
                self._ledger, ask.shape, ask.shape.usable, reclaims=not key[1], drains=False
            )
            self._openings[key] = math.inf if opening is None else opening.at
        return self._openings[key]
