"""Every change of a job's status, with the detail that the portal shows for it."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from jobmanager.lifecycle.causes import Blame, Cause, Finding
from jobmanager.lifecycle.endpoints import settled
from jobmanager.lifecycle.plan import Write
from jobmanager.model.cluster import Pod
from jobmanager.model.config import Recovery
from jobmanager.model.job import Attempt, Detail, Job, Progress, Status
from jobmanager.model.params import Pairs
from jobmanager.model.roles import Role

WAITING_FOR_ROOM = "waiting for available resource."
LONGEST_BACKOFF = 300.0
NODES_TO_AVOID = 8


def iso(moment: float) -> str:
    return datetime.fromtimestamp(int(moment), UTC).isoformat()


def saying(*messages: str) -> Detail:
    return tuple({"message": message} for message in messages)


def progressed(job: Job, **changes: Any) -> Job:
    return replace(job, progress=replace(job.progress, **changes))


def hold(job: Job, reason: str) -> Write | None:
    """Tell a waiting job why it waits, unless it knows."""
    setback = job.progress.setback
    detail = saying(f"{reason}\nThe last attempt ended: {setback}" if setback else reason)
    # Writing moves `changedAt`, which until now has stood for the job's place in the queue.
    return (
        None
        if detail == job.detail
        else Write(replace(progressed(job, queued_at=job.queued_at), detail=detail))
    )


def approve(job: Job) -> Write:
    why = "approved" if job.attempt == 0 else "resumed"
    return Write(
        _moved(progressed(job, queued_at=job.queued_at), Status.QUEUED, saying(WAITING_FOR_ROOM)), why
    )


def admit(job: Job, roles: Sequence[Role], sku: str, selector: Pairs, namespace: str, now: float) -> Write:
    assert job.spec
    progress = Progress(
        queued_at=job.queued_at,
        avoid_nodes=job.progress.avoid_nodes,
        own_retries=job.progress.own_retries,
        trial_of=job.progress.trial_of,
        namespace=namespace,
        roles=tuple(roles),
        sku=sku,
        pool_selector=selector,
        peers=job.spec.peers,
        preemptible=job.preemptible,
        time_limit=job.time_limit,
        admitted_at=now,
    )
    after = replace(job, attempt=job.attempt + 1, progress=progress)
    pods = [name for role in roles for name in role.pod_names(job.id)]
    nodes = sorted({node for role in roles for node in role.nodes})
    where = f" on {', '.join(nodes) if len(nodes) <= 4 else f'{len(nodes)} nodes'}" if nodes else ""
    size = f"{_count(sum(role.count for role in roles), 'pod')}, {_count(_gpus(after), 'GPU')}"
    why = f"attempt {after.attempt}, {size}"
    return Write(_moved(after, Status.SCHEDULING, saying(*map(starting, pods))), why + where)


def starting(pod: str) -> str:
    return f"pod {pod} is starting"


def resize(
    job: Job, name: str, count: int, added: Sequence[str], reason: str, beneficiary: str | None
) -> Write:
    """`added` holds the nodes of the new pods, if they are pinned."""

    def resized(role: Role) -> Role:
        kept = (role.node_of(index) or "" for index in range(min(role.count, count)))
        return replace(role, count=count, nodes=(*kept, *added) if added or role.nodes else ())

    roles = tuple(resized(role) if role.name == name else role for role in job.progress.roles)
    return Write(progressed(job, roles=roles, preempted_for=beneficiary), reason)


def preempt(job: Job, pods: Collection[Pod], beneficiary: str, reason: str, now: float) -> Write:
    ended = _record(job, pods, now, Cause.PREEMPTED.label, Blame.NOBODY, reason)
    return Write(_requeued(job, reason, preempted_for=beneficiary), reason, ended)


def refuse(job: Job, problem: str, now: float) -> Write:
    return conclude(replace(job, error=f"ERROR: {problem}"), Status.ERROR, problem, (), now)


def run_out_of_time(job: Job, limit: int) -> Write:
    why = f"running exceed pre-defined {limit}s"
    return Write(replace(job, status=Status.KILLING, error=why), why)


def conclude(job: Job, status: Status, why: str, pods: Collection[Pod], now: float) -> Write:
    """End or pause a job for a reason that is no fault."""
    ended = _record(job, pods, now, status.value, Blame.NOBODY, why)
    return Write(_closed(job, status, why, now), why, ended)


def end_attempt(job: Job, finding: Finding, pods: Collection[Pod], recovery: Recovery, now: float) -> Write:
    """Fail the job or requeue it, as the blame and what is left of its budget say."""
    progress, why = job.progress, finding.message
    marked = finding.node if finding.cause.value.marks_node else None
    ended = _record(job, pods, now, finding.cause.label, finding.blame, finding.in_full(), marked)
    healthy = progress.started_at is not None and now - progress.started_at >= recovery.healthy_after
    retries = (0 if healthy else job.retries) + (finding.blame is Blame.CLUSTER)
    own_retries = progress.own_retries + (finding.blame is Blame.USER)
    job = replace(progressed(job, own_retries=own_retries), retries=retries)

    if finding.blame is Blame.USER and own_retries > (job.spec.params.own_retries if job.spec else 0):
        error = finding.in_full()
        return Write(_closed(replace(job, error=error), Status.FAILED, error, now), why, ended)
    if finding.blame is Blame.CLUSTER and retries >= recovery.max_failures:
        why = f"gave up after {retries} failures; the last: {why}"
        error = f"Cannot submit job! {why}" if finding.cause is Cause.SUBMIT_REFUSED else why
        return Write(_closed(replace(job, error=error), Status.ERROR, why, now), why, ended)

    # A drain or a preemption is over at once; whatever else went wrong may need time.
    failures = {Blame.USER: own_retries, Blame.CLUSTER: retries}.get(finding.blame, job.attempt)
    at_once = finding.cause in (Cause.DRAINED, Cause.PREEMPTED)
    delay = 0.0 if at_once else min(recovery.backoff * 2 ** min(failures - 1, 16), LONGEST_BACKOFF)
    avoid = progress.avoid_nodes
    if finding.node and finding.blame is not Blame.USER and finding.node not in avoid:
        avoid = (*avoid, finding.node)[-NODES_TO_AVOID:]
    spent = f"; failure {retries} of {recovery.max_failures}" if finding.blame is Blame.CLUSTER else ""
    after = _requeued(job, why, not_before=now + delay, avoid_nodes=avoid)
    return Write(after, why + spent + (f", next try in {delay:g} s" if delay else ""), ended)


def _requeued(job: Job, why: str, **changes: Any) -> Job:
    after = progressed(job, setback=why, recorded=True, trouble=None, trouble_since=None, **changes)
    return _moved(after, Status.QUEUED, saying(f"{WAITING_FOR_ROOM}\nThe last attempt ended: {why}"))


def _closed(job: Job, status: Status, why: str, now: float) -> Job:
    began = job.progress.started_at
    # A job of the old manager has its start only in its detail.
    started = (
        iso(began) if began else next((each["startedAt"] for each in job.detail if "startedAt" in each), None)
    )
    lines = [f"started at: {started}"] if started else []
    message = "\n".join([*lines, f"{status} at {iso(now)}. {why}"])
    detail = ({"message": message, "startedAt": started or iso(now), "finishedAt": iso(now)},)
    # A job that is resumed joins the queue anew.
    after = progressed(job, recorded=True, queued_at=None, not_before=None, setback="", preempted_for=None)
    return _moved(after, status, detail)


def _moved(job: Job, status: Status, detail: Detail) -> Job:
    return replace(job, status=status, detail=detail, endpoints=settled(job.endpoints, status))


def _record(
    job: Job,
    pods: Collection[Pod],
    now: float,
    cause: str,
    blame: Blame,
    message: str,
    marked: str | None = None,
) -> Attempt | None:
    progress = job.progress
    if progress.admitted_at is None or progress.recorded:
        return None
    nodes = {pod.node for pod in pods if pod.node} or {node for role in progress.roles for node in role.nodes}
    return Attempt(
        number=job.attempt,
        gpus=_gpus(job),
        nodes=tuple(sorted(nodes)),
        admitted_at=progress.admitted_at,
        started_at=progress.started_at,
        ended_at=now,
        cause=cause,
        blame=blame,
        message=message,
        faulty_node=marked,
    )


def _gpus(job: Job) -> int:
    return sum(role.requests.gpu * role.count for role in job.progress.roles)


def _count(number: int, thing: str) -> str:
    return f"{number} {thing}{'' if number == 1 else 's'}"
