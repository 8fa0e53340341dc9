"""Writes `clusterstatus`, which the portal's overview pages show."""

import contextlib
import time
from collections.abc import Mapping
from concurrent.futures import Future

from jobmanager.cluster.cache import Cache
from jobmanager.loop.pool import Pool
from jobmanager.loop.queue import Queue
from jobmanager.model.endpoints import read_entries
from jobmanager.model.errors import Outage, TryAgain
from jobmanager.model.job import Job
from jobmanager.model.schema import Invalid
from jobmanager.scheduling.cluster_status import cluster_status
from jobmanager.store.handler import DataHandler

EVERY = 10.0
# On a large cluster the page is megabytes, so it gets at most this share of the time.
SHARE_OF_TIME = 0.02


class StatusPage:
    def __init__(self, queue: Queue, jobs: Mapping[str, Job], cache: Cache, handler: DataHandler) -> None:
        self._queue, self._jobs, self._cache, self._handler = queue, jobs, cache, handler
        self._thread = Pool("status-page", 1)
        self._writing: Future[None] | None = None
        self._due_at = 0.0
        self._written: int | None = None
        self.outdated = True

    def refresh(self) -> None:
        if self._writing and self._writing.done():
            writing, self._writing = self._writing, None
            self.outdated |= writing.exception() is not None
            with contextlib.suppress(Outage, TryAgain):
                writing.result()
        if self._writing or not self.outdated or time.monotonic() < self._due_at:
            return
        self.outdated = False
        nodes = list(self._cache.nodes.values())
        pods = [pod for on_node in self._cache.by_node.values() for pod in on_node.values()]
        holding, vcs = list(self._queue.holding.values()), self._queue.vcs
        with_endpoints = [job for name in self._queue.holding if (job := self._jobs[name]).endpoints]

        def write() -> None:
            began = time.monotonic()
            self._due_at = began + EVERY
            status = cluster_status(
                nodes, pods, holding, vcs, {job.id for job in with_endpoints if _interactive(job)}
            )
            if (version := hash(repr(status))) != self._written:
                self._handler.save_cluster_status(status)
                self._written = version
            self._due_at = began + max(EVERY, (time.monotonic() - began) / SHARE_OF_TIME)

        self._writing = self._thread.submit(write)


def _interactive(job: Job) -> bool:
    try:
        entries = read_entries(job.endpoints).values()
    except Invalid:
        return False
    return any(isinstance(entry, dict) and entry.get("name") != "tensorboard" for entry in entries)
