"""Tells one receiver what has happened to jobs, at least once."""

import logging
from collections.abc import Iterable, Iterator
from http import HTTPStatus

import urllib3

from jobmanager.loop.daemon import Daemon
from jobmanager.model.job import Job, Status
from jobmanager.operations.chores import Trouble
from jobmanager.operations.idle import IdleWatch
from jobmanager.operations.receivers import Receiver
from jobmanager.store.notices import Key, Notice, Outbox

log = logging.getLogger(__name__)

EVERY = 1.0
LONGEST_BACKOFF = 60.0
TIMEOUT = 10.0
BATCH = 200
# A row is stamped when its statement starts, which may be well before it shows.
OVERLAP = 15.0
TOO_OLD = 24 * 3600.0
SAVE_EVERY = 60.0
# The fault is this message's, so trying again would only hold up the rest.
HOPELESS = {HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, HTTPStatus.UNPROCESSABLE_ENTITY}


def limit_warnings(jobs: Iterable[Job], notice_period: float, now: float) -> Iterator[Notice]:
    for job in jobs:
        if job.status is Status.RUNNING and job.spec and (limit := job.spec.params.time_limit):
            due = (job.progress.started_at or now) + max(limit - notice_period, limit / 2)
            if due <= now:
                key = Key(job.row_id, job.attempt, "time-limit", limit)
                yield Notice(key, due, job.id, job.name, job.user, job.vc, f"its time limit is {limit} s")


class Courier:
    def __init__(self, daemon: Daemon, receiver: Receiver, idle: IdleWatch) -> None:
        self._daemon, self.receiver, self._idle = daemon, receiver, idle
        self._outbox = Outbox(daemon.database, receiver.name)
        self._pool = urllib3.PoolManager(retries=False, timeout=TIMEOUT)
        self.trouble = Trouble(f"notifying the {receiver.name}")
        self._backoff = EVERY
        self._added = self._told_up_to = self._saved = 0.0
        self.sent = 0

    def deliver(self) -> float:
        daemon, now = self._daemon, self._daemon.lease.now()
        settings = daemon.config.manager.notifier
        if not (self.receiver.url(settings) and daemon.lease.held):
            self._saved = 0.0
            self.trouble.ongoing = False
            return EVERY
        if not self._saved:
            # A new receiver has been in the config since our last turn at most.
            self._added, self._told_up_to = self._outbox.open(now - 2 * EVERY)
            self._saved = self._told_up_to
        since = max(self._told_up_to - OVERLAP, now - TOO_OLD)
        changes = self._outbox.untold_changes(self._added, since, BATCH)
        warnings = [*limit_warnings(list(daemon.jobs.values()), 60 * settings.limit_warning, now)]
        for notice in changes + self._outbox.untold_among(warnings + self._idle.warnings):
            if not (daemon.lease.held and self._send(notice)):
                self._backoff = min(2 * self._backoff, LONGEST_BACKOFF)
                return self._backoff / 2
            self._outbox.mark_told(notice)
        self._backoff = EVERY
        self.trouble.clear()
        if len(changes) == BATCH:
            return 0
        self._told_up_to = now
        if now - self._saved > SAVE_EVERY:
            self._outbox.advance(now)
            self._saved = now
        return EVERY

    def _send(self, notice: Notice) -> bool:
        """Whether the notice is done with."""
        config, receiver = self._daemon.config, self.receiver
        settings = config.manager.notifier
        body = receiver.body(notice, settings.cluster or config.cluster_id)
        try:
            headers = receiver.headers(settings)
            response = self._pool.request(
                "POST", receiver.url(settings), json=body, headers=headers, preload_content=False
            )
            response.close()
        except (urllib3.exceptions.HTTPError, OSError) as error:
            # The cause, since urllib3's own message may hold the URL.
            self.trouble.note(error.__cause__ or error)
            return False
        if response.status < HTTPStatus.MULTIPLE_CHOICES:
            self.sent += 1
        elif response.status in HOPELESS:
            what = receiver.name, notice.key.kind, response.status
            log.warning("the %s refused the notice `%s` (%d)", *what, extra={"job": notice.job_id})
        else:
            self.trouble.note(f"it answers {response.status}")
            return False
        return True
