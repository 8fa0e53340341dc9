"""Takes away objects that no attempt needs, logs first."""

from collections.abc import Collection

from jobmanager.lifecycle.plan import Delete, KeepLogs, Observed, Plan, Release, pods_among
from jobmanager.model.cluster import Owned, Pod
from jobmanager.model.config import Recovery


def tear_down(plan: Plan, objects: Collection[Owned], seen: Observed, recovery: Recovery) -> None:
    pods = pods_among(objects)
    # A Deployment would replace the replicas that we deleted; they go with it.
    managed = any(each.kind == "Deployment" for each in objects)
    doomed = [
        each
        for each in objects
        if each.delete_by is None and not (managed and isinstance(each, Pod) and each.replica)
    ]
    dead = []
    for pod in pods:
        if (wait := _time_until_forced(pod, seen, recovery)) is not None:
            if wait <= 0:
                dead.append(pod)
            else:
                plan.wake_by(seen.now + wait)
    finished = [pod for pod in pods if pod.held and (pod.stopped or pod in dead)]
    if pods and (doomed or finished):
        plan.actions.append(KeepLogs.of(pods, seen, doomed=True))
    if doomed:
        plan.actions.append(Delete(sorted(doomed, key=lambda each: each.kind not in ("Pod", "Deployment"))))
    if dead:
        plan.actions.append(Delete(dead, force=True))
    if finished:
        plan.actions.append(Release(finished))


def _time_until_forced(pod: Pod, seen: Observed, recovery: Recovery) -> float | None:
    """No kubelet will confirm that a pod on a dead node has stopped. None for any other pod."""
    if pod.delete_by is None or pod.node is None or seen.reachable(pod):
        return None
    node = seen.nodes.get(pod.node)
    deadline = pod.delete_by + recovery.force_delete
    if node and node.silent_since:
        deadline = min(deadline, node.silent_since + recovery.node_lost)
    # After an outage of the API server every node looks silent, until it has had time to report.
    settled = seen.steady_since + min(recovery.force_delete, recovery.node_lost)
    return max(deadline - seen.cluster_now, settled - seen.now)
