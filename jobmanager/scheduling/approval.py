"""The `user_quota` rule: beyond so many GPUs in a VC, a user's job needs an admin's approval."""

from collections import Counter
from collections.abc import Iterable

from jobmanager.model.vc import Vc, vc_key
from jobmanager.scheduling.inputs import Request
from jobmanager.scheduling.quotas import Vcs


def approve(
    unapproved: Iterable[Request], active: Iterable[Request], vcs: Iterable[Vc]
) -> dict[str, str | None]:
    """For each unapproved job: None if it may be queued, or else why not.

    `active` holds the queued, scheduling and running jobs.
    """
    table = Vcs(vcs)
    used: Counter[tuple[str, str]] = Counter()
    for job in active:
        used[_owner(job)] += _counted_gpus(job)
    verdicts: dict[str, str | None] = {}
    for job in sorted(unapproved, key=lambda job: (job.queued_at, job.job_id)):
        quota, held, gpus = table[job.vc].user_quota, used[_owner(job)], _counted_gpus(job)
        verdicts[job.job_id] = table.obstacle(job.vc)
        if gpus and quota is not None and held + gpus > quota:
            verdicts[job.job_id] = (
                f"exceeds the user quota in VC: {held} (used) + {gpus} (requested) > {quota} (user quota)."
                " Will need admin approval."
            )
        if verdicts[job.job_id] is None:
            used[_owner(job)] += gpus
    return verdicts


def _owner(job: Request) -> tuple[str, str]:
    return vc_key(job.vc), job.user.casefold()


def _counted_gpus(job: Request) -> int:
    return 0 if job.preemptible else job.demand.total.gpu
