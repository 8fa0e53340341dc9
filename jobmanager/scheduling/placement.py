"""A node for every pod of a job, or for none."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain, filterfalse

from jobmanager.scheduling.ledger import Pods, Seats, Shape, Slot
from jobmanager.scheduling.room import Vector, fits, minus, times_fits

RoomOf = Callable[[Slot], Vector]
# The nodes to try for a pod with this many GPUs, the tightest first.
Candidates = Callable[[int], Iterable[Slot]]


def place(
    shape: Shape, candidates: Candidates, room_of: RoomOf, rack_label: str | None = None
) -> Seats | None:
    """With a rack label: in the fullest rack that holds the job, or else across the emptiest racks."""
    seats = _fill(shape, candidates, room_of)
    if seats is None or rack_label is None or len({s.node.labels.get(rack_label) for s, _ in seats}) < 2:
        return seats
    racks: dict[str | None, list[Slot]] = defaultdict(list)
    room: dict[str | None, int] = defaultdict(int)
    largest = shape.pods[0]
    for slot in candidates(0):
        rack = slot.node.labels.get(rack_label)
        racks[rack].append(slot)
        room[rack] += times_fits(largest.each, room_of(slot))
    by_room = sorted(racks, key=room.__getitem__)
    for rack in by_room:
        if room[rack] >= largest.group.replicas and (together := _fill(shape, among(racks[rack]), room_of)):
            return together
    return _fill(shape, among([slot for rack in reversed(by_room) for slot in racks[rack]]), room_of) or seats


def among(slots: Collection[Slot]) -> Candidates:
    return lambda gpus: slots


def tightest_first(slots: Iterable[Slot], room_of: RoomOf) -> Candidates:
    return among(sorted(slots, key=lambda slot: (room_of(slot)[0], slot.rank)))


def _fill(shape: Shape, candidates: Candidates, room_of: RoomOf) -> Seats | None:
    seats: Seats = []
    left: dict[Slot, Vector] = {}

    def room_left(slot: Slot) -> Vector:
        return left.get(slot) or room_of(slot)

    for pods in shape.pods:
        gpus, wanted = pods.each[0], len(seats) + pods.group.replicas
        slots: Iterable[Slot] = candidates(gpus)
        if not gpus:
            # A parameter server or a head belongs beside its workers.
            beside = dict(left)
            others = filterfalse(beside.__contains__, slots)
            slots = chain(beside, _least_stranding(pods, others, room_left))
        for slot in _seat_by_seat(pods, slots, room_left):
            left[slot] = minus(room_left(slot), pods.each)
            seats.append((slot, pods))
            if len(seats) == wanted:
                break
        else:
            return None
    return seats


def _seat_by_seat(pods: Pods, slots: Iterable[Slot], room_of: RoomOf) -> Iterator[Slot]:
    """The caller takes each seat before asking for the next."""
    while slots:
        visited = []
        for slot in slots:
            while fits(pods.each, room_of(slot)):
                yield slot
                if pods.group.spread:
                    visited.append(slot)
                    break
        slots = visited


def _least_stranding(pods: Pods, slots: Iterable[Slot], room_of: RoomOf) -> Iterator[Slot]:
    """For a pod without GPUs: first the nodes where every free GPU keeps its share of CPU and memory."""
    harmful = []
    for slot in slots:
        room = room_of(slot)
        if fits(pods.each, room):
            if stranded := _stranded(slot, minus(room, pods.each)) - _stranded(slot, room):
                harmful.append((stranded, slot))
            else:
                yield slot
    yield from (slot for _, slot in sorted(harmful, key=lambda pair: pair[0]))


def _stranded(slot: Slot, room: Vector) -> int:
    size = slot.node.allocatable
    if room[0] <= 0:
        return 0
    served = min(room[1] * size.gpu // max(size.cpu, 1), room[2] * size.gpu // max(size.memory, 1))
    return max(0, room[0] - served)
