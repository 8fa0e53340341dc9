"""Keeps a live attempt's objects as its roles describe them."""

from collections.abc import Collection, Mapping

from jobmanager.lifecycle.attempt import Findings, LiveAttempt
from jobmanager.lifecycle.endpoints import PORTS
from jobmanager.lifecycle.plan import Annotate, Launch, Observed, Plan, PublishPeers, Scale
from jobmanager.lifecycle.teardown import tear_down
from jobmanager.model.cluster import Owned, Pod
from jobmanager.model.job import Job
from jobmanager.model.names import PEERS_ANNOTATION, deployment_name, digest
from jobmanager.model.roles import OnLoss, Peer


def keep_up(attempt: LiveAttempt, mendable: Findings) -> None:
    job, roles, pods, plan, seen = attempt.job, attempt.roles, attempt.pods, attempt.plan, attempt.seen
    resting = attempt.resting()
    surplus = [pod for pod in attempt.all_pods if not pod.replica and pod.name not in roles and pod.held]
    broken = [pods[name] for name in mendable if not resting or pods[name].delete_by]
    # Kubernetes has given these up, but never removes them from a dead node.
    stranded = [pod for pod in attempt.all_pods if pod.replica and pod.delete_by and not seen.reachable(pod)]
    tear_down(plan, surplus + broken + stranded, seen, attempt.recovery)
    missing = [name for name, role in roles.items() if name not in pods and attempt.replaceable(role)]
    if missing and not resting and not attempt.cache_may_lag():
        plan.actions.append(launch(job, seen, frozenset(missing)))
    _keep_deployment(plan, job, attempt.objects, seen)
    if job.progress.peers:
        _tell_peers(plan, job, pods)
    quiet = {name for name, role in roles.items() if not role.runs_command}
    plan.printing = [
        pod for pod in attempt.all_pods if pod.started and pod.name not in quiet and seen.reachable(pod)
    ]


def launch(job: Job, seen: Observed, only: frozenset[str] | None = None) -> Launch:
    """Under host networking, each pod's sshd gets a port that no known pod on its node has."""
    if not job.spec or not job.spec.params.host_network:
        return Launch({}, only)
    ports: dict[str, int] = {}
    taken: dict[str | None, Collection[int]] = {}
    # Each attempt starts elsewhere, in case something outside Kubernetes held a port of the last one.
    start = int(digest(f"{job.id}/{job.attempt}"), 16)
    candidates = (PORTS[(start + step) % len(PORTS)] for step in range(len(PORTS)))
    for role in job.progress.roles:
        for index, name in enumerate(role.pod_names(job.id)):
            node = role.node_of(index)
            if node not in taken:
                taken[node] = seen.host_ports(node)
            ports[name] = next((port for port in candidates if port not in taken[node]), PORTS[0])
    return Launch(ports, only)


def _tell_peers(plan: Plan, job: Job, pods: Mapping[str, Pod]) -> None:
    """One shared list and one small patch per pod, so that the cost is linear in the gang's size."""
    places = [
        (role, index, pods.get(name))
        for role in job.progress.roles
        for index, name in enumerate(role.pod_names(job.id))
    ]
    peers = [
        Peer(role.name, index, role.host_name(index), pod.ip, pod.ssh_port)
        for role, index, pod in places
        if pod and pod.ip
    ]
    if len(peers) < len(places) and job.progress.started_at is None:
        return
    version = digest(repr(peers))
    # Any change to a pod makes its kubelet refresh the mounted list at once.
    if behind := [pod for pod in pods.values() if pod.ip and pod.peers != version and not pod.exit]:
        plan.actions += [PublishPeers(peers), Annotate(behind, PEERS_ANNOTATION, version)]


def _keep_deployment(plan: Plan, job: Job, objects: Collection[Owned], seen: Observed) -> None:
    role = next((role for role in job.progress.roles if role.on_loss is OnLoss.DEPLOYMENT), None)
    deployment = next((each for each in objects if each.kind == "Deployment"), None)
    if role and deployment and deployment.replicas != role.count:
        plan.actions.append(Scale(deployment, role.count))
    elif role and not deployment and job.progress.started_at and not (job.problem or job.progress.adopted):
        plan.actions.append(launch(job, seen, frozenset({deployment_name(job.id)})))
