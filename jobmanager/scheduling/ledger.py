"""The nodes, for the length of one decision: what is free on each, who is there, and who may use it."""

import bisect
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from jobmanager.model.config import Toleration, barring
from jobmanager.model.policy import Policy
from jobmanager.model.resources import NOTHING, Resources, total
from jobmanager.model.vc import UNLIMITED, Vc
from jobmanager.scheduling.inputs import Demand, Group, Holding, Node, Placement, Snapshot
from jobmanager.scheduling.quotas import Vcs
from jobmanager.scheduling.room import Room, Vector, plus

_RANK = attrgetter("rank")


class Slot(Room):
    """One node."""

    __slots__ = ("busy_until", "node", "rank")

    def __init__(self, node: Node, free: Vector) -> None:
        super().__init__(free)
        self.node = node
        self.busy_until = -math.inf

    def update_rank(self) -> None:
        # Best fit; among equals, the node that stays busy longest, so that the others can empty.
        gpus = max(self.soon[0], 0) if self.node.allocatable.gpu else -1
        self.rank = (gpus, -self.busy_until, self.node.name)


class Pods(NamedTuple):
    group: Group
    each: Vector


# Each pod of a job, with its node.
Seats = list[tuple[Slot, Pods]]


@dataclass(eq=False)
class Shape:
    """A demand in the ledger's terms."""

    pods: list[Pods]  # the largest first
    labels: Mapping[str, str]  # that a node must have
    matching: frozenset[Slot]  # the nodes that it could use if all were in service
    usable: frozenset[Slot]


