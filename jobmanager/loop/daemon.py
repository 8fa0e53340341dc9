"""The loop. Its state is only a cache of the rows and the cluster, so a restart loses nothing."""

import contextlib
import gc
import logging
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Collection
from functools import partial

from jobmanager import lifecycle
from jobmanager.cluster.api import SERVICE, Api
from jobmanager.cluster.cache import Cache
from jobmanager.cluster.writes import Cluster
from jobmanager.lifecycle.plan import Action, Observed, Write
from jobmanager.loop import journal
from jobmanager.loop.actor import Actor, Listener
from jobmanager.loop.admissions import Admissions
from jobmanager.loop.endpoints import EndpointKeeper
from jobmanager.loop.flights import Flights
from jobmanager.loop.pool import Pool
from jobmanager.loop.queue import Queue
from jobmanager.loop.rehearsal import Rehearsal
from jobmanager.loop.status_page import StatusPage
from jobmanager.loop.strays import Strays
from jobmanager.loop.timers import Timers
from jobmanager.manifests import Renderer
from jobmanager.model.cluster import Owned
from jobmanager.model.config import Config
from jobmanager.model.errors import Outage, TryAgain
from jobmanager.model.job import ACTIVE, Job
from jobmanager.store.database import Database
from jobmanager.store.feed import JobFeed
from jobmanager.store.handler import DataHandler
from jobmanager.store.lease import Lease
from jobmanager.store.trials import Trials

log = logging.getLogger(__name__)

POLL_EVERY = 0.06
SUMMARY_EVERY = 60.0
LONGEST_BACKOFF = 2.0
# A sweep looks at all of its trials, so it lets their changes gather.
SWEEP_LAG = 0.25
# A leader that has not seen the cluster for this long makes way for a standby that may.
BLIND_SECONDS = 5.0
AFTER_A_BUG = 10.0
SHUTDOWN_WAIT = 5.0


