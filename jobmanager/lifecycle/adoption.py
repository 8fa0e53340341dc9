"""Takes over pods that the row knows nothing of: the old manager's, or ours after a restored backup."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from jobmanager.lifecycle.plan import Observed, Write, pods_among
from jobmanager.model.cluster import Pod
from jobmanager.model.job import LAUNCHED, WAITING, Job, Progress, Status
from jobmanager.model.resources import NOTHING
from jobmanager.model.roles import OnLoss, Role


def needs_adopting(job: Job, seen: Observed) -> bool:
    progress = job.progress
    if job.status not in LAUNCHED:
        return (job.status in WAITING or job.status is Status.PAUSED) and _newest(job, seen) > job.attempt
    if _newest(job, seen) > job.attempt or progress.admitted_at is None or progress.recorded:
        return True
    # The operator went back to the old manager, which launched the job anew, and then returned to us.
    # Until our own pods have been made, though, such a pod is a leftover that the cache showed late.
    attempts = {pod.attempt for pod in pods_among(seen.objects)}
    return progress.created_at is not None and not progress.adopted and attempts == {None}


def adopt(job: Job, seen: Observed, namespace: str) -> Write:
    attempt = _newest(job, seen)
    pods = [pod for pod in pods_among(seen.objects) if not pod.replica]
    # Our own pods, if the row is older than they are or has lost its `managerState`.
    ours = [pod for pod in pods if pod.attempt == attempt]
    pods = ours or pods
    progress = Progress(
        queued_at=job.queued_at,
        trial_of=job.progress.trial_of,
        own_retries=job.progress.own_retries,
        namespace=pods[0].namespace if pods else namespace,
        roles=_roles(job, pods, seen),
        sku=job.spec.params.sku if job.spec else None,
        peers=bool(ours and job.spec and job.spec.peers),
        adopted=not ours,
        admitted_at=seen.now,
        created_at=seen.now,
        started_at=_started_at(job, seen.now) if job.status is Status.RUNNING else None,
    )
    status = job.status if job.status in LAUNCHED else Status.SCHEDULING
    after = replace(job, status=status, progress=progress, attempt=attempt + (not ours))
    return Write(after, f"adopted with its {len(pods)} pod(s)")


def _newest(job: Job, seen: Observed) -> int:
    """The row is written before any pod is made, so pods of a later attempt prove it out of date."""
    staying = (pod for pod in pods_among(seen.objects) if not pod.delete_by and not pod.replica)
    return max([job.attempt, *(pod.attempt or 0 for pod in staying)])


def _roles(job: Job, pods: Sequence[Pod], seen: Observed) -> tuple[Role, ...]:
    declared = job.spec.roles if job.spec else ()
    if declared and {pod.name for pod in pods} <= {
        name for role in declared for name in role.pod_names(job.id)
    }:
        replicas = next((each.replicas for each in seen.objects if each.kind == "Deployment"), None) or 0
        return tuple(
            replace(role, count=replicas) if role.on_loss is OnLoss.DEPLOYMENT else role for role in declared
        )
    # The row does not describe these pods, so each stands for itself.
    any_leader = any(pod.role in ("master", "ps") for pod in pods)
    return tuple(
        Role(
            name=pod.name,
            requests=pod.requests,
            suffix=pod.name.removeprefix(job.id),
            decides=pod.role in ("master", "ps") or not any_leader,
        )
        for pod in pods
    ) or (Role(name="master", requests=NOTHING),)


def _started_at(job: Job, now: float) -> float:
    try:
        written = datetime.fromisoformat(job.detail[0]["startedAt"])
    except (IndexError, KeyError, TypeError, ValueError):
        return now
    return min(written.replace(tzinfo=written.tzinfo or UTC).timestamp(), now)
