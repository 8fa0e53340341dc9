"""Changes of status as Kubernetes Events. They are a courtesy: under pressure they are dropped."""

from queue import Full, Queue

from jobmanager.cluster.api import Json, Refused, path_of
from jobmanager.lifecycle.moves import iso
from jobmanager.lifecycle.plan import Write
from jobmanager.loop.daemon import Daemon
from jobmanager.model import names
from jobmanager.model.errors import Outage
from jobmanager.model.job import Job, Status
from jobmanager.operations.chores import Trouble

PER_SECOND = 5
MAX_BACKLOG = 300
MAX_MESSAGE = 1000


class Events:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._backlog: Queue[Json] = Queue(MAX_BACKLOG)
        self._trouble = Trouble("writing Kubernetes Events")
        self.dropped = 0
        daemon.listeners.append(self._note_write)

    def send_next(self) -> float:
        event = self._backlog.get()
        try:
            self._daemon.api.call("POST", path_of("Event", self._daemon.config.manager.namespace), event)
            self._trouble.clear()
        except (Outage, Refused) as error:
            self.dropped += 1
            self._trouble.note(error)
        return 1 / PER_SECOND

    def _note_write(self, before: Job, write: Write) -> None:
        if write.after.status is not before.status:
            try:
                self._backlog.put_nowait(self._event(before, write))
            except Full:
                self.dropped += 1

    def _event(self, before: Job, write: Write) -> Json:
        job, config, now = write.after, self._daemon.config, iso(self._daemon.api.now())
        setback = job.status in (Status.FAILED, Status.ERROR) or (write.ended and job.status is Status.QUEUED)
        return {
            "metadata": {
                "generateName": "jobmanager-",
                "labels": {names.CLUSTER_LABEL: names.label_value(config.cluster_id)},
            },
            # Not the pod: a waiting job has none, and a warning about a pod is evidence to the loop.
            "involvedObject": {"kind": "ManagedJob", "namespace": config.manager.namespace, "name": job.id},
            "type": "Warning" if setback else "Normal",
            "reason": job.status.title(),
            "message": f"{before.status} -> {job.status}: {write.why}".removesuffix(": ")[:MAX_MESSAGE],
            "source": {"component": "jobmanager"},
            "firstTimestamp": now,
            "lastTimestamp": now,
        }
