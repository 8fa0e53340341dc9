"""The `clusterstatus` document that the portal's pages read. The key names are the portal's."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from jobmanager.model.cluster import Node, Pod
from jobmanager.model.names import alias_of
from jobmanager.model.resources import NOTHING, Resources, total
from jobmanager.model.vc import UNLIMITED, Vc, vc_key
from jobmanager.scheduling.inputs import Holding
from jobmanager.scheduling.quotas import Vcs

Document = dict[str, Any]
BySku = Mapping[str, Resources]


class _Use(NamedTuple):
    """Resources of one SKU that a job holds, or a pod (then `job` is None for other people's)."""

    job: Holding | None
    sku: str
    amount: Resources

    @property
    def borrowed(self) -> bool:
        return self.job is not None and self.job.preemptible


def cluster_status(
    nodes: Iterable[Node],
    pods: Iterable[Pod],
    holding: Collection[Holding],
    vcs: Collection[Vc],
    interactive: Collection[str] = (),
) -> Document:
    """`interactive` holds the ids of the jobs that have an endpoint other than TensorBoard."""
    table, jobs = Vcs(vcs), {job.job_id: job for job in holding}
    by_name = {node.name: node for node in sorted(nodes, key=lambda node: node.name)}
    workers = [node for node in by_name.values() if node.labels.get("worker") == "active"]
    skus_by_type = {node.labels.get("gpuType", ""): _sku(node) for node in workers}

    def sku_of(vc: Vc, pool: str) -> str:
        return skus_by_type.get(pool, "") if vc.by_gpu_type else pool

    granted = {
        job.job_id: _Use(job, sku_of(table[job.vc], table.pool_of(job)), job.charge) for job in holding
    }
    unplaced = {job_id: use for job_id, use in granted.items() if not jobs[job_id].stopping}
    on_node: dict[str, list[tuple[str, _Use]]] = defaultdict(list)
    pod_status = []
    for pod in sorted((pod for pod in pods if not pod.stopped), key=lambda pod: (pod.namespace, pod.name)):
        job, node = jobs.get(pod.job_id or ""), by_name.get(pod.node or "")
        use = _Use(job, _sku(node) if node else granted[job.job_id].sku if job else "", pod.requests)
        pod_status.append(_pod_entry(pod, use, node, interactive))
        if node:
            on_node[node.name].append((pod_status[-1]["pod_name"], use))
            if job and (rest := unplaced.get(job.job_id)):
                unplaced[job.job_id] = rest._replace(amount=rest.amount.minus(pod.requests))

    uses = [use for node in workers for _, use in on_node[node.name]]
    pending = [use._replace(amount=_floor(use.amount)) for use in unplaced.values()]
    figures = _cluster_figures(workers, {n.name: [u for _, u in on_node[n.name]] for n in workers}, pending)
    quotas = {
        vc.name: _sum((sku_of(vc, pool), limit) for pool, limit in vc.quota.items())
        for vc in table.known.values()
    }
    vc_uses: dict[str, list[_Use]] = defaultdict(list)
    for job in holding:
        vc_uses[vc_key(job.vc)].append(granted[job.job_id])
    shares = _vc_figures(quotas, {name: _held(vc_uses[vc_key(name)], False) for name in quotas}, figures)

    vc_statuses = {}
    for name in sorted(quotas):
        own = vc_uses[vc_key(name)]
        exposed = _sum((use.sku, use.amount) for use in own if use.job and use.job.job_id in interactive)
        vc_statuses[name] = _summary(shares[name], own) | {
            "vc_name": name,
            "gpu_interactive_used": _portal(exposed)["gpu"],
            "pod_status": [entry for entry in pod_status if vc_key(entry["vc_name"] or "") == vc_key(name)],
        }
    status = _summary(figures, uses + pending) | {"pod_status": pod_status, "vc_statuses": vc_statuses}
    status["available_job_num"] = sum(not job.stopping for job in holding)
    return status | {
        "node_status": [_node_entry(node, on_node[node.name]) for node in by_name.values()],
        "gpu_avaliable": status["gpu_available"],
        "AvaliableJobNum": status["available_job_num"],
    }


def _cluster_figures(
    workers: list[Node], uses: Mapping[str, list[_Use]], pending: list[_Use]
) -> dict[str, BySku]:
    rows: dict[str, list[tuple[str, Resources]]] = defaultdict(list)
    for node in workers:
        used = total(use.amount for use in uses[node.name] if not use.borrowed)
        healthy, overhead = node.ready and not node.cordoned, node.capacity.minus(node.allocatable)
        rows["capacity"].append((_sku(node), node.capacity))
        rows["available"].append((_sku(node), _floor(node.allocatable.minus(used)) if healthy else NOTHING))
        rows["unschedulable"].append((_sku(node), overhead if healthy else node.capacity))
        rows["reserved"].append((_sku(node), overhead if healthy else _floor(node.capacity.minus(used))))
    rows["available"] += [(use.sku, NOTHING.minus(use.amount)) for use in pending if not use.borrowed]
    return {name: _sum(rows[name]) for name in ("capacity", "available", "unschedulable", "reserved")}


def _vc_figures(
    quotas: Mapping[str, BySku], used: Mapping[str, BySku], cluster: Mapping[str, BySku]
) -> dict[str, dict[str, BySku]]:
    """Shares out what the cluster has out of service and available, in proportion to quota."""
    figures: dict[str, dict[str, dict[str, Resources]]] = {
        name: {key: {} for key in cluster} for name in quotas
    }
    for sku in {sku for quota in quotas.values() for sku in quota}:
        names = [name for name in quotas if sku in quotas[name]]
        columns = []
        for resource in range(len(NOTHING)):
            size, reserved, available = (
                max(cluster[key].get(sku, NOTHING)[resource], 0)
                for key in ("capacity", "reserved", "available")
            )
            limits = [size if (q := quotas[name][sku][resource]) >= UNLIMITED else q for name in names]
            left = [q - used[name].get(sku, NOTHING)[resource] for name, q in zip(names, limits, strict=True)]
            lost = [math.ceil(reserved * limit / (sum(limits) or 1)) for limit in limits]
            rooms = [max(0, own - share) for own, share in zip(left, lost, strict=True)]
            free = [min(room, available * room // (sum(rooms) or 1)) for room in rooms]
            columns.append([(q, f, own - f, own - f) for q, own, f in zip(limits, left, free, strict=True)])
        for name, *by_resource in zip(names, *columns, strict=True):
            for key, amounts in zip(cluster, zip(*by_resource, strict=True), strict=True):
                figures[name][key][sku] = Resources(*amounts)
    return {name: dict(each) for name, each in figures.items()}


def _summary(figures: Mapping[str, BySku], uses: list[_Use]) -> Document:
    running = {use.job.job_id for use in uses if use.job and not use.job.stopping}
    return _columns({**figures, "used": _held(uses, False), "preemptable_used": _held(uses, True)}) | {
        "available_job_num": len(running),
        "user_status": _user_entries(uses, False),
        "user_status_preemptable": _user_entries(uses, True),
    }


def _user_entries(uses: list[_Use], borrowed: bool) -> list[Document]:
    by_user: dict[str, list[_Use]] = defaultdict(list)
    for use in uses:
        if use.job and use.borrowed == borrowed:
            by_user[alias_of(use.job.user)].append(use)
    amounts = {alias: _portal(_held(by_user[alias], borrowed)) for alias in sorted(by_user)}
    return [
        {"userName": alias, "userGPU": own["gpu"], "userCPU": own["cpu"], "userMemory": own["memory"]}
        for alias, own in amounts.items()
    ]


def _node_entry(node: Node, pods: list[tuple[str, _Use]]) -> Document:
    uses = [use for _, use in pods]
    sizes = {"capacity": {_sku(node): node.capacity}, "allocatable": {_sku(node): node.allocatable}}
    return _columns({**sizes, "used": _held(uses, False), "preemptable_used": _held(uses, True)}) | {
        "name": node.name,
        "labels": dict(node.labels),
        "gpuType": node.labels.get("gpuType", ""),
        "scheduled_service": sorted(key for key, value in node.labels.items() if value == "active"),
        "InternalIP": node.ip,
        "unschedulable": node.cordoned or not node.ready,
        "pods": [title for title, _ in pods],
        "REPAIR_STATE": node.labels.get("REPAIR_STATE", "IN_SERVICE"),
        "REPAIR_MESSAGE": node.repair_message,
    }


def _pod_entry(pod: Pod, use: _Use, node: Node | None, interactive: Collection[str]) -> Document:
    alias = alias_of(use.job.user) if use.job else None
    own, nothing = _portal({use.sku: use.amount}), _portal({})
    return {
        "name": pod.name,
        "pod_name": f"{pod.name}{f' : {alias}' if alias else ''} (gpu #:{pod.requests.gpu})",
        "job_id": pod.job_id,
        "vc_name": use.job.vc if use.job else None,
        "namespace": pod.namespace,
        "node_name": pod.node,
        "username": alias,
        "preemption_allowed": use.borrowed,
        **(nothing if use.borrowed else own),
        **{f"preemptable_{name}": amount for name, amount in (own if use.borrowed else nothing).items()},
        "gpuType": node.labels.get("gpuType", "") if node else "",
        "gpu_usage": None,
        "is_interactive": pod.job_id in interactive,
    }


def _columns(figures: Mapping[str, BySku]) -> Document:
    return {
        f"{name}_{key}": each for key, by_sku in figures.items() for name, each in _portal(by_sku).items()
    }


def _portal(by_sku: BySku) -> dict[str, dict[str, float]]:
    """GPUs, cores and bytes, never negative."""
    return {
        name: {sku: max(by_sku[sku][index], 0) / unit for sku in sorted(by_sku)}
        for index, (name, unit) in enumerate((("gpu", 1), ("cpu", 1000), ("memory", 1)))
    }


def _held(uses: Iterable[_Use], borrowed: bool) -> BySku:
    return _sum((use.sku, use.amount) for use in uses if use.borrowed == borrowed)


def _sum(amounts: Iterable[tuple[str, Resources]]) -> BySku:
    by_sku = defaultdict(list)
    for sku, amount in amounts:
        by_sku[sku].append(amount)
    return {sku: total(each) for sku, each in by_sku.items()}


def _floor(amount: Resources) -> Resources:
    return Resources(*(max(each, 0) for each in amount))


def _sku(node: Node) -> str:
    return node.labels.get("sku", "")
