"""What to do about one job, given its row, its objects and the time. Pure: no I/O and no clock."""

from dataclasses import replace

from jobmanager.lifecycle import moves, upkeep
from jobmanager.lifecycle.adoption import adopt, needs_adopting
from jobmanager.lifecycle.attempt import LiveAttempt
from jobmanager.lifecycle.causes import Cause, Finding
from jobmanager.lifecycle.endpoints import settled
from jobmanager.lifecycle.plan import Observed, Plan, Write, pods_among
from jobmanager.lifecycle.status import report
from jobmanager.lifecycle.sweep import decide_sweep
from jobmanager.lifecycle.teardown import tear_down
from jobmanager.lifecycle.verdict import judge
from jobmanager.model.cluster import Pod
from jobmanager.model.config import Manager
from jobmanager.model.job import LAUNCHED, STOPPING, WAITING, Job, Status


def decide(job: Job, seen: Observed, settings: Manager) -> Plan:
    if not job.is_sweep and needs_adopting(job, seen):
        return Plan([adopt(job, seen, settings.namespace)])
    plan = Plan()
    stuck = _stuck(plan, seen)
    if job.status in LAUNCHED and not job.is_sweep:
        _decide_launched(plan, job, seen, settings)
        return plan
    tear_down(plan, seen.objects, seen, settings.recovery)
    if job.is_sweep:
        decide_sweep(plan, job, seen)
        return plan
    write = None
    if job.status in STOPPING:
        write = _decide_stopping(plan, job, seen, stuck)
    elif job.status in WAITING:
        write = _decide_waiting(plan, job, seen, stuck)
    if write is None and job.status not in STOPPING:
        endpoints = settled(job.endpoints, job.status)
        write = None if endpoints == job.endpoints else Write(replace(job, endpoints=endpoints))
    if write:
        plan.actions.append(write)
    return plan


def _decide_launched(plan: Plan, job: Job, seen: Observed, settings: Manager) -> None:
    # Services that we open for an adopted job carry our attempt; what it came with carries none.
    attempts = (job.attempt, None) if job.progress.adopted else (job.attempt,)
    current = [each for each in seen.objects if each.attempt in attempts]
    leftovers = [each for each in seen.objects if each.attempt not in attempts]
    tear_down(plan, leftovers, seen, settings.recovery)
    deadline = max(job.progress.admitted_at or 0, seen.steady_since) + settings.recovery.start_timeout
    if job.progress.created_at is not None:
        timeout = job.spec and job.spec.start_timeout
        recovery = replace(settings.recovery, start_timeout=timeout) if timeout else settings.recovery
        attempt = LiveAttempt(job, current, seen, recovery, plan)
        if standing := judge(attempt):
            report(attempt, standing)
            upkeep.keep_up(attempt, standing.mendable)
    elif job.problem:
        plan.actions.append(moves.refuse(job, job.problem, seen.now))
    elif seen.now >= deadline and not pods_among(current):
        why = "its pods could not be created in time; the manager's log says why"
        stalled = Finding(Cause.UNSCHEDULABLE, why)
        plan.actions.append(moves.end_attempt(job, stalled, (), settings.recovery, seen.now))
    elif leftovers:
        plan.wake_by(deadline if deadline > seen.now else None)
    else:
        plan.actions.append(upkeep.launch(job, seen))


def _decide_stopping(plan: Plan, job: Job, seen: Observed, stuck: list[Pod]) -> Write | None:
    pods = pods_among(seen.objects)
    live = [pod for pod in pods if not pod.stopped]
    stuck = [pod for pod in stuck if not pod.stopped]
    if len(stuck) < len(live) or (plan.actions and not stuck):
        return None
    status = Status.KILLED if job.status is Status.KILLING else Status.PAUSED
    why = (job.error if status is Status.KILLED else seen.advice) or "on request"
    why += f"; pod {stuck[0].name} is stuck terminating on node {stuck[0].node}" if stuck else ""
    return moves.conclude(job, status, why, [*seen.vanished.values(), *pods], seen.now)


def _decide_waiting(plan: Plan, job: Job, seen: Observed, stuck: list[Pod]) -> Write | None:
    if job.problem:
        return moves.refuse(job, job.problem, seen.now)
    if (job.progress.not_before or 0) > seen.now:
        plan.wake_by(job.progress.not_before)
    if stuck:
        pod = stuck[0]
        return moves.hold(job, f"pod {pod.name} is stuck terminating on node {pod.node}; tell an operator.")
    return None


def _stuck(plan: Plan, seen: Observed) -> list[Pod]:
    waits = [(pod, pod.stuck_from - seen.cluster_now) for pod in pods_among(seen.objects) if pod.delete_by]
    plan.wake_by(min((seen.now + wait for _, wait in waits if wait > 0), default=None))
    return [pod for pod, wait in waits if wait <= 0]
