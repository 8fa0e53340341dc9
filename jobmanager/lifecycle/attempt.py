"""Judges an attempt that has been launched: is it over, in trouble, starting or running?"""

from dataclasses import replace

from jobmanager.lifecycle import moves, upkeep
from jobmanager.lifecycle.causes import Blame, Cause, Finding
from jobmanager.lifecycle.endpoints import tend
from jobmanager.lifecycle.evidence import examine, succeeded
from jobmanager.lifecycle.plan import ConfirmGone, KeepLogs, Observed, Plan, Write, pods_among
from jobmanager.lifecycle.shortfalls import shortfalls
from jobmanager.lifecycle.teardown import tear_down
from jobmanager.model.cluster import Owned, Pod
from jobmanager.model.config import Recovery
from jobmanager.model.job import Job, Status
from jobmanager.model.roles import OnLoss, Role

# How long a new pod may take to reach the cache before we ask after it.
CACHE_LAG = 2.0
DEBUG_HOLD = 60.0


class Judge:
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
            if pod.attempt == attempt and name in self.roles and not self._replaceable(self.roles[name])
        } | self.pods

    def decide(self) -> None:
        deciders = [self.evidence.get(name) for name, role in self.roles.items() if role.decides]
        if all(pod and succeeded(pod) for pod in deciders):
            why = "the command exited with code 0"
            return self._end(moves.conclude(self.job, Status.FINISHED, why, self.all_pods, self.seen.now))
        findings = {name: found for name in self.roles if (found := self._examine(name))}
        troubled = self._with_trouble(findings)
        fatal = {name: found for name, found in findings.items() if self._overdue(found, troubled)}
        mendable = {name: found for name, found in fatal.items() if self._mendable(name, found)}
        if len(fatal) > len(mendable):
            return self._fail(
                {name: found for name, found in findings.items() if name not in mendable}, fatal
            )
        if ending := self._out_of_time(findings):
            return self._end(ending)
        return self._carry_on(troubled, findings, mendable)

    def _examine(self, name: str) -> Finding | None:
        role, pod = self.roles[name], self.evidence.get(name)
        found = examine(pod, self.seen, self.progress.trouble) if pod else None
        if name in self.pods or found or (pod and succeeded(pod)):
            # A pod that we did not pin may be waiting for an autoscaler.
            patient = found and found.cause is Cause.UNSCHEDULABLE and not role.nodes
            return None if patient else found
        if self._replaceable(role) or self._before((self.progress.created_at or 0) + CACHE_LAG):
            return None
        return Finding(Cause.POD_LOST, f"pod {name} has disappeared")

    def _replaceable(self, role: Role) -> bool:
        return role.on_loss is OnLoss.REPLACE_POD and self.job.problem is None

    def _before(self, moment: float) -> bool:
        """Whether that moment is still to come; if so, the job is decided again then."""
        if self.seen.now < moment:
            self.plan.wake_by(moment)
        return self.seen.now < moment

    def _with_trouble(self, findings: dict[str, Finding]) -> Job:
        """The job, with the start of its most pressing trouble noted, so that a restart keeps the timer."""
        borne = [
            (wait, found)
            for found in findings.values()
            if (wait := found.cause.value.patience(self.recovery))
        ]
        if not borne:
            return moves.progressed(self.job, trouble=None, trouble_since=None)
        _, worst = min(borne, key=lambda pair: pair[0] - pair[1].age)
        if worst.cause.label == self.progress.trouble:
            return self.job
        return moves.progressed(self.job, trouble=worst.cause.label, trouble_since=self.seen.now - worst.age)

    def _overdue(self, found: Finding, troubled: Job) -> bool:
        if not (patience := found.cause.value.patience(self.recovery)):
            return True
        if found.cause.label != troubled.progress.trouble:
            return False
        return not self._before(max(troubled.progress.trouble_since or 0, self.seen.steady_since) + patience)

    def _mendable(self, name: str, found: Finding) -> bool:
        role = self.roles[name]
        crashed = found.cause in (Cause.EXIT_CODE, Cause.SIGNAL, Cause.OUT_OF_MEMORY) and not role.decides
        within_budget = self._recent_replacements() < self.recovery.max_failures * max(role.count, 1)
        return self._replaceable(role) and within_budget and (crashed or found.blame is not Blame.USER)

    def _recent_replacements(self) -> int:
        calm = self.seen.now - (self.progress.replaced_at or 0) >= self.recovery.healthy_after
        return 0 if calm else self.progress.replaced_pods

    def _fail(self, findings: dict[str, Finding], fatal: dict[str, Finding]) -> None:
        # When one pod loses its node or is evicted, the others' crashes are only the consequence.
        suspects = {
            name: found for name, found in findings.items() if name in fatal or found.cause is Cause.NODE_LOST
        }
        name, first = min(
            suspects.items(),
            key=lambda pair: (pair[1].blame is Blame.USER, pair[1].at or 0, self.roles[pair[0]].decides),
        )
        debugging = self.job.spec and self.job.spec.params.debug and first.blame is Blame.USER
        if debugging and self._before((self.progress.admitted_at or 0) + DEBUG_HOLD):
            return
        if first.cause is Cause.UNSCHEDULABLE:
            role = self.roles[name]
            first = first._replace(node=role.node_of(role.pod_names(self.job.id).index(name)))
        if name not in self.evidence:
            self.plan.actions.append(ConfirmGone(self.progress.namespace, name))
        self._end(moves.end_attempt(self.job, first, self.all_pods, self.recovery, self.seen.now))

    def _out_of_time(self, findings: dict[str, Finding]) -> Write | None:
        if self.progress.started_at is not None:
            limit = self.job.time_limit
            over = limit and not self._before(self.progress.started_at + limit)
            return moves.run_out_of_time(self.job, limit) if limit and over else None
        began = max(self.progress.created_at or 0, self.seen.steady_since)
        late = self._not_up(findings)
        if not late or self.progress.adopted or self._before(began + self.recovery.start_timeout):
            return None
        name, reason = next(iter(late.items()))
        pod = self.pods.get(name)
        why = f"not all pods started within {self.recovery.start_timeout:g} s: {reason}"
        # Waiting for an autoscaler is waiting for room, as in the queue.
        cause = Cause.UNSCHEDULABLE if pod and pod.unschedulable else Cause.START_TIMEOUT
        found = Finding(cause, why, pod.node if pod else None)
        return moves.end_attempt(self.job, found, self.all_pods, self.recovery, self.seen.now)

    def _end(self, write: Write) -> None:
        # Row before pods: they are the only evidence. A later plan takes them away.
        self.plan.actions += [KeepLogs.of(self.all_pods, self.seen), write]

    def _not_up(self, findings: dict[str, Finding]) -> dict[str, str]:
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

    def _carry_on(self, job: Job, findings: dict[str, Finding], mendable: dict[str, Finding]) -> None:
        news: list[str] = []
        job = moves.progressed(job, preemptible=job.preemptible, time_limit=job.time_limit)
        if job.progress.trouble and job.progress.trouble != self.progress.trouble:
            news.append(
                next(each.message for each in findings.values() if each.cause.label == job.progress.trouble)
            )
        counted = [found.message for name, found in mendable.items() if not self.pods[name].delete_by]
        resting = self._before((self.progress.replaced_at or 0) + max(self.recovery.backoff, CACHE_LAG))
        if counted and not resting:
            replaced = self._recent_replacements() + len(counted)
            job = moves.progressed(job, replaced_pods=replaced, replaced_at=self.seen.now)
            news += [f"{message}; replacing it" for message in counted]
        if late := self._not_up(findings):
            others = (
                moves.starting(name)
                for name in self.roles
                if name not in late and not job.progress.started_at
            )
            # While all is well the text stays the same, or a large gang's row would be rewritten per pod.
            messages = [*late.values(), *others]
            ordinary = sorted(messages) == sorted(map(moves.starting, self.roles))
            detail = moves.saying(*(map(moves.starting, self.roles) if ordinary else messages))
            if not ordinary and not news and detail[0] != next(iter(job.detail), None):
                news.append(messages[0])
            job = replace(job, status=Status.SCHEDULING, detail=detail)
        else:
            job = self._running(job, findings, news)
        if job != self.job:
            self.plan.actions.append(Write(job, "; ".join(news)))
        self._keep_up(mendable, resting)

    def _running(self, job: Job, findings: dict[str, Finding], news: list[str]) -> Job:
        if job.progress.started_at is None:
            job = moves.progressed(job, started_at=self.seen.now)
        placed = len(self.pods) == len(self.roles) and all(pod.node for pod in self.pods.values())
        if placed or findings:
            # The pods now say where they are, and a replacement may go anywhere.
            job = moves.progressed(job, roles=tuple(replace(role, nodes=()) for role in job.progress.roles))
        if self.job.status is not Status.RUNNING:
            news.append(
                "its pod is ready" if len(self.roles) == 1 else f"all {len(self.roles)} pods are ready"
            )
        endpoints = tend(job, self.pods, self.seen)
        self.plan.endpoints = endpoints.wanted
        news += endpoints.news
        started = moves.iso(job.progress.started_at or 0)
        notes = [each.message for each in findings.values()][:3]
        notes += shortfalls(job, self.all_pods) + endpoints.complaints[:3]
        notes += [self.seen.advice] if self.seen.advice else []
        detail = ({"startedAt": started, "message": "\n".join([f"started at: {started}", *notes])},)
        return replace(job, status=Status.RUNNING, detail=detail, endpoints=endpoints.column)

    def _keep_up(self, mendable: dict[str, Finding], resting: bool) -> None:
        plan, seen = self.plan, self.seen
        surplus = [
            pod for pod in self.all_pods if not pod.replica and pod.name not in self.roles and pod.held
        ]
        broken = [self.pods[name] for name in mendable if not resting or self.pods[name].delete_by]
        tear_down(plan, surplus + broken, seen, self.recovery)
        missing = frozenset(
            name for name, role in self.roles.items() if name not in self.pods and self._replaceable(role)
        )
        if missing and not resting and not self._before((self.progress.created_at or 0) + CACHE_LAG):
            plan.actions.append(upkeep.launch(self.job, seen, missing))
        upkeep.keep_deployment(plan, self.job, self.objects, seen)
        if self.progress.peers:
            upkeep.tell_peers(plan, self.job, self.pods)
        quiet = {name for name, role in self.roles.items() if not role.runs_command}
        plan.printing = [
            pod for pod in self.all_pods if pod.started and pod.name not in quiet and seen.reachable(pod)
        ]
