"""Whether the daemon should be restarted, and whether it can do its work."""

import time

from jobmanager.cluster.api import SERVICE
from jobmanager.loop.daemon import Daemon

WEDGED_AFTER = 60.0
STALLED_AFTER = 10.0


class Health:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._started_at = time.monotonic()
        self._passed_at: float | None = None
        daemon.observers.append(self._note_pass)

    def why_dead(self) -> list[str]:
        # A daemon that waits for MySQL, at its start or later, is not wedged, and a restart would not help.
        if self._passed_at is None and self._daemon.outages.services:
            return []
        if time.monotonic() - self._daemon.database.failed_at < WEDGED_AFTER:
            return []
        return self._silence(WEDGED_AFTER)

    def why_not_ready(self) -> list[str]:
        if away := self._daemon.outages.services:
            return [f"{service} is unavailable" for service in away]
        if self._passed_at is None:
            return ["starting"]
        return [f"reading from {SERVICE}"] if self._daemon.cache.stale else self._silence(STALLED_AFTER)

    def _silence(self, allowed: float) -> list[str]:
        age = time.monotonic() - (self._passed_at or self._started_at)
        return [f"the loop has not finished a pass for {age:.0f} s"] if age > allowed else []

    def _note_pass(self, seconds: float) -> None:
        self._passed_at = time.monotonic()
