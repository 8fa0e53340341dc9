"""The figures behind `jobmanager quota`."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from jobmanager.model.policy import Policy
from jobmanager.model.resources import NOTHING, Resources
from jobmanager.model.vc import UNLIMITED, Vc
from jobmanager.scheduling.inputs import Holding, Request
from jobmanager.scheduling.quotas import Vcs


@dataclass(slots=True)
class QuotaLine:
    limit: Resources = NOTHING  # UNLIMITED where a resource is not rationed
    used: Resources = NOTHING
    borrowed: Resources = NOTHING  # by preemptible jobs
    waiting: Resources = NOTHING


@dataclass(frozen=True, slots=True)
class QuotaReport:
    by_vc: dict[tuple[str, str], QuotaLine]  # by VC and pool
    by_user: dict[str, QuotaLine]  # across all VCs, as the user's limit is
    problems: dict[str, str]  # of the VCs that are unusable or unknown


def quota_report(jobs: Iterable[Request], vcs: Iterable[Vc], policy: Policy) -> QuotaReport:
    """A job that is not a `Holding` counts as waiting."""
    table = Vcs(vcs)
    by_vc: dict[tuple[str, str], QuotaLine] = defaultdict(QuotaLine)
    by_user: dict[str, QuotaLine] = defaultdict(QuotaLine)
    for vc in table.known.values():
        by_vc |= {(vc.name, pool): QuotaLine(limit) for pool, limit in (vc.quota or {"": NOTHING}).items()}
    for job in jobs:
        for line in (by_vc[table[job.vc].name, table.pool_of(job)], by_user[job.user.casefold()]):
            if not isinstance(job, Holding):
                line.waiting = line.waiting.plus(job.demand.total)
            elif job.preemptible:
                line.borrowed = line.borrowed.plus(job.charge)
            else:
                line.used = line.used.plus(job.charge)
    for user, line in by_user.items():
        gpus = policy.gpu_limit_of(user)
        line.limit = Resources(UNLIMITED if gpus is None else gpus, UNLIMITED, UNLIMITED)
    problems = {name: problem for name, _ in sorted(by_vc) if (problem := table[name].problem)}
    return QuotaReport(dict(sorted(by_vc.items())), dict(sorted(by_user.items())), problems)