class Ledger:
    """In quota-only mode each pool is one large node, as large as all quotas in it together."""

    def __init__(self, snapshot: Snapshot, vcs: Vcs, policy: Policy) -> None:
        self._vcs, self.places_pods, self.rack_label = vcs, policy.places_pods, policy.rack_label
        nodes = snapshot.nodes if self.places_pods else _pools_as_nodes(snapshot, vcs)
        self._nodes = snapshot.nodes
        self.extras = sorted({name for node in nodes for name in node.free_extra})
        self.slots = {
            node.name: Slot(node, (*node.free, node.free_pods, *self._extra(node.free_extra)))
            for node in nodes
        }
        self._shapes: dict[tuple[int, str, bool], Shape] = {}
        self._pods: dict[Group, Pods] = {}
        self._selected: dict[object, tuple[frozenset[Slot], frozenset[Slot]]] = {}
        # All but those that are stopping or have just been told to give way.
        self.tenants: dict[str, Holding] = {}
        for job in snapshot.holding:
            if job.stopping or job.demand.elastic:
                for slot, pods in self.seats_of(job, leaving=True):
                    slot.soon = plus(slot.soon, pods.each)
            if not job.stopping:
                self.move_in(job)
        for slot in self.slots.values():
            slot.update_rank()
        self.is_freeing = any(slot.soon is not slot.free for slot in self.slots.values())
        self._ranked = sorted(self.slots.values(), key=_RANK)

    def move_in(self, job: Holding) -> None:
        self.tenants[job.job_id] = job
        if not self.places_pods:
            return
        end = job.ends_by
        for names in job.nodes.values():
            for name in names:
                if (slot := self.slots.get(name)) and end > slot.busy_until:
                    slot.busy_until = end

    def seats_of(self, job: Holding, *, leaving: bool = False) -> Seats:
        """The job's pods that stay, or else those that are on their way out."""
        placement = self._placement_of(job)
        seats: Seats = []
        for group in job.demand.groups:
            names, staying = placement.get(group.name, ()), 0 if job.stopping else job.replicas(group)
            chosen, pods = names[staying:] if leaving else names[:staying], self.pods_of(group)
            seats += [(self.slots[name], pods) for name in chosen if name in self.slots]
        return seats

    def ranked(self, gpus: int) -> Iterator[Slot]:
        """The nodes that may soon have this many GPUs free, the tightest first."""
        start = bisect.bisect_left(self._ranked, (gpus,), key=_RANK) if gpus else 0
        return map(self._ranked.__getitem__, range(start, len(self._ranked)))

    def take(self, seats: Seats, end: float, *, at_once: bool) -> None:
        for slot, pods in seats:
            slot.take(pods.each, end, at_once=at_once)
            self._rerank(slot)

    def release(self, seats: Seats) -> None:
        self.is_freeing = True
        for slot, pods in seats:
            slot.soon = plus(slot.soon, pods.each)
            self._rerank(slot)

    def when_empty(self, slot: Slot) -> Vector:
        offered = dict.fromkeys(slot.node.free_extra, UNLIMITED)
        return (*slot.node.allocatable, UNLIMITED, *self._extra(offered))

    def pods_of(self, group: Group) -> Pods:
        if group not in self._pods:
            self._pods[group] = Pods(group, (*group.each, 1, *self._extra(dict(group.extra))))
        return self._pods[group]

    def shape_of(self, demand: Demand, vc: Vc, pool: str) -> Shape:
        key = (id(demand), pool, vc.by_gpu_type)
        if key not in self._shapes:
            labels = (*demand.selector, *self.pool_selector(demand, vc, pool).items())
            extra = frozenset(name for group in demand.groups for name, count in group.extra if count)
            wish = (labels, demand.tolerations, extra, pool)
            if wish not in self._selected:
                self._selected[wish] = self._select(*wish)
            pods = [self.pods_of(group) for group in demand.groups if group.replicas]
            pods.sort(key=attrgetter("each"), reverse=True)
            self._shapes[key] = Shape(pods, dict(labels), *self._selected[wish])
        return self._shapes[key]

    def pool_selector(self, demand: Demand, vc: Vc, pool: str) -> dict[str, str]:
        if not vc.by_gpu_type:
            return {"sku": pool}
        typed = {"gpuType": pool} if demand.total.gpu and self._has_gpu_types else {}
        return typed | ({"sku": demand.sku} if demand.sku else {})

    @cached_property
    def _has_gpu_types(self) -> bool:
        return any("gpuType" in node.labels for node in self._nodes)

    def _select(
        self,
        labels: tuple[tuple[str, str], ...],
        tolerations: tuple[Toleration, ...],
        extra: frozenset[str],
        pool: str,
    ) -> tuple[frozenset[Slot], frozenset[Slot]]:
        slots = list(self.slots.values())
        if not self.places_pods:
            own = frozenset(slot for slot in slots if slot.node.name == pool)
            return own, own
        for key, value in labels:
            slots = [slot for slot in slots if slot.node.labels.get(key, "") == value]
        if not extra.issubset(self.extras):
            slots = []
        barred = {slot: barring(slot.node.taints, tolerations) for slot in slots if slot.node.taints}
        # Kubernetes sets and lifts its own taints as a node's health changes.
        lasting = [s for s, keys in barred.items() if any("node.kubernetes.io/" not in key for key in keys)]
        usable = [slot for slot in slots if slot.node.schedulable and not barred.get(slot)]
        return frozenset(slots).difference(lasting), frozenset(usable)

    def _extra(self, amounts: Mapping[str, int]) -> list[int]:
        return [amounts.get(name, 0) for name in self.extras]

    def _placement_of(self, job: Holding) -> Placement:
        if self.places_pods:
            return job.nodes
        pool = (self._vcs.pool_of(job),)
        return {group.name: pool * job.charged_replicas(group) for group in job.demand.groups}

    def _rerank(self, slot: Slot) -> None:
        del self._ranked[bisect.bisect_left(self._ranked, slot.rank, key=_RANK)]
        slot.update_rank()
        bisect.insort(self._ranked, slot, key=_RANK)


def _pools_as_nodes(snapshot: Snapshot, vcs: Vcs) -> list[Node]:
    unusable = {name for name in {job.vc for job in snapshot.holding} if vcs[name].problem}
    charges: dict[str, list[Resources]] = {pool: [] for vc in snapshot.vcs for pool in vc.quota}
    for job in snapshot.holding:
        # A VC whose row is unusable adds no quota, so what it runs must not come out of the others'.
        if job.preemptible or job.vc not in unusable:
            charges.get(vcs.pool_of(job), []).append(job.charge)
    sizes = {pool: total(vc.quota.get(pool, NOTHING) for vc in snapshot.vcs) for pool in charges}
    return [
        Node(pool, size, size.minus(total(charges[pool])), free_pods=UNLIMITED)
        for pool, size in sizes.items()
    ]