class Daemon:
    def __init__(self, config: Config, dry_run: bool = False) -> None:
        self.config = config
        self.jobs: dict[str, Job] = {}
        self.listeners: list[Listener] = [journal.log_write]
        # Called on the loop's thread after each pass, with the seconds that it took.
        self.observers: list[Callable[[float], None]] = []
        self._requests: deque[Callable[[], None]] = deque()
        self._advice: dict[str, str] = {}
        self._woken = threading.Event()
        self._stopping = False
        self.leading = False
        self._rehearsal = Rehearsal() if dry_run else None
        self.outages = journal.Outages()
        self._steady_since = 0.0
        self._poll_at = self._cluster_seen_at = 0.0
        self._summary_at = time.monotonic() + SUMMARY_EVERY
        # The jobs to decide on, and the rows to read again.
        self._dirty: set[str] = set()
        self._reread: set[int] = set()
        # Jobs that the scheduler had a plan for, while they were busy with another.
        self._passed_over: set[str] = set()
        self._timers = Timers()

        wake = self._woken.set
        self.database = database = Database(config)
        self.api = Api(config.manager.api)
        self.lease = Lease(database)
        self._feed = JobFeed(database, config)
        handler, cluster = DataHandler(database, self.lease), Cluster(self.api)
        self.cache = Cache(self.api, config, wake)
        self.queue = Queue(config, self.api.now)
        self._strays = Strays(self._feed, self.cache, self.jobs)
        self._admissions = Admissions(self.queue, self.jobs, self.cache, handler, wake)
        self.listeners.append(self._admissions.note_write)
        self._status_page = StatusPage(self.queue, self.jobs, self.cache, handler)
        self._endpoints = EndpointKeeper(cluster, config, self._look_again)
        self._handler, self._trials = handler, Trials(database, self.lease)
        self._actor = Actor(config, handler, self._trials, self.lease, cluster, self.listeners)
        self._flights = Flights(
            self._actor.carry_out, Pool("act", config.manager.api.workers), self.outages, wake
        )

    def run(self) -> None:
        # A thread that comes back from I/O waits this long for a busy loop; the default is ten times more.
        sys.setswitchinterval(0.0005)
        # Records live long and form no cycles, so searching them for cycles is wasted.
        gc.set_threshold(50_000, 20, 100)
        backoff = 0.0
        while not self._stopping:
            self._woken.wait(max(self._poll_at - time.monotonic(), 0))
            self._woken.clear()
            began = time.monotonic()
            try:
                self._pass()
                backoff = 0.0
            except Exception as error:
                self._note_failed_pass(error)
                backoff = min(2 * backoff + 0.1, LONGEST_BACKOFF)
            for observer in self.observers:
                observer(time.monotonic() - began)
            if backoff:
                time.sleep(backoff)
        self._flights.ground(SHUTDOWN_WAIT)
        if self.lease.held:
            with contextlib.suppress(Outage, TryAgain):
                self.lease.give_up()
        log.info("stopped; jobs keep running")

    def stop(self) -> None:
        """Safe in a signal handler: it takes no lock."""
        self._stopping = True

    def reconfigure(self, config: Config) -> None:
        """From any thread. Raises Invalid, and changes nothing, if the templates do not compile."""
        self._soon(partial(self._adopt_config, config, Renderer(config)))

    def advise(self, job_id: str, advice: str) -> None:
        """From any thread: add a line to a running job's detail, or with "", take it away."""
        self._soon(lambda: self._advice.update({job_id: advice} if job_id in self.jobs else {}))
        self._look_again(job_id)

    def _pass(self) -> None:
        for _ in range(len(self._requests)):
            self._requests.popleft()()
        self._observe_cluster()
        self._observe_rows()
        now = self.lease.now()
        if self._may_act(now):
            self._decide_jobs(now)
            # Kills and results need not wait for the scheduler, which is slow on a long queue.
            self._flights.take_off()
            self._decide_queue(now)
            self._flights.take_off()
        self._report()

    def _note_failed_pass(self, error: Exception) -> None:
        # Plans that were drafted before the fault are as good as any.
        self._flights.take_off()
        if isinstance(error, Outage):
            self.outages.note(error)
            self._steady_since = self.lease.now() + LONGEST_BACKOFF
        elif not isinstance(error, TryAgain):
            log.error("a pass failed", exc_info=error)

    def _observe_cluster(self) -> None:
        if not self.cache.started:
            manager = self.config.manager
            # Jobs stay where they were launched, whatever has changed in the config since.
            self.cache.start(
                manager.user_namespaces.enabled or self._handler.has_jobs_outside(manager.namespace)
            )
        changes = self.cache.catch_up()
        self.queue.touch_nodes(changes.nodes)
        self._status_page.outdated |= bool(changes.nodes or changes.jobs)
        for job_id in changes.jobs:
            if job_id in self.jobs:
                self._set_job(job_id, self.jobs[job_id])
            else:
                self._strays.note(job_id)
        if broken := next(filter(None, self.cache.stale.values()), None):
            self.outages.note(Outage(SERVICE, broken.removeprefix(f"{SERVICE} is unavailable: ")))
            self._steady_since = self.lease.now()
        elif not self.cache.stale:
            self._cluster_seen_at = time.monotonic()

    def _observe_rows(self) -> None:
        self._reread.update(job.row_id for job in self._flights.collect())
        if time.monotonic() >= self._poll_at:
            self._poll_at = time.monotonic() + POLL_EVERY
            # Only once all is loaded, so that a slow start keeps no ready standby from leading.
            loaded = self._feed.caught_up and not self.cache.stale
            sighted = time.monotonic() - self._cluster_seen_at < BLIND_SECONDS
            self.lease.keep(compete=(sighted if self.leading else loaded) and not self._rehearsal)
            self._feed.poll(self.lease.now())
        for job_id, job in self._feed.take(self.jobs, self._reread).items():
            # A plan that has started goes on; its row is read again when it ends.
            if self._flights.cancel(job_id):
                self._set_job(job_id, job)
        self._reread.clear()
        if self._feed.caught_up:
            for job_id, job in self._strays.look_up().items():
                self._set_job(job_id, job)
        else:
            self._woken.set()

    def _set_job(self, job_id: str, job: Job | None) -> None:
        objects = self._objects_of(job_id)
        self.queue.set_job(job_id, job, objects, self.lease.now())
        if job and job.progress.trial_of in self.jobs:
            self._timers.set(job.progress.trial_of, self.lease.now() + SWEEP_LAG)
        if job is None:
            self._forget(job_id)
            self._strays.note(job_id)
        elif job.status in ACTIVE or objects or job_id in self._flights or (self.leading and job.endpoints):
            self.jobs[job_id] = job
            self._strays.claim(job_id)
            self._dirty.add(job_id)
        else:
            self._feed.forget(job)
            self._forget(job_id)

    def _forget(self, job_id: str) -> None:
        if job := self.jobs.pop(job_id, None):
            self._feed.forget(job)
        self._dirty.discard(job_id)
        self._passed_over.discard(job_id)
        self._advice.pop(job_id, None)
        self.cache.vanished.pop(job_id, None)
        for keeper in (self._timers, self._flights, self._actor.logs, self._endpoints, self._rehearsal):
            if keeper is not None:
                keeper.forget(job_id)

    def _may_act(self, now: float) -> bool:
        leading = self.lease.held or bool(self._rehearsal and (self.leading or self._feed.caught_up))
        if leading != self.leading:
            self.leading = leading
            self._dirty.update(self.jobs)
            self.queue.changed = True
            self._actor.logs.rounds.clear()
            self._endpoints.rounds.clear()
            if not leading:
                log.warning("no longer leading; the lease was last held by %s", self.lease.holder)
            elif not self._rehearsal:
                log.info("leading, with %d active jobs and %d nodes", len(self.jobs), len(self.cache.nodes))
        return leading and not self.cache.stale

    def _decide_jobs(self, now: float) -> None:
        for job_id in self._timers.due(now):
            self._set_job(job_id, self.jobs[job_id])
        dirty, self._dirty = self._dirty, set()
        for job_id in dirty:
            if job_id in self.jobs and job_id not in self._flights:
                try:
                    self._decide(self.jobs[job_id], now)
                except (Outage, TryAgain):
                    self._timers.set(job_id, now + LONGEST_BACKOFF)
                except Exception:
                    log.exception("deciding failed", extra=journal.about(self.jobs[job_id]))
                    self._timers.set(job_id, now + AFTER_A_BUG)

    def _decide(self, job: Job, now: float) -> None:
        objects = self._objects_of(job.id)
        seen = Observed(
            now=now,
            cluster_now=self.api.now(),
            steady_since=self._steady_since,
            objects=objects,
            vanished=self.cache.vanished.get(job.id, {}),
            nodes=self.cache.nodes,
            warnings=self.cache.warnings,
            answers=self._endpoints.answers(job.id),
            trials=self._trials.of(job) if job.progress.trials else {},
            advice=self._advice.get(job.id, ""),
            host_ports=self.cache.host_ports,
        )
        plan = lifecycle.decide(job, seen, self.config.manager)
        self._timers.set(job.id, plan.wake_at)
        if job.id in self._passed_over:
            self._passed_over.remove(job.id)
            self.queue.changed = True
        if not self._rehearsal:
            self._actor.logs.track(job, plan.printing)
            self._endpoints.track(job, plan.endpoints)
        if plan.actions:
            self._start(job, plan.actions, now, believed=False)
        elif job.status not in ACTIVE and not objects:
            self._forget(job.id)

    def _decide_queue(self, now: float) -> None:
        self._admissions.refresh(now)
        self._status_page.outdated |= self.queue.changed
        for job, actions in self._admissions.proposals(now):
            if not self._start(job, actions, now, believed=True):
                self._passed_over.add(job.id)
            elif isinstance(write := actions[-1], Write):
                # The room is taken from now, not from when the write lands.
                self.jobs[job.id] = write.after
                self.queue.set_job(job.id, write.after, self._objects_of(job.id), now)
        if not self._rehearsal:
            self._status_page.refresh()

    def _start(self, job: Job, actions: list[Action], now: float, believed: bool) -> bool:
        if self._rehearsal:
            self._rehearsal.tell(job, actions)
            return believed
        if (rest := self._flights.rest(job.id, actions)) > 0:
            self._timers.set(job.id, now + rest)
            return False
        return self._flights.add(job, actions, believed)

    def _report(self) -> None:
        self.outages.review()
        if time.monotonic() >= self._summary_at:
            self._summary_at = time.monotonic() + SUMMARY_EVERY
            standing_by_for = None if self.leading else self.lease.holder
            # A standby makes no decisions, so nothing else has counted its nodes.
            self.queue.recount(self.cache.nodes, self.cache.by_node)
            journal.log_summary(self.jobs.values(), *self.queue.gpus(), standing_by_for)

    def _soon(self, request: Callable[[], None]) -> None:
        """How other threads change the loop's state."""
        self._requests.append(request)
        self._woken.set()

    def _look_again(self, job_id: str) -> None:
        self._soon(lambda: self._dirty.add(job_id))

    def _adopt_config(self, config: Config, renderer: Renderer) -> None:
        self.config = self._feed.config = self.queue.config = self._actor.config = config
        self._actor.renderer = renderer
        self._feed.reread_all()
        self.queue.changed = True

    def _objects_of(self, job_id: str) -> Collection[Owned]:
        return self.cache.by_job.get(job_id, {}).values()
