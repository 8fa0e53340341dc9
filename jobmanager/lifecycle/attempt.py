"""An attempt that has been launched, as one decision sees it: the pods that it should have, and has."""

from typing import NamedTuple

from jobmanager.lifecycle import moves
from jobmanager.lifecycle.causes import Finding
from jobmanager.lifecycle.evidence import succeeded
from jobmanager.lifecycle.plan import Observed, Plan, pods_among
from jobmanager.model.cluster import Owned, Pod
from jobmanager.model.config import Recovery
from jobmanager.model.job import Job
from jobmanager.model.roles import OnLoss, Role

# How long a new pod may take to reach the cache before we ask after it.
CACHE_LAG = 2.0

# By pod name.
Findings = dict[str, Finding]


class Standing(NamedTuple):
    """What is known of an attempt that goes on."""

    # With the timer of its trouble started or cleared.
    job: Job
    findings: Findings
    # Those of the findings that a new pod will mend.
    mendable: Findings


class LiveAttempt:
    def __init__(
        self, job: Job, objects: list[Owned], seen: Observed, recovery: Recovery, plan: Plan
    ) -> None:
        """`objects` are those of the current attempt."""
        self.job, self.objects, self.seen, self.recovery, self.plan = job, objects, seen, recovery, plan
        self.progress = job.progress
        self.roles = {name: role for role in job.progress.roles for name in role.pod_names(job.id)}
        self.all_pods = pods_among(objects)
        self.pods = {pod.name: pod for pod in self.all_pods if pod.name in self.roles}
        attempt = None if job.progress.adopted else job.attempt
        # Their last state may be the only evidence of how the attempt ended.
        self.evidence = {
            name: pod
            for name, pod in seen.vanished.items()
            if pod.attempt == attempt and name in self.roles and not self.replaceable(self.roles[name])
        } | self.pods

    def before(self, moment: float) -> bool:
        """Whether that moment is still to come; if so, the job is decided again then."""
        if self.seen.now < moment:
            self.plan.wake_by(moment)
        return self.seen.now < moment

    def cache_may_lag(self) -> bool:
        return self.before((self.progress.created_at or 0) + CACHE_LAG)

    def resting(self) -> bool:
        """Whether it is too soon after the last replacement of a pod for another."""
        return self.before((self.progress.replaced_at or 0) + max(self.recovery.backoff, CACHE_LAG))

    def replaceable(self, role: Role) -> bool:
        return role.on_loss is OnLoss.REPLACE_POD and self.job.problem is None

    def recent_replacements(self) -> int:
        calm = self.seen.now - (self.progress.replaced_at or 0) >= self.recovery.healthy_after
        return 0 if calm else self.progress.replaced_pods

    def not_up(self, findings: Findings) -> dict[str, str]:
        """The pods that keep the job from running, each with the reason; known reasons first."""
        reasons = {}
        for name, role in self.roles.items():
            pod = self.evidence.get(name)
            dispensable = role.on_loss is OnLoss.REPLACE_POD and self.progress.started_at is not None
            if not dispensable and not (pod and (pod.ready or succeeded(pod))):
                reasons[name] = findings[name].message if name in findings else self._hindrance(name, pod)
        return dict(sorted(reasons.items(), key=lambda pair: pair[1] == moves.starting(pair[0])))

    def _hindrance(self, name: str, pod: Pod | None) -> str:
        if pod and not pod.started and (notice := pod.unschedulable or self.seen.warnings.get(pod.uid)):
            return f"pod {name}: {notice.reason}: {notice.message}"
        return moves.starting(name) if self.progress.started_at is None else f"pod {name} is not ready"
