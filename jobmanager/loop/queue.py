"""The scheduler's view, kept up one job and one node at a time so that a decision rebuilds nothing."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from jobmanager.lifecycle.plan import pods_among
from jobmanager.model import cluster
from jobmanager.model.cluster import Owned, Pod
from jobmanager.model.config import Config
from jobmanager.model.job import LAUNCHED, Job, Status
from jobmanager.model.resources import total
from jobmanager.model.roles import OnLoss, Role
from jobmanager.model.vc import Vc
from jobmanager.scheduling.inputs import Demand, Group, Holding, Node, Request, Snapshot, Waiting


@lru_cache(maxsize=65536)
def _shared(demand: Demand) -> Demand:
    """The scheduler judges jobs that share one instance only once."""
    return demand


def demand_of(job: Job, roles: Sequence[Role], config: Config) -> Demand:
    params, pods = job.spec and job.spec.params, config.manager.pods
    sku = params.sku if params else job.progress.sku
    extra = tuple(sorted(pods.extra_resources.get(job.progress.sku or sku or "", {}).items()))
    groups = (
        Group(
            role.name,
            role.count,
            role.requests,
            extra if role.requests.gpu else (),
            pinned=role.on_loss is not OnLoss.DEPLOYMENT,
            minimum=role.minimum,
            spread=role.spread,
        )
        for role in roles
    )
    gpu_type = params.gpu_type or None if params else None
    selector = job.spec.node_selector if job.spec else ()
    return _shared(Demand(tuple(groups), sku, gpu_type, selector, pods.tolerations))


def _facts(job: Job, roles: Sequence[Role], config: Config) -> dict[str, Any]:
    return {
        "job_id": job.id,
        "user": job.user,
        "vc": job.vc,
        "demand": demand_of(job, roles, config),
        # Rows inserted by one statement share a time; their order is that of the table.
        "queued_at": job.queued_at + job.row_id % 100_000 * 1e-6,
        "priority": job.priority,
        "preemptible": job.preemptible,
        "time_limit": job.time_limit,
        "preempted_for": job.progress.preempted_for,
    }


def waiting_of(job: Job, config: Config) -> Waiting:
    assert job.spec
    return Waiting(**_facts(job, job.spec.roles, config), avoid=frozenset(job.progress.avoid_nodes))


def holding_of(job: Job, pods: Collection[Pod], config: Config) -> tuple[Holding, list[tuple[str, Group]]]:
    """What the job holds; and the room that it has been promised, on nodes where it has no pod yet."""
    progress, declared = job.progress, job.spec.roles if job.spec else ()
    # A job of the old manager holds what it asks for, until it has been adopted.
    granted = progress.roles or declared
    facts = _facts(job, [_as_asked(job, role, declared) for role in granted], config)
    launched = job.status in LAUNCHED
    by_name = {pod.name: pod for pod in pods}
    present = sorted(
        (pod for pod in pods if pod.node and not pod.stopped),
        key=lambda pod: bool(pod.delete_by) or pod.name in progress.leaving,
    )
    nodes: dict[str, tuple[str, ...]] = {}
    unplaced: dict[str, int] = {}
    promised: list[tuple[str, Group]] = []
    for role, group in zip(granted, facts["demand"].groups, strict=True):
        # In the order of their indices, since the last are the first to go.
        places: dict[str, str | None] = {}
        for index, name in enumerate(role.pod_names(job.id) if launched else ()):
            pod = by_name.get(name)
            if pod and pod.node:
                places[name] = None if pod.stopped else pod.node
            elif node := role.node_of(index):
                places[name] = node
                promised.append((node, group))
        places |= {pod.name: pod.node for pod in present if role.name in (pod.role, pod.name)}
        nodes[role.name] = tuple(filter(None, places.values()))
        # A pod that failed will be replaced; one that succeeded needs no more room.
        done = sum(pod.phase == "Succeeded" for name in places if (pod := by_name.get(name)))
        mended = launched and role.on_loss is not OnLoss.RESTART_JOB
        if mended and (missing := role.count - done - len(nodes[role.name])) > 0:
            unplaced[role.name] = missing
    holding = Holding(
        **facts,
        started_at=progress.started_at or progress.admitted_at or job.changed_at,
        nodes=nodes,
        unplaced=unplaced,
        pool=progress.sku,
        granted={role.name: role.count for role in granted},
        stopping=job.status not in LAUNCHED,
    )
    return holding, promised


def _as_asked(job: Job, role: Role, declared: Sequence[Role]) -> Role:
    """An elastic role at the size that its row now asks for. No pod is added for a row with a problem."""
    asked = next((each for each in declared if each.name == role.name), role)
    if role.minimum is None or asked.minimum is None or (job.problem and asked.count > role.count):
        return role
    return replace(role, count=asked.count, minimum=asked.minimum)


class Queue:
    def __init__(self, config: Config, cluster_clock: Callable[[], float]) -> None:
        self.config, self._cluster_clock = config, cluster_clock
        self.unapproved: dict[str, Waiting] = {}
        self.waiting: dict[str, Waiting] = {}
        # Queued, but backing off or still clearing away the last attempt.
        self.resting: dict[str, Request] = {}
        self.holding: dict[str, Holding] = {}
        self.nodes: dict[str, Node] = {}
        self.vcs: list[Vc] = []
        self.set_aside: frozenset[str] = frozenset()
        # Whether a new decision could differ from the last.
        self.changed = True
        self._promises: defaultdict[str, dict[str, list[Group]]] = defaultdict(dict)
        self._promised_on: dict[str, set[str]] = {}
        self._stale_nodes: set[str] = set()

    def set_job(self, job_id: str, job: Job | None, objects: Collection[Owned], now: float) -> None:
        # A stuck pod takes room as a stranger's does: nobody pays for it, and nobody waits for it to go.
        cluster_now = self._cluster_clock()
        own = [each for each in objects if each.stuck_from > cluster_now]
        pods = pods_among(own)
        job = None if job is None or job.is_sweep else job
        holding = None
        promised: list[tuple[str, Group]] = []
        if job and _holds(job, pods, own):
            holding, promised = holding_of(job, pods, self.config)
        asking = None
        if job and job.spec and not job.problem and job.status in (Status.UNAPPROVED, Status.QUEUED):
            asking = waiting_of(job, self.config)
        queued = job is not None and job.status is Status.QUEUED
        ready = job is not None and not objects and (job.progress.not_before or 0) <= now
        self._put(self.holding, job_id, holding)
        self._put(self.unapproved, job_id, None if queued else asking)
        self._put(self.waiting, job_id, asking if queued and ready else None)
        self._put(self.resting, job_id, asking if queued and not ready else None)
        for name in self._promised_on.pop(job_id, ()):
            del self._promises[name][job_id]
            self._stale_nodes.add(name)
        for name, group in promised:
            self._promises[name].setdefault(job_id, []).append(group)
            self._promised_on.setdefault(job_id, set()).add(name)
            self._stale_nodes.add(name)

    def set_vcs(self, vcs: list[Vc]) -> None:
        self.changed |= vcs != self.vcs
        self.vcs = vcs

    def set_nodes_aside(self, names: frozenset[str]) -> None:
        self._stale_nodes |= names ^ self.set_aside
        self.set_aside = names

    def touch_nodes(self, names: Iterable[str]) -> None:
        self._stale_nodes.update(names)

    def recount(self, nodes: Mapping[str, cluster.Node], pods: Mapping[str, Mapping[Any, Pod]]) -> None:
        """Work out the free room on the nodes where something has changed."""
        for name in self._stale_nodes:
            node = nodes.get(name)
            self._put(self.nodes, name, node and self._with_room(node, pods.get(name, {}).values()))
        self._stale_nodes.clear()

    def gpus(self) -> tuple[int, int]:
        """How many our jobs hold, and how many the nodes that they may use have."""
        ours = (node for node in self.nodes.values() if self.config.manager.pods.may_use(node.labels))
        return sum(job.charge.gpu for job in self.holding.values()), sum(
            node.allocatable.gpu for node in ours
        )

    def snapshot(self, usage: Mapping[str, float]) -> Snapshot:
        """A copy, which another thread may read."""
        waiting, holding = list(self.waiting.values()), list(self.holding.values())
        return Snapshot(list(self.nodes.values()), self.vcs, waiting, holding, usage)

    def _with_room(self, node: cluster.Node, pods: Collection[Pod]) -> Node:
        promised = [group for groups in self._promises.get(node.name, {}).values() for group in groups]
        taken = [(pod.requests, pod.extra) for pod in pods] + [
            (group.each, group.extra) for group in promised
        ]
        extra = Counter(dict(node.extra))
        for _, amounts in taken:
            if amounts:
                extra.subtract(dict(amounts))
        return Node(
            name=node.name,
            allocatable=node.allocatable,
            free=node.allocatable.minus(total([requests for requests, _ in taken])),
            labels=node.labels,
            taints=node.taints,
            schedulable=node.ready and not node.cordoned and node.name not in self.set_aside,
            free_pods=node.pod_slots - len(taken),
            free_extra=dict(extra),
        )

    def _put(self, records: dict[str, Any], name: str, record: object) -> None:
        self.changed |= records.get(name) != record
        if record is None:
            records.pop(name, None)
        else:
            records[name] = record


def _holds(job: Job, pods: Collection[Pod], objects: Collection[Owned]) -> bool:
    if not job.progress.roles and not job.spec:
        return False
    # A victim stays in view throughout, since it is what keeps the freed room for its beneficiary.
    making_way = job.progress.preempted_for is not None and bool(objects)
    return job.status in LAUNCHED or making_way or any(not pod.stopped for pod in pods)
