"""Finds jobs that hold GPUs and use none of them, warns their owners, and in the end pauses them."""

import contextlib
import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace

import urllib3

from jobmanager.lifecycle.moves import iso
from jobmanager.lifecycle.plan import Write, pods_among
from jobmanager.loop.daemon import Daemon
from jobmanager.model.cluster import Pod
from jobmanager.model.errors import TryAgain
from jobmanager.model.job import Job, Status
from jobmanager.model.operations import IdleGpus, IdleLimit
from jobmanager.operations.chores import Trouble
from jobmanager.store.handler import DataHandler
from jobmanager.store.notices import Key, Notice

log = logging.getLogger(__name__)

TIMEOUT = 20.0
WHILE_OFF = 1.0

# By namespace and pod, the peak of each GPU.
Readings = Mapping[tuple[str, str], list[float]]


def read_peaks(settings: IdleGpus) -> Readings:
    """Raises ValueError, or urllib3's errors."""
    response = urllib3.request(
        "GET",
        f"{settings.prometheus_url.rstrip('/')}/api/v1/query",
        # Twice the interval, so that no busy moment falls between two looks.
        fields={"query": f"max_over_time({settings.metric}[{2 * settings.every}s])"},
        retries=False,
        timeout=TIMEOUT,
    )
    readings = defaultdict(list)
    try:
        for series in response.json()["data"]["result"]:
            # Unless it honours the exporter's labels, Prometheus gives the plain names to the exporter's pod.
            prefix = "exported_" if "exported_pod" in series["metric"] else ""
            namespace = series["metric"].get(f"{prefix}namespace") or series["metric"].get("namespace")
            readings[namespace, series["metric"].get(f"{prefix}pod")].append(float(series["value"][1]))
    except (ValueError, LookupError, TypeError):
        raise ValueError(f"Prometheus answers {response.status}: {response.data[:300]!r}") from None
    return readings


def idle_gpus(pods: Collection[Pod], readings: Readings, below: float) -> int:
    """How many GPUs the pods hold, if every one is known to be idle; otherwise 0."""
    holders = [pod for pod in pods if pod.requests.gpu and not pod.stopped]
    for pod in holders:
        peaks = readings.get((pod.namespace, pod.name), [])
        if len(peaks) < pod.requests.gpu or not all(0 <= peak < below for peak in peaks):
            return 0
    return sum(pod.requests.gpu for pod in holders)


def advice_for(since: float, limit: IdleLimit) -> str:
    """Also the reason that is shown once the job is paused."""
    advice = f"its GPUs have been idle since {iso(since)}"
    if limit.pause_after is None:
        return advice
    return f"{advice}; a job is paused after {limit.warn_after + limit.pause_after:g} minutes of that"


class IdleWatch:
    """Its clocks are in memory: a restart, like any gap in what it knows, gives the job more time."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._handler = DataHandler(daemon.database, daemon.lease)
        self.trouble = Trouble("reading the GPUs' use")
        # By job and attempt.
        self._idle_since: dict[tuple[str, int], float] = {}
        self._warned_at: dict[tuple[str, int], float] = {}
        self._advice: dict[str, str] = {}
        # Other threads read these two, so they are replaced and never changed.
        self.gpus_by_vc: Counter[str] = Counter()
        self.warnings: list[Notice] = []

    def look(self) -> float:
        daemon = self._daemon
        settings = daemon.config.manager.idle_gpus if daemon.lease.held else None
        idle = self._find_idle(settings) if settings else []
        self.trouble.ongoing &= settings is not None
        now = daemon.lease.now()
        self._idle_since = {_run(job): self._idle_since.get(_run(job), now) for job, _ in idle}
        self.gpus_by_vc = Counter(job.vc for job, gpus in idle for _ in range(gpus))
        overdue = [
            (job, limit)
            for job, _ in idle
            if settings and (limit := settings.limit_of(job.vc))
            if now >= self._idle_since[_run(job)] + 60 * limit.warn_after
        ]
        self._warned_at = {_run(job): self._warned_at.get(_run(job), now) for job, _ in overdue}
        self.warnings = [self._warning(job, limit) for job, limit in overdue]
        self._advise({notice.job_id: notice.reason for notice in self.warnings})
        for job, limit in overdue:
            # Counted from the warning, so that a limit that is new or lowered still gives full notice.
            if limit.pause_after is not None and now > self._warned_at[_run(job)] + 60 * limit.pause_after:
                self._pause(job)
        return settings.every if settings else WHILE_OFF

    def _find_idle(self, settings: IdleGpus) -> list[tuple[Job, int]]:
        try:
            readings = read_peaks(settings)
        except (urllib3.exceptions.HTTPError, ValueError) as error:
            self.trouble.note(error)
            return []
        self.trouble.clear()
        idle = []
        for job in list(self._daemon.jobs.values()):
            if job.status is Status.RUNNING:
                pods = pods_among(list(self._daemon.cache.by_job.get(job.id, {}).values()))
                if gpus := idle_gpus(pods, readings, settings.below):
                    idle.append((job, gpus))
        return idle

    def _warning(self, job: Job, limit: IdleLimit) -> Notice:
        since, warned_at = self._idle_since[_run(job)], self._warned_at[_run(job)]
        key = Key(job.row_id, job.attempt, "idle-gpus", int(since))
        return Notice(key, warned_at, job.id, job.name, job.user, job.vc, advice_for(since, limit))

    def _advise(self, wanted: dict[str, str]) -> None:
        for job_id in self._advice.keys() - wanted.keys():
            if (job := self._daemon.jobs.get(job_id)) and job.status is Status.PAUSING:
                wanted[job_id] = self._advice[job_id]
            else:
                self._daemon.advise(job_id, "")
        for job_id, advice in wanted.items() - self._advice.items():
            log.info("%s", advice, extra={"job": job_id})
            self._daemon.advise(job_id, advice)
        self._advice = wanted

    def _pause(self, job: Job) -> None:
        write = Write(replace(job, status=Status.PAUSING), "its GPUs are idle")
        with contextlib.suppress(TryAgain):
            self._handler.update(job, write.after)
            for listener in self._daemon.listeners:
                listener(job, write)


def _run(job: Job) -> tuple[str, int]:
    return job.id, job.attempt
