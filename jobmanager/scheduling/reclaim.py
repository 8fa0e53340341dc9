"""Which borrowers must make way for a job that is within its quota."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from jobmanager.scheduling.inputs import Holding
from jobmanager.scheduling.ledger import Ledger, Pods, Seats, Shape, Slot
from jobmanager.scheduling.placement import place, tightest_first
from jobmanager.scheduling.room import Vector, fits, minus, plus, times_fits


@dataclass(eq=False)
class Offer:
    """What can be taken from a borrower: one replica above its minimum, or all the rest of it."""

    job: Holding
    seats: Seats
    kills: bool
    work_lost: float = 0.0

    @property
    def cost(self) -> tuple[bool, float, str]:
        return self.kills, self.work_lost, self.job.job_id


Freed = dict[Slot, Vector]


class Lenders:
    """The room that borrowers hold. Valid until the ledger's borrowers change."""

    def __init__(self, ledger: Ledger, now: float) -> None:
        borrowers = sorted(
            (job for job in ledger.tenants.values() if job.preemptible), key=lambda j: j.job_id
        )
        seats = [(job, ledger.seats_of(job)) for job in borrowers]
        self._any_elastic = any(job.demand.elastic for job in borrowers)
        self._lent = _by_node(seat for _, held in seats for seat in held)
        self._offers: dict[Slot, list[Offer]] = defaultdict(list)
        for job, held in seats:
            for offer in self._split(job, held, now):
                for slot in dict.fromkeys(slot for slot, _ in offer.seats):
                    self._offers[slot].append(offer)

    def reclaim(self, shape: Shape, end: float) -> tuple[list[Offer], Seats] | None:
        """The offers to take and where the job then goes; None if it would not fit whatever were taken."""
        if not self._lent or not (seats := _place(shape, end, self._lent)):
            return None
        everything = list(dict.fromkeys(offer for slot, _ in seats for offer in self._offers[slot]))
        shrinks = self._cheapest(shape, end, kills=False) if self._any_elastic else None
        # Placement is greedy too, so each plan is checked the way that the next decision will see it.
        for offers in (shrinks or self._cheapest(shape, end, kills=True), everything):
            if offers and (seats := _place(shape, end, _freed_by(offers))):
                needed = _without_needless(offers, seats, end)
                fewer = _place(shape, end, _freed_by(needed))
                return (needed, fewer) if fewer else (offers, seats)
        return None

    def withdraw(self, offers: Iterable[Offer]) -> None:
        for offer in offers:
            for slot, pods in offer.seats:
                self._lent[slot] = minus(self._lent[slot], pods.each)
                self._offers[slot] = [other for other in self._offers[slot] if other is not offer]

    def offers_of(self, job: Holding, seats: Seats) -> list[Offer]:
        found = (offer for slot, _ in seats for offer in self._offers[slot] if offer.job is job)
        return list(dict.fromkeys(found))

    def _split(self, job: Holding, seats: Seats, now: float) -> Iterator[Offer]:
        if job.demand.elastic:
            surplus = {g: job.replicas(g) - g.minimum for g in job.demand.groups if g.minimum is not None}
            # Named pods go from the highest index down, whatever their nodes: so all at once, or none.
            for group in (group for group in surplus if group.pinned and surplus[group] > 0):
                own = [seat for seat in seats if seat[1].group == group]
                kept = max(len(own) - surplus[group], 0)
                if own[kept:]:
                    yield Offer(job, own[kept:], kills=False)
                seats, surplus[group] = [seat for seat in seats if seat[1].group != group] + own[:kept], 0
            core = []
            # The replicas that count as surplus are those on the nodes that can be cleared the most.
            for slot, pods in sorted(seats, key=lambda s: (-s[0].soon[0] - self._lent[s[0]][0], s[0].rank)):
                if surplus.get(pods.group, 0) > 0:
                    surplus[pods.group] -= 1
                    yield Offer(job, [(slot, pods)], kills=False)
                else:
                    core.append((slot, pods))
            seats = core
        yield Offer(job, seats, True, max(job.demand.total.gpu, 1) * max(now - job.started_at, 0.0))

    def _cheapest(self, shape: Shape, end: float, *, kills: bool) -> list[Offer] | None:
        """Clears room pod by pod, each time on the node where it costs least for each pod gained."""
        taken: dict[Offer, None] = {}
        rooms = {slot: slot.shortly(end) for slot in sorted(shape.usable, key=lambda slot: slot.rank)}
        for pods in shape.pods:
            missing = pods.group.replicas - _seat(pods, pods.group.replicas, rooms, rooms)
            queue: list[tuple[tuple[float, float, float], str, int, list[Offer]]] = []
            changed = list(rooms)
            while missing:
                for slot in changed:
                    usable = [o for o in self._offers[slot] if o not in taken and (kills or not o.kills)]
                    hopeful = usable and fits(pods.each, slot.shortly(end, self._lent[slot]))
                    if hopeful and (offers := _clear(slot, rooms[slot], pods, usable)):
                        price = _price(offers, pods, rooms, missing)
                        heapq.heappush(queue, (price, slot.node.name, len(taken), offers))
                if not queue:
                    return None
                offers = heapq.heappop(queue)[-1]
                # An option that overlaps one already taken has been replaced by a fresh one.
                freed = {} if any(offer in taken for offer in offers) else _freed_by(offers)
                taken |= dict.fromkeys(offers if freed else ())
                changed = [slot for slot in freed if slot in rooms]
                rooms |= {slot: plus(rooms[slot], freed[slot]) for slot in changed}
                missing -= _seat(pods, missing, changed, rooms)
        return list(taken)


