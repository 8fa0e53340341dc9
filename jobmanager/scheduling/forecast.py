"""When and where room for a job will come free, going by time limits."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from jobmanager.scheduling.inputs import Holding
from jobmanager.scheduling.ledger import Ledger, Shape, Slot
from jobmanager.scheduling.placement import place, tightest_first
from jobmanager.scheduling.quotas import Account
from jobmanager.scheduling.room import Room, Vector, fits, minus, plus, times_fits


class Opening(NamedTuple):
    at: float  # infinity if it depends on a job that has no time limit
    spare: dict[Room, Vector]  # what will be left in each room that the job needs


def quota_opening(account: Account, need: Vector) -> Opening | None:
    room: Vector = account.free
    for holder in sorted(account.holders, key=lambda holder: (_quota_returns(holder), holder.job_id)):
        room = plus(room, holder.charge)
        if fits(need, room):
            at = _quota_returns(holder)
            # Nobody knows which of the jobs without a limit will end, so none of their quota is spare.
            return Opening(at, {account: minus(room if at < math.inf else account.free, need)})
    return None


def node_opening(
    ledger: Ledger, shape: Shape, slots: Iterable[Slot], *, reclaims: bool, drains: bool
) -> Opening | None:
    """The earliest one on these nodes. Only if `drains` may its time be unknown."""
    rooms = {slot: slot.soon for slot in slots}
    if not rooms:
        return None
    largest = shape.pods[0]
    counts = {slot: times_fits(largest.each, room) for slot, room in rooms.items()}
    count = sum(counts.values())
    for at, leavers in _departures(ledger, list(rooms), reclaims, drains):
        for job in leavers:
            for slot, pods in ledger.seats_of(job):
                if slot in rooms:
                    rooms[slot] = plus(rooms[slot], pods.each)
                    before, counts[slot] = counts[slot], times_fits(largest.each, rooms[slot])
                    count += counts[slot] - before
        if count < largest.group.replicas:
            continue
        if seats := place(shape, tightest_first(rooms, rooms.__getitem__), rooms.__getitem__):
            for slot, pods in seats:
                rooms[slot] = minus(rooms[slot], pods.each)
            return Opening(at, {slot: rooms[slot] for slot, _ in seats})
    return None


def _quota_returns(holder: Holding) -> float:
    return -math.inf if holder.stopping else holder.ends_by


def _departures(
    ledger: Ledger, slots: list[Slot], reclaims: bool, drains: bool
) -> Iterator[tuple[float, list[Holding]]]:
    tenants = sorted(ledger.tenants.values(), key=attrgetter("job_id"))
    yield -math.inf, [job for job in tenants if reclaims and job.preemptible]
    tenants = [job for job in tenants if not (reclaims and job.preemptible)]
    limited = [job for job in tenants if job.time_limit is not None]
    for job in sorted(limited, key=attrgetter("ends_by")):
        yield job.ends_by, [job]
    if not drains:
        return
    staying = {job.job_id: job for job in tenants if job.time_limit is None}
    on_node: defaultdict[str, set[str]] = defaultdict(set)
    for job in staying.values():
        for name in chain.from_iterable(job.nodes.values()) if ledger.places_pods else ():
            on_node[name].add(job.job_id)

    # The node with the fewest jobs is likely to empty first. A reserved node only gains by this
    # measure, so the choice does not wander from one decision to the next.
    def crowding(slot: Slot) -> tuple[int, int, str]:
        return len(on_node[slot.node.name]), -slot.soon[0], slot.node.name

    for slot in sorted(slots, key=crowding):
        for job_id in sorted(on_node[slot.node.name]):
            if job_id in staying:
                yield math.inf, [staying.pop(job_id)]
    # In quota-only mode no node lists its tenants.
    yield from ((math.inf, [job]) for job in staying.values())
