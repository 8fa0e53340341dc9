"""Copies the tail of each pod's output into the database: now and then as it runs, and at its end."""

import contextlib
import logging
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import urllib3

from jobmanager.cluster.api import Api, Refused, Unanswered
from jobmanager.cluster.output import Output, open_output, read_output
from jobmanager.cluster.pace import Pace
from jobmanager.lifecycle.plan import KeepLogs
from jobmanager.loop.pool import Pool
from jobmanager.loop.rounds import Rounds
from jobmanager.model.cluster import Pod
from jobmanager.model.config import Manager
from jobmanager.model.errors import Outage, TryAgain
from jobmanager.model.job import Job
from jobmanager.model.logs import PodLog, Reach, portal_log
from jobmanager.store.handler import DataHandler

log = logging.getLogger(__name__)

SHORTEST_INTERVAL, LONGEST_INTERVAL = 1.0, 15.0
# Jobs that print nothing share this much of the budget, however many they are.
QUIET_READS_PER_SECOND = 1.5
# Keeps a chatty job's share of MySQL's binary log near this many bytes of log text a second.
ROW_BYTES_PER_SECOND = 10_000
# Pods whose last lines can be followed at once. The others are read just before they are deleted.
FOLLOWERS = 64
FOLLOWER_WAIT = 5.0
ATTEMPTS_IN_ROW = 3
WARN_EVERY = 600.0

NOTHING_READ = Output([], clipped=False, whole=False)


@dataclass(eq=False)
class _Book:
    """What is known here of one job's logs. It only saves work: the database has the truth."""

    row_id: int
    attempt: int
    lock: threading.Lock = field(default_factory=threading.Lock)
    # All by pod uid.
    stamps: dict[str, str] = field(default_factory=dict)
    last_reads: dict[str, int] = field(default_factory=dict)
    complete: set[str] = field(default_factory=set)
    followed: dict[str, threading.Event] = field(default_factory=dict)
    row_is_current: bool = False


class _Printing(NamedTuple):
    book: _Book
    pods: Sequence[Pod]


