"""Opens endpoints in the background: makes each Service, starts each server, and sees whether it answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from jobmanager.cluster.api import Refused
from jobmanager.cluster.execute import execute
from jobmanager.cluster.writes import Cluster
from jobmanager.loop.rounds import Rounds
from jobmanager.manifests import endpoint_command, endpoint_service
from jobmanager.model.config import Config
from jobmanager.model.endpoints import Answer, Wanted
from jobmanager.model.errors import Outage
from jobmanager.model.job import Job

SHORTEST_INTERVAL, LONGEST_WAITING_INTERVAL = 0.25, 10.0
RECHECK_INTERVAL = 60.0
# However many endpoints are open, they are checked again at this rate in all.
RECHECKS_PER_SECOND = 0.25


@dataclass(frozen=True)
class _Errand:
    wanted: Wanted
    job: Job = field(compare=False)
    answers: dict[str, Answer] = field(compare=False)


class EndpointKeeper:
    def __init__(self, cluster: Cluster, config: Config, on_answer: Callable[[str], None]) -> None:
        self._cluster, self._config, self._on_answer = cluster, config, on_answer
        self._answers: dict[str, dict[str, Answer]] = {}
        self.rounds = Rounds("endpoints", self._visit, first_after=0.0, threads=8)

    def answers(self, job_id: str) -> Mapping[str, Answer]:
        return self._answers.get(job_id, {})

    def track(self, job: Job, wanted: Sequence[Wanted]) -> None:
        if not wanted:
            return self.forget(job.id)
        answers = self._answers.setdefault(job.id, {})
        return self.rounds.track(job.id, {each.id: _Errand(each, job, answers) for each in wanted})

    def forget(self, job_id: str) -> None:
        self.rounds.track(job_id, {})
        self._answers.pop(job_id, None)

    def _visit(self, errand: _Errand, waited: float) -> float:
        wanted, earlier = errand.wanted, errand.answers.get(errand.wanted.id)
        try:
            answer = self._open(errand.job, wanted)
        except Refused as error:
            answer = Answer(wanted.pod.uid, obstacle=f"waits for its Service: {error}")
        except Outage as error:
            # Not being able to look says nothing against an endpoint that worked.
            if wanted.was_running:
                raise
            answer = Answer(wanted.pod.uid, obstacle=f"waits: {error}")
        if answer != earlier:
            errand.answers[wanted.id] = answer
            self._on_answer(errand.job.id)
        fair_share = len(self.rounds) / RECHECKS_PER_SECOND
        if answer.obstacle:
            return min(max(1.5 * waited, SHORTEST_INTERVAL), max(LONGEST_WAITING_INTERVAL, fair_share))
        return max(RECHECK_INTERVAL, fair_share)

    def _open(self, job: Job, wanted: Wanted) -> Answer:
        pod = wanted.pod
        node_port = None if pod.host_network else wanted.node_port or self._create_service(job, wanted)
        output = execute(self._cluster.api, pod, endpoint_command(job, wanted.kind, wanted.port))
        verdict, _, rest = output.strip().rpartition("\n")[2].partition(" ")
        if verdict == "ready" and rest.isdecimal():
            return Answer(pod.uid, int(rest), node_port or int(rest))
        why = rest[:500] if verdict in ("waiting", "failed") else "its check gave no answer"
        return Answer(pod.uid, obstacle=f"{'cannot start' if verdict == 'failed' else 'waits'}: {why}")

    def _create_service(self, job: Job, wanted: Wanted) -> int:
        def create(node_port: int | None) -> int:
            service = endpoint_service(
                self._config, job, wanted.service, wanted.pod.name, wanted.port, node_port
            )
            return int(self._cluster.create(service)["spec"]["ports"][0]["nodePort"])

        try:
            return create(wanted.former_node_port)
        except Refused as error:
            if error.status != 422 or wanted.former_node_port is None:
                raise
        # Somebody else has the port now; or this very Service does, and the cache has yet to show it.
        return create(None)
