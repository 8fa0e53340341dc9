"""A sweep's own row: it adds trials, passes on kills and pauses, and sums up. It has no pods."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from jobmanager.lifecycle import moves
from jobmanager.lifecycle.plan import AddTrials, GatherLogs, MoveTrials, Observed, Plan, Write
from jobmanager.model.job import ACTIVE, ENDED, LAUNCHED, WAITING, Job, Status, Trial
from jobmanager.model.sweep import trial_id

FAILURES_SHOWN = 5


def decide_sweep(plan: Plan, job: Job, seen: Observed) -> None:
    if job.progress.trials:
        _follow_trials(plan, job, seen)
    elif job.problem:
        plan.actions.append(moves.refuse(job, job.problem, seen.now))
    else:
        assert job.spec and job.spec.sweep
        count = len(job.spec.sweep.values())
        planned = replace(moves.progressed(job, trials=count), status=Status.QUEUED)
        plan.actions.append(Write(planned, f"a sweep of {count} trials"))


def _follow_trials(plan: Plan, job: Job, seen: Observed) -> None:
    trials = seen.trials.values()
    open_trials = [trial for trial in trials if trial.status not in ENDED]

    def move(statuses: Collection[Status], to: Status) -> None:
        if moved := [trial for trial in trials if trial.status in statuses]:
            plan.actions.append(MoveTrials(moved, to))

    def conclude(after: Job, status: Status) -> None:
        plan.actions += [
            GatherLogs(list(trials)),
            moves.conclude(after, status, _summary(job, seen), (), seen.now),
        ]

    if job.status is Status.KILLING:
        move(set(Status) - ENDED - {Status.KILLING}, Status.KILLING)
        if not open_trials:
            conclude(job, Status.KILLED)
    elif job.status is Status.PAUSING:
        move(WAITING | LAUNCHED, Status.PAUSING)
        if not any(trial.status in ACTIVE for trial in trials):
            conclude(job, Status.PAUSED)
    elif job.status is Status.UNAPPROVED:
        move({Status.PAUSED}, Status.UNAPPROVED)
        plan.actions.append(Write(replace(job, status=Status.QUEUED), "resumed"))
    elif job.status in ACTIVE:
        due = _due(job, seen, len(open_trials))
        if due or open_trials:
            plan.actions += [AddTrials(due)] if due else []
            _report(plan, job, seen)
        elif sum(trial.status is Status.FINISHED for trial in trials) == job.progress.trials:
            conclude(job, Status.FINISHED)
        else:
            conclude(replace(job, error=_summary(job, seen)), Status.FAILED)


def _due(job: Job, seen: Observed, unfinished: int) -> dict[int, str]:
    """The values of the trials to add now, by index."""
    if not job.spec or not job.spec.sweep:
        return {}
    values = enumerate(job.spec.sweep.values()[: job.progress.trials])
    missing = [(index, value) for index, value in values if trial_id(job.id, index) not in seen.trials]
    return dict(missing[: max(job.spec.sweep.parallel - unfinished, 0)])


def _report(plan: Plan, job: Job, seen: Observed) -> None:
    trials = seen.trials.values()
    begun = any(trial.status is Status.RUNNING or trial.status in ENDED for trial in trials)
    after = replace(job, detail=moves.saying(_summary(job, seen)))
    if begun:
        started = job.progress.started_at or seen.now
        detail = ({"startedAt": moves.iso(started), "message": _summary(job, seen)},)
        after = replace(moves.progressed(job, started_at=started), status=Status.RUNNING, detail=detail)
    if after != job:
        why = "its first trial has started" if after.status is not job.status else ""
        plan.actions += [GatherLogs(list(trials)), Write(after, why)]


def _summary(job: Job, seen: Observed) -> str:
    trials = seen.trials.values()
    counts = Counter(trial.status for trial in trials)
    parts = [f"{counts[status]} {status}" for status in Status if counts[status]]
    if unstarted := job.progress.trials - len(trials):
        parts.append(f"{unstarted} not started")
    failures = [_failure(trial) for trial in trials if trial.status in (Status.FAILED, Status.ERROR)]
    return "\n".join([f"{job.progress.trials} trials: {', '.join(parts)}", *failures[:FAILURES_SHOWN]])


def _failure(trial: Trial) -> str:
    first_line = trial.error.partition("\n")[0]
    return f"{trial.name}: {first_line}"
