"""Which of several daemons may act, and the database's clock, which times everything."""

import os
import socket
import time

from jobmanager.store.database import Database

LEASE_SECONDS = 4.0
RENEW_EVERY = 1.0
STANDBY_TRIES_EVERY = 0.2


class Lease:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._name = f"{socket.gethostname()}:{os.getpid()}:{os.urandom(3).hex()}"
        # Every write names this epoch, and fails once another daemon has raised it.
        self.epoch = -1
        self.holder = ""
        self._held_until = 0.0
        self._next_try = 0.0
        self._clock_offset = 0.0

    def now(self) -> float:
        return time.monotonic() + self._clock_offset

    @property
    def held(self) -> bool:
        return time.monotonic() < self._held_until

    def keep(self, compete: bool) -> None:
        """Set the clock and, if competing, take or renew the lease. Does nothing until that is due."""
        began = time.monotonic()
        if began < self._next_try:
            return
        won = compete and self._database.execute(
            # Assignments apply from left to right, so `epoch` still sees the old holder.
            """UPDATE manager_lease SET epoch = epoch + (holder <> %(me)s), holder = %(me)s,
                expiresAt = NOW(6) + INTERVAL %(seconds)s SECOND
            WHERE id = 1 AND (holder = %(me)s OR expiresAt <= NOW(6)
                OR expiresAt > NOW(6) + INTERVAL 2 * %(seconds)s SECOND)""",
            {"me": self._name, "seconds": int(LEASE_SECONDS)},
        )
        [row] = self._database.query("SELECT holder, epoch, UNIX_TIMESTAMP(NOW(6)) AS now FROM manager_lease")
        self._clock_offset = float(row["now"]) - time.monotonic()
        self.holder = row["holder"]
        if won and self.holder == self._name:
            self.epoch, self._held_until = row["epoch"], began + LEASE_SECONDS
            self._next_try = began + RENEW_EVERY
        else:
            self._held_until, self._next_try = 0.0, began + (STANDBY_TRIES_EVERY if compete else 0.0)

    def give_up(self) -> None:
        self._held_until = 0.0
        self._database.execute("UPDATE manager_lease SET expiresAt = NOW(6) WHERE holder = %s", [self._name])
