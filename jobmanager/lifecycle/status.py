"""Keeps the row of an attempt that goes on true: starting or running, and what is amiss."""

from dataclasses import replace

from jobmanager.lifecycle import moves
from jobmanager.lifecycle.attempt import Findings, LiveAttempt, Standing
from jobmanager.lifecycle.endpoints import tend
from jobmanager.lifecycle.plan import Write
from jobmanager.lifecycle.shortfalls import shortfalls
from jobmanager.model.job import Job, Status


def report(attempt: LiveAttempt, standing: Standing) -> None:
    job, findings, mendable = standing
    # For the operator's log.
    news: list[str] = []
    job = moves.progressed(job, preemptible=job.preemptible, time_limit=job.time_limit)
    if (trouble := job.progress.trouble) and trouble != attempt.progress.trouble:
        news.append(next(each.message for each in findings.values() if each.cause.label == trouble))
    counted = [found.message for name, found in mendable.items() if not attempt.pods[name].delete_by]
    if counted and not attempt.resting():
        replaced = attempt.recent_replacements() + len(counted)
        job = moves.progressed(job, replaced_pods=replaced, replaced_at=attempt.seen.now)
        news += [f"{message}; replacing it" for message in counted]
    if late := attempt.not_up(findings):
        job = _starting(attempt, job, late, news)
    else:
        job = _running(attempt, job, findings, news)
    if job != attempt.job:
        attempt.plan.actions.append(Write(job, "; ".join(news)))


def _starting(attempt: LiveAttempt, job: Job, late: dict[str, str], news: list[str]) -> Job:
    usual = {name: moves.starting(name) for name in attempt.roles}
    others = [] if job.progress.started_at else [text for name, text in usual.items() if name not in late]
    messages = [*late.values(), *others]
    # While all is well the text stays the same, or a large gang's row would be rewritten per pod.
    ordinary = sorted(messages) == sorted(usual.values())
    detail = moves.saying(*(usual.values() if ordinary else messages))
    if not ordinary and not news and detail[0] != next(iter(job.detail), None):
        news.append(messages[0])
    return replace(job, status=Status.SCHEDULING, detail=detail)


def _running(attempt: LiveAttempt, job: Job, findings: Findings, news: list[str]) -> Job:
    seen, size = attempt.seen, len(attempt.roles)
    if job.progress.started_at is None:
        job = moves.progressed(job, started_at=seen.now)
    if job.retries and not attempt.before((job.progress.started_at or 0) + attempt.recovery.healthy_after):
        job = replace(job, retries=0)
    placed = len(attempt.pods) == size and all(pod.node for pod in attempt.pods.values())
    if placed or findings:
        # The pods now say where they are, and a replacement may go anywhere.
        job = moves.progressed(job, roles=tuple(replace(role, nodes=()) for role in job.progress.roles))
    if job.status is not Status.RUNNING:
        news.append("its pod is ready" if size == 1 else f"all {size} pods are ready")
    endpoints = tend(job, attempt.pods, seen)
    attempt.plan.endpoints = endpoints.wanted
    news += endpoints.news
    started = moves.iso(job.progress.started_at or 0)
    notes = [each.message for each in findings.values()][:3]
    notes += shortfalls(job, attempt.all_pods) + endpoints.complaints[:3]
    notes += [seen.advice] if seen.advice else []
    detail = ({"startedAt": started, "message": "\n".join([f"started at: {started}", *notes])},)
    return replace(job, status=Status.RUNNING, detail=detail, endpoints=endpoints.column)
