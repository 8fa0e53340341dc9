"""What a running job lacks, in words for its owner."""

from collections.abc import Iterable, Iterator
from itertools import islice

from jobmanager.model.cluster import Pod
from jobmanager.model.job import Job

CRASH_LOOP_RESTARTS = 2


def shortfalls(job: Job, pods: Iterable[Pod]) -> list[str]:
    unready = (pod for pod in pods if not (pod.ready or pod.stopped or pod.delete_by))
    return [*_of_size(job), *islice(_of_pods(sorted(unready, key=lambda pod: pod.name)), 1)]


def _of_size(job: Job) -> Iterator[str]:
    if job.spec is None:
        if not job.progress.adopted:
            yield f"its changed parameters are ignored: {job.problem}"
        return
    beneficiary = job.progress.preempted_for
    reason = f"gave room to job {beneficiary}" if beneficiary else "waits for room or quota"
    reason = f"may not grow: {job.problem}" if job.problem else reason
    asked = {role.name: role.count for role in job.spec.roles}
    for role in job.progress.roles:
        if role.minimum is not None and role.count < asked.get(role.name, 0):
            yield f"has {role.count} of the {asked[role.name]} {role.name} replicas asked for: it {reason}"


def _of_pods(unready: Iterable[Pod]) -> Iterator[str]:
    for pod in unready:
        if (ended := pod.exit or pod.last_exit) and pod.restarts >= CRASH_LOOP_RESTARTS:
            yield f"replica {pod.name} is in a crash loop; it last exited with code {ended.code}"
        elif (notice := pod.unschedulable or pod.waiting) and not pod.restarts:
            yield f"pod {pod.name} cannot start: {notice.reason}: {notice.message}"