def _clear(slot: Slot, room: Vector, pods: Pods, offers: list[Offer]) -> list[Offer] | None:
    """Few and cheap offers that make room for one more pod on this node."""
    gives = {offer: _by_node(offer.seats)[slot] for offer in sorted(offers, key=lambda offer: offer.cost)}
    chosen = []
    while not fits(pods.each, room):
        if not gives:
            return None
        choices = [offer for offer in gives if not offer.kills] or list(gives)
        enough = (offer for offer in choices if fits(pods.each, plus(room, gives[offer])))
        offer = next(enough, None) or max(choices, key=gives.__getitem__)
        chosen.append(offer)
        room = plus(room, gives.pop(offer))
    return chosen


def _price(offers: list[Offer], pods: Pods, rooms: Freed, missing: int) -> tuple[float, float, float]:
    freed = _freed_by(offers)
    seats = sum(times_fits(pods.each, plus(rooms[slot], freed[slot])) for slot in freed if slot in rooms)
    gain = min(seats, missing)
    return sum(o.kills for o in offers) / gain, sum(o.work_lost for o in offers) / gain, len(offers) / gain


def _seat(pods: Pods, most: int, slots: Iterable[Slot], rooms: Freed) -> int:
    seated = 0
    for slot in slots:
        while seated < most and fits(pods.each, rooms[slot]):
            rooms[slot] = minus(rooms[slot], pods.each)
            seated += 1
    return seated


def _without_needless(offers: list[Offer], seats: Seats, end: float) -> list[Offer]:
    used, freed, needed = _by_node(seats), _freed_by(offers), []
    for offer in sorted(offers, key=lambda offer: offer.cost, reverse=True):
        rest = {slot: minus(freed[slot], amount) for slot, amount in _by_node(offer.seats).items()}
        if all(fits(used[slot], slot.shortly(end, rest[slot])) for slot in rest if slot in used):
            freed |= rest
        else:
            needed.append(offer)
    return needed


def _place(shape: Shape, end: float, freed: Freed) -> Seats | None:
    gpus = shape.pods[-1].each[0]
    hopeful = (slot for slot in shape.usable if slot in freed or slot.soon[0] >= gpus or not gpus)
    rooms = {slot: slot.shortly(end, freed.get(slot)) for slot in hopeful}
    return place(shape, tightest_first(rooms, rooms.__getitem__), rooms.__getitem__)


def _freed_by(offers: Iterable[Offer]) -> Freed:
    return _by_node(seat for offer in offers for seat in offer.seats)


def _by_node(seats: Iterable[tuple[Slot, Pods]]) -> Freed:
    amounts: Freed = {}
    for slot, pods in seats:
        amounts[slot] = plus(amounts[slot], pods.each) if slot in amounts else pods.each
    return amounts
