"""A dry run's stand-in for acting: it says what would be done."""

import logging

from jobmanager.lifecycle.plan import Action, Delete, Launch, Scale, Write
from jobmanager.loop.journal import about
from jobmanager.model.job import Job

log = logging.getLogger(__name__)


class Rehearsal:
    def __init__(self) -> None:
        self._said: dict[str, set[str]] = {}

    def tell(self, job: Job, actions: list[Action]) -> None:
        said = self._said.setdefault(job.id, set())
        for line in filter(None, (_in_words(job, action) for action in actions)):
            if line not in said:
                said.add(line)
                log.info("would %s", line, extra=about(job))

    def forget(self, job_id: str) -> None:
        self._said.pop(job_id, None)


def _in_words(job: Job, action: Action) -> str | None:
    match action:
        case Write(after, why) if after.status is not job.status:
            return f"move it from {job.status} to {after.status}: {why}"
        case Write(_, why) if why:
            return f"record: {why}"
        case Launch():
            return "create its pods"
        case Delete(objects):
            return "delete " + ", ".join(f"{each.kind} {each.name}" for each in objects)
        case Scale(deployment, replicas):
            return f"scale {deployment.name} to {replicas}"
    return None
