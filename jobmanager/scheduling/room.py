"""What is left of a node or a quota, and what of that is spoken for."""

import math
import operator

# GPUs, millicores and bytes; for a node, then pod slots and each extended resource.
Vector = tuple[int, ...]


def plus(left: Vector, right: Vector) -> Vector:
    return tuple(map(operator.add, left, right))


def minus(left: Vector, right: Vector) -> Vector:
    return tuple(map(operator.sub, left, right))


def lesser(left: Vector, right: Vector) -> Vector:
    return tuple(map(min, left, right))


def fits(need: Vector, room: Vector) -> bool:
    """A resource that is overdrawn stops only those who need it."""
    for wanted, left in zip(need, room, strict=True):  # noqa: SIM110 (the hottest loop of all)
        if wanted > left and wanted:
            return False
    return True


def times_fits(pod: Vector, room: Vector) -> int:
    if not fits(pod, room):
        return 0
    return min([left // wanted for wanted, left in zip(pod, room, strict=True) if wanted])


class Room:
    """`end`, below, is when the job that asks will have ended: infinity without a time limit."""

    __slots__ = ("free", "kept_for", "kept_until", "soon", "spare")

    def __init__(self, free: Vector) -> None:
        self.free = free
        # Once the pods that are stopping have gone, and the jobs that wait for just that have started.
        self.soon = free
        self.kept_for: str | None = None
        self.kept_until = math.inf
        self.spare = free  # what the reservation leaves to jobs that run past `kept_until`

    def now(self, end: float) -> Vector:
        room = self.free if self.soon is self.free else lesser(self.free, self.soon)
        return lesser(room, self.spare) if end > self.kept_until else room

    def shortly(self, end: float, freed: Vector | None = None) -> Vector:
        room = self.soon if freed is None else plus(self.soon, freed)
        return lesser(room, self.spare) if end > self.kept_until else room

    def take(self, amount: Vector, end: float, *, at_once: bool = True) -> None:
        settled = self.soon is self.free
        self.soon = minus(self.soon, amount)
        if at_once:
            self.free = self.soon if settled else minus(self.free, amount)
        if end > self.kept_until:
            self.spare = minus(self.spare, amount)

    def keep(self, job_id: str, until: float, spare: Vector) -> None:
        # When nobody knows when the room will be complete, no job can be sure to end in time.
        self.kept_for, self.kept_until, self.spare = job_id, until if until < math.inf else -math.inf, spare

    def cancel_reservation(self) -> None:
        self.kept_for, self.kept_until = None, math.inf
