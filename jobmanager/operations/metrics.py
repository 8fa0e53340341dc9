"""Prometheus metrics. No label holds what a user can choose, so the number of series is bounded."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from prometheus_client import CollectorRegistry, Histogram, Metric, ProcessCollector, disable_created_metrics
from prometheus_client import Counter as Count
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from jobmanager.cluster.api import SERVICE
from jobmanager.lifecycle.causes import Blame, Cause
from jobmanager.lifecycle.plan import Write
from jobmanager.loop.daemon import Daemon
from jobmanager.model.job import ACTIVE, Job, Status
from jobmanager.model.vc import UNLIMITED, vc_key
from jobmanager.operations.events import Events
from jobmanager.operations.idle import IdleWatch
from jobmanager.operations.notifier import Courier
from jobmanager.operations.reload import Reloader

NO_SUCH_VC = "(unknown)"
PASS_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.25, 1, 5, 15)
LAUNCH_BUCKETS = (0.5, 1, 2, 5, 10, 30, 60, 180, 600, 1800)
WAIT_BUCKETS = (0.25, 1, 10, 60, 300, 900, 3600, 4 * 3600, 12 * 3600, 86400, 3 * 86400, 7 * 86400)

# By the labels' values, or the one label's value.
Samples = Mapping[Any, float]


class Metrics(Collector):
    def __init__(
        self, daemon: Daemon, reloader: Reloader, idle: IdleWatch, events: Events, couriers: Sequence[Courier]
    ) -> None:
        self._daemon, self._reloader, self._idle = daemon, reloader, idle
        self._events, self._couriers = events, couriers
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)
        self._waits = self._histogram("wait", "From joining the queue to admission", WAIT_BUCKETS)
        self._launches = self._histogram("launch", "From admission to running", LAUNCH_BUCKETS)
        self._ends = Count(
            "jobmanager_attempts_ended", "By cause and blame", ("cause", "blame"), registry=self.registry
        )
        # A series that starts at 1 shows no increase.
        for cause in Cause:
            self._ends.labels(cause.label, cause.value.blame)
        for status in (Status.FINISHED, Status.KILLED, Status.PAUSED, Status.ERROR):
            self._ends.labels(status, Blame.NOBODY)
        daemon.observers.append(self._histogram("pass", "One pass of the loop", PASS_BUCKETS).observe)
        daemon.listeners.append(self._note_write)

    def collect(self) -> Iterator[Metric]:
        daemon, database, api = self._daemon, self._daemon.database, self._daemon.api
        yield _gauge("leader", "Whether it holds the lease", {(): daemon.lease.held})
        yield _gauge("admitting", "0 in maintenance", {(): daemon.config.manager.admitting})
        yield _gauge("config_refused", "Whether the last reload failed", {(): self._reloader.refused})
        away = dict.fromkeys(("MySQL", SERVICE), False) | dict.fromkeys(daemon.outages.services, True)
        away |= {courier.receiver.name: courier.trouble.ongoing for courier in self._couriers}
        away["Prometheus"] = self._idle.trouble.ongoing
        yield _gauge("service_failing", "Whether a server that it needs is failing", away, "service")
        requests = {"MySQL": database.statements, SERVICE: api.requests}
        yield _counter("requests", "SQL statements and API requests", requests, "service")
        failures = {"MySQL": database.failures, SERVICE: api.failures}
        yield _counter("request_failures", "Those that met an outage", failures, "service")
        sent = {courier.receiver.name: courier.sent for courier in self._couriers}
        yield _counter("notifications", "Notices delivered", sent, "receiver")
        yield _counter("events_dropped", "Kubernetes Events not written", {(): self._events.dropped})
        if daemon.leading:
            yield from self._of_jobs()
            yield self._of_nodes()

    def _of_jobs(self) -> Iterator[Metric]:
        queue, now = self._daemon.queue, self._daemon.lease.now()
        known = {vc_key(vc.name): vc.name for vc in queue.vcs}

        def vc_of(name: str) -> str:
            return known.get(vc_key(name), NO_SUCH_VC)

        jobs = _zeros(known.values(), ACTIVE)
        gpus = _zeros(known.values(), ("used", "borrowed", "waiting", "idle"))
        longest = dict.fromkeys(known.values(), 0.0)
        for job in list(self._daemon.jobs.values()):
            if job.status in ACTIVE:
                jobs[vc_of(job.vc), job.status] += 1
        for holder in list(queue.holding.values()):
            gpus[vc_of(holder.vc), "borrowed" if holder.preemptible else "used"] += holder.charge.gpu
        for waiter in list(queue.waiting.values()):
            name = vc_of(waiter.vc)
            gpus[name, "waiting"] += waiter.demand.total.gpu
            longest[name] = max(longest.get(name, 0), now - waiter.queued_at)
        for name, count in self._idle.gpus_by_vc.items():
            gpus[vc_of(name), "idle"] += count
        quotas = {vc.name: sum(quota.gpu for quota in vc.quota.values()) for vc in queue.vcs}
        yield _gauge("jobs", "Active jobs", jobs, "vc", "status")
        yield _gauge("gpus", "Jobs' GPUs; the idle ones also count as used or borrowed", gpus, "vc", "state")
        yield _gauge("gpu_quota", "Over all SKUs", {vc: n for vc, n in quotas.items() if n < UNLIMITED}, "vc")
        yield _gauge("longest_wait_seconds", "Among the queued jobs", longest, "vc")

    def _of_nodes(self) -> Metric:
        pods = self._daemon.config.manager.pods
        gpus = {"taken": 0, "free": 0, "unavailable": 0}
        for node in list(self._daemon.queue.nodes.values()):
            if pods.may_use(node.labels):
                spare = max(node.free.gpu, 0)
                gpus["taken"] += node.allocatable.gpu - spare
                gpus["free" if node.schedulable else "unavailable"] += spare
        return _gauge("node_gpus", "The GPUs of the nodes that jobs may use", gpus, "state")

    def _note_write(self, before: Job, write: Write) -> None:
        after, now = write.after, self._daemon.lease.now()
        if write.ended:
            self._ends.labels(write.ended.cause, write.ended.blame).inc()
        if (before.status, after.status) == (Status.QUEUED, Status.SCHEDULING):
            self._waits.observe(max(now - before.queued_at, 0))
        if (before.status, after.status) == (Status.SCHEDULING, Status.RUNNING):
            self._launches.observe(now - (after.progress.admitted_at or now))

    def _histogram(self, name: str, meaning: str, buckets: Sequence[float]) -> Histogram:
        return Histogram(f"jobmanager_{name}_seconds", meaning, buckets=buckets, registry=self.registry)


def _zeros(vcs: Iterable[str], states: Iterable[str]) -> Counter[tuple[str, str]]:
    return Counter({(vc, state): 0 for vc in vcs for state in sorted(states)})


def _gauge(name: str, meaning: str, samples: Samples, *labels: str) -> Metric:
    return _filled(GaugeMetricFamily(f"jobmanager_{name}", meaning, labels=labels), samples)


def _counter(name: str, meaning: str, samples: Samples, *labels: str) -> Metric:
    return _filled(CounterMetricFamily(f"jobmanager_{name}", meaning, labels=labels), samples)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, samples: Samples) -> Metric:
    for values, amount in samples.items():
        family.add_metric([values] if isinstance(values, str) else values, amount)
    return family