class LogKeeper:
    def __init__(self, api: Api, handler: DataHandler, fan_out: Pool, settings: Manager) -> None:
        self._api, self._handler, self._fan_out = api, handler, fan_out
        self._follow_for = settings.pods.grace_period + 30.0
        self._pace = Pace(settings.api.log_reads_per_second)
        self._books: dict[str, _Book] = {}
        self._follower_slots = threading.Semaphore(FOLLOWERS)
        self._warn_at = 0.0
        self._savers = Pool("log-saver", 2)
        self.rounds = Rounds("logs", self._refresh, SHORTEST_INTERVAL, threads=3)

    def track(self, job: Job, pods: Sequence[Pod]) -> None:
        self.rounds.track(job.id, {"": _Printing(self._book(job), pods)} if pods else {})

    def forget(self, job_id: str) -> None:
        self.rounds.track(job_id, {})
        self._books.pop(job_id, None)

    def keep(self, job: Job, request: KeepLogs) -> None:
        """Store what there is now. Outside the budget, and so ahead of the jobs that run on."""
        book = self._book(job)
        self._fan_out.each(partial(self._keep_one, book, request.doomed), request.pods)
        for pod in request.unreachable:
            self._store(book, pod, NOTHING_READ, last=True)
        if request.pods or request.unreachable:
            self._publish(book)

    def _book(self, job: Job) -> _Book:
        book = self._books.get(job.id)
        if book is None or book.row_id != job.row_id:
            book = self._books[job.id] = _Book(job.row_id, job.attempt)
        book.attempt = job.attempt
        return book

    def _refresh(self, printing: _Printing, waited: float) -> float:
        book = printing.book
        for pod in printing.pods:
            if pod.uid not in book.complete:
                self._pace.wait()
                self._store(book, pod, self._read(book, pod), last=False)
        written = self._publish(book)
        if written:
            return max(2 * SHORTEST_INTERVAL, written / ROW_BYTES_PER_SECOND)
        return min(1.5 * waited, max(LONGEST_INTERVAL, len(self.rounds) / QUIET_READS_PER_SECOND))

    def _keep_one(self, book: _Book, doomed: bool, pod: Pod) -> None:
        ended = bool(pod.exit or pod.init_exit or pod.stopped)
        if (followed := book.followed.get(pod.uid)) and (not ended or followed.wait(FOLLOWER_WAIT)):
            if not ended:
                return
            book.followed.pop(pod.uid, None)
        if pod.uid in book.complete:
            return
        if ended or not (doomed or pod.delete_by) or not self._start_following(book, pod):
            self._store(book, pod, self._read(book, pod), last=ended)

    def _start_following(self, book: _Book, pod: Pod) -> bool:
        """The kubelet removes a deleted pod's log as soon as it stops: only an open stream gets its end."""
        if not self._follower_slots.acquire(blocking=False):
            return False
        try:
            stream = open_output(self._api, pod, book.stamps.get(pod.uid, ""), self._follow_for)
        except (Refused, Outage):
            self._follower_slots.release()
            return False
        done = book.followed[pod.uid] = threading.Event()
        threading.Thread(target=self._follow, args=(book, pod, stream, done), daemon=True).start()
        return True

    def _follow(self, book: _Book, pod: Pod, stream: urllib3.BaseHTTPResponse, done: threading.Event) -> None:
        def save(output: Output) -> None:
            self._store(book, pod, output, last=True)
            # Nothing waits for a replica, so no later plan would do it.
            if not pod.held:
                self._publish(book)

        try:
            with contextlib.suppress(Outage, TryAgain):
                # Saved by lasting threads, which keep their connections to MySQL.
                self._savers.submit(partial(save, read_output(stream))).result()
        finally:
            self._follower_slots.release()
            done.set()

    def _read(self, book: _Book, pod: Pod) -> Output:
        try:
            return read_output(open_output(self._api, pod, book.stamps.get(pod.uid, "")))
        except (Refused, Unanswered) as error:
            # The pod or its kubelet has gone, or will not tell. That must not hold up the job.
            if isinstance(error, Refused) and error.status in (401, 403) and time.monotonic() > self._warn_at:
                self._warn_at = time.monotonic() + WARN_EVERY
                log.warning("the logs of pods on %s are denied, and rows will lack them: %s", pod.node, error)
            return NOTHING_READ

    def _store(self, book: _Book, pod: Pod, output: Output, last: bool) -> None:
        newest = hash(tuple(output.lines[-1:]))
        if not last and (not output.lines or book.last_reads.get(pod.uid) == newest):
            return
        attempt = book.attempt if pod.attempt is None else pod.attempt
        with book.lock:
            writer, stored = self._handler.tail(book.row_id, attempt, pod.name)
            # A pod that replaces another of its name goes on where that one stopped.
            tail = stored if writer == pod.uid else replace(stored, stamp="", ties=0, reach=Reach.OPEN)
            if tail.reach is not Reach.COMPLETE:
                # A read starts at our last line, so an empty one means that the log has been rotated away.
                whole = output.whole and bool(output.lines or not tail.stamp)
                reach = (Reach.COMPLETE if whole else Reach.CUT) if last else tail.reach
                tail = replace(tail.extended(output.lines, output.clipped), reach=reach)
            if tail != stored:
                self._handler.save_tail(book.row_id, PodLog(attempt, pod.name, tail), pod.uid)
                book.row_is_current = False
            book.stamps[pod.uid], book.last_reads[pod.uid] = tail.stamp, newest
            if tail.reach is Reach.COMPLETE:
                book.complete.add(pod.uid)

    def _publish(self, book: _Book) -> int:
        """Bring `jobLog` up to date, and return how much was written."""
        with book.lock:
            if book.row_is_current:
                return 0
            text = portal_log(self._handler.pod_logs(book.row_id, book.attempt - ATTEMPTS_IN_ROW + 1))
            if text:
                self._handler.save_job_log(book.row_id, text)
            book.row_is_current = True
            return len(text)
