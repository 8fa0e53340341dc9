"""Connections to MySQL, and the sorting of its errors."""

import contextlib
import math
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any

import pymysql
from pymysql.constants import CLIENT
from pymysql.cursors import DictCursor

from jobmanager.model.config import Config
from jobmanager.model.errors import Outage, TryAgain

Row = dict[str, Any]
Arguments = Sequence[Any] | Mapping[str, Any] | None

LOCKED = {1205, 1213}
# Too many connections, refused, no such database or table, shutting down, read-only, full, interrupted.
SERVER_TROUBLE = {1021, 1030, 1040, 1044, 1045, 1049, 1053, 1114, 1129, 1130, 1142, 1146, 1203, 1226}
SERVER_TROUBLE |= {1290, 1317, 1792, 1836, 1927, 3159, 4031}
# Out of memory or threads, network faults, a replication group that is not ready, a read-only schema.
SERVER_TROUBLE |= {1037, 1041, 1047, 1135, 1152, 1158, 1159, 1160, 1161, 1223, 3100, 3101, 3989}
CLIENT_ERRORS = range(2000, 3000)
IDLE_SECONDS = 5.0

# A short lock wait keeps one locked row from holding up the others.
SESSION = "SET time_zone = '+00:00', innodb_lock_wait_timeout = 1, lock_wait_timeout = 2"


class Database:
    """One connection per thread. Every statement commits by itself, so a frozen process holds no lock."""

    def __init__(self, config: Config, timeout: float | None = 10.0, select: bool = True) -> None:
        self._settings = config.mysql
        self.name = config.database
        self._selected = self.name if select else None
        self._timeout = timeout
        self._local = threading.local()
        self.statements = self.failures = 0
        self.failed_at = -math.inf

    def query(self, sql: str, arguments: Arguments = None) -> list[Row]:
        return list(self._run(sql, arguments).fetchall())

    def execute(self, sql: str, arguments: Arguments = None) -> int:
        """Return the number of rows matched, changed or not."""
        return self._run(sql, arguments).rowcount

    def close(self) -> None:
        if connection := vars(self._local).pop("connection", None):
            with contextlib.suppress(pymysql.Error):
                connection.close()

    def _run(self, sql: str, arguments: Arguments) -> DictCursor:
        self.statements += 1
        self._drop_if_dead()
        try:
            cursor = self._connection().cursor(DictCursor)
            cursor.execute(sql, arguments)
        except pymysql.Error as error:
            code = error.args[0] if error.args and isinstance(error.args[0], int) else 0
            if code in LOCKED:
                raise TryAgain(f"MySQL: {error.args[1]}") from error
            if code in SERVER_TROUBLE or code in CLIENT_ERRORS or not code:
                # After a fail-over, only a new connection reaches the new primary.
                self.close()
                self.failures += 1
                self.failed_at = time.monotonic()
                raise Outage("MySQL", f"{error.args[-1] or 'the connection closed'} ({code})") from error
            raise
        return cursor

    def _drop_if_dead(self) -> None:
        """A connection that lay idle may have met a restart of the server, which is no news by now."""
        last_used, self._local.used_at = getattr(self._local, "used_at", 0.0), time.monotonic()
        if hasattr(self._local, "connection") and self._local.used_at - last_used > IDLE_SECONDS:
            try:
                self._local.connection.ping(reconnect=False)
            except pymysql.Error:
                self.close()

    def _connection(self) -> "pymysql.Connection[Any]":
        if not hasattr(self._local, "connection"):
            settings = self._settings
            checked: dict[str, Any] = {
                "ssl_ca": settings.ca_file,
                "ssl_verify_cert": True,
                "ssl_verify_identity": True,
            }
            self._local.connection = pymysql.connect(
                host=settings.hostname,
                port=settings.port,
                user=settings.username,
                password=settings.password.encode(),
                database=self._selected,
                charset="utf8mb4",
                autocommit=True,
                client_flag=CLIENT.FOUND_ROWS,
                connect_timeout=5,
                read_timeout=self._timeout,
                write_timeout=self._timeout,
                init_command=SESSION,
                **(checked if settings.ca_file else {}),
            )
            # Otherwise the lease check in each write would lock the lease, and hold up its renewal.
            self._local.connection.query("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
        connection: pymysql.Connection[Any] = self._local.connection
        return connection
