"""Weighs the evidence and the timers of a launched attempt: is it over?"""

from jobmanager.lifecycle import moves
from jobmanager.lifecycle.attempt import Findings, LiveAttempt, Standing
from jobmanager.lifecycle.causes import Blame, Cause, Finding
from jobmanager.lifecycle.evidence import examine, succeeded
from jobmanager.lifecycle.plan import ConfirmGone, KeepLogs, Write
from jobmanager.model.job import Job, Status

DEBUG_HOLD = 60.0


def judge(attempt: LiveAttempt) -> Standing | None:
    """Plans the end of an attempt that is over, and then returns None."""
    deciders = [attempt.evidence.get(name) for name, role in attempt.roles.items() if role.decides]
    if all(pod and succeeded(pod) for pod in deciders):
        why = "the command exited with code 0"
        _end(attempt, moves.conclude(attempt.job, Status.FINISHED, why, attempt.all_pods, attempt.seen.now))
        return None
    findings = {name: found for name in attempt.roles if (found := _examine(attempt, name))}
    troubled = _with_trouble(attempt, findings)
    fatal = {name: found for name, found in findings.items() if _overdue(attempt, found, troubled)}
    mendable = {name: found for name, found in fatal.items() if _mendable(attempt, name, found)}
    if len(fatal) > len(mendable):
        _fail(attempt, {name: found for name, found in findings.items() if name not in mendable}, fatal)
        return None
    if ending := _out_of_time(attempt, findings):
        _end(attempt, ending)
        return None
    return Standing(troubled, findings, mendable)


def _examine(attempt: LiveAttempt, name: str) -> Finding | None:
    role, pod = attempt.roles[name], attempt.evidence.get(name)
    found = examine(pod, attempt.seen, attempt.progress.trouble) if pod else None
    if name in attempt.pods or found or (pod and succeeded(pod)):
        # A pod that we did not pin may be waiting for an autoscaler.
        patient = found and found.cause is Cause.UNSCHEDULABLE and not role.nodes
        return None if patient else found
    if attempt.replaceable(role) or attempt.cache_may_lag():
        return None
    return Finding(Cause.POD_LOST, f"pod {name} has disappeared")


def _with_trouble(attempt: LiveAttempt, findings: Findings) -> Job:
    """The job, with the start of its most pressing trouble noted, so that a restart keeps the timer."""
    job, recovery = attempt.job, attempt.recovery
    borne = [(wait, found) for found in findings.values() if (wait := found.cause.value.patience(recovery))]
    if not borne:
        return moves.progressed(job, trouble=None, trouble_since=None)
    _, worst = min(borne, key=lambda pair: pair[0] - pair[1].age)
    if worst.cause.label == job.progress.trouble:
        return job
    return moves.progressed(job, trouble=worst.cause.label, trouble_since=attempt.seen.now - worst.age)


def _overdue(attempt: LiveAttempt, found: Finding, troubled: Job) -> bool:
    if not (patience := found.cause.value.patience(attempt.recovery)):
        return True
    if found.cause.label != troubled.progress.trouble:
        return False
    return not attempt.before(max(troubled.progress.trouble_since or 0, attempt.seen.steady_since) + patience)


def _mendable(attempt: LiveAttempt, name: str, found: Finding) -> bool:
    role = attempt.roles[name]
    crashed = found.cause in (Cause.EXIT_CODE, Cause.SIGNAL, Cause.OUT_OF_MEMORY) and not role.decides
    within_budget = attempt.recent_replacements() < attempt.recovery.max_failures * max(role.count, 1)
    return attempt.replaceable(role) and within_budget and (crashed or found.blame is not Blame.USER)


def _fail(attempt: LiveAttempt, findings: Findings, fatal: Findings) -> None:
    job, roles = attempt.job, attempt.roles
    # When one pod loses its node or is evicted, the others' crashes are only the consequence.
    suspects = {
        name: found for name, found in findings.items() if name in fatal or found.cause is Cause.NODE_LOST
    }
    name, first = min(
        suspects.items(),
        key=lambda pair: (pair[1].blame is Blame.USER, pair[1].at or 0, roles[pair[0]].decides),
    )
    debugging = job.spec and job.spec.params.debug and first.blame is Blame.USER
    if debugging and attempt.before((job.progress.admitted_at or 0) + DEBUG_HOLD):
        return
    if first.cause is Cause.UNSCHEDULABLE:
        role = roles[name]
        first = first._replace(node=role.node_of(role.pod_names(job.id).index(name)))
    if name not in attempt.evidence:
        attempt.plan.actions.append(ConfirmGone(job.progress.namespace, name))
    _end(attempt, moves.end_attempt(job, first, attempt.all_pods, attempt.recovery, attempt.seen.now))


def _out_of_time(attempt: LiveAttempt, findings: Findings) -> Write | None:
    job, progress, recovery = attempt.job, attempt.progress, attempt.recovery
    if progress.started_at is not None:
        limit = job.time_limit
        over = limit and not attempt.before(progress.started_at + limit)
        return moves.run_out_of_time(job, limit) if limit and over else None
    began = max(progress.created_at or 0, attempt.seen.steady_since)
    late = attempt.not_up(findings)
    if not late or progress.adopted or attempt.before(began + recovery.start_timeout):
        return None
    name, reason = next(iter(late.items()))
    pod = attempt.pods.get(name)
    why = f"not all pods started within {recovery.start_timeout:g} s: {reason}"
    # Waiting for an autoscaler is waiting for room, as in the queue.
    cause = Cause.UNSCHEDULABLE if pod and pod.unschedulable else Cause.START_TIMEOUT
    found = Finding(cause, why, pod.node if pod else None)
    return moves.end_attempt(job, found, attempt.all_pods, recovery, attempt.seen.now)


def _end(attempt: LiveAttempt, write: Write) -> None:
    # Row before pods: they are the only evidence. A later plan takes them away.
    attempt.plan.actions += [KeepLogs.of(attempt.all_pods, attempt.seen), write]
