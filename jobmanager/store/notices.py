"""What a receiver has yet to be told. It is read off the rows, so no crash can lose a notice."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from jobmanager.model.job import ENDED, LAUNCHED, Status
from jobmanager.store.database import Database

# `changedAt` has the index; `lastUpdated` moves only with the status.
MOVED = "changedAt >= FROM_UNIXTIME(%(since)s) AND lastUpdated >= FROM_UNIXTIME(%(since)s)"
# An attempt's record is written just before the status that makes it true.
PAST_ATTEMPTS = f"""jobs j JOIN job_attempts a ON a.jobRow = j.id
    WHERE {MOVED} AND (a.attempt < j.attempt OR jobStatus NOT IN %(launched)s)"""
UNTOLD = f"""
    SELECT news.*, UNIX_TIMESTAMP(at) AS moment, jobId, jobName, userName, vcName,
        LEFT(IF(kind IN %(ended)s, errorMsg, message), 1000) AS reason
    FROM (
        SELECT id AS jobRow, attempt, lastUpdated AS at, 1 AS step,
            CONVERT(jobStatus USING utf8mb4) AS kind, NULL AS message
        FROM jobs WHERE {MOVED} AND jobStatus IN %(states)s
        UNION ALL SELECT j.id, a.attempt, startedAt, 0, 'running', NULL
        FROM {PAST_ATTEMPTS} AND startedAt >= FROM_UNIXTIME(%(added)s)
        UNION ALL SELECT j.id, a.attempt, endedAt, 0, cause, message
        FROM {PAST_ATTEMPTS} AND endedAt >= FROM_UNIXTIME(%(added)s) AND cause IN ('preempted', 'paused')
    ) news JOIN jobs ON id = jobRow
    WHERE at >= FROM_UNIXTIME(FLOOR(%(added)s)) AND NOT EXISTS (
        SELECT 1 FROM job_notices told WHERE told.jobRow = news.jobRow AND told.attempt = news.attempt
            AND BINARY told.kind = BINARY news.kind AND receiver = %(receiver)s)
    ORDER BY jobRow, news.attempt, step, at LIMIT %(limit)s"""


class Key(NamedTuple):
    job_row: int
    attempt: int
    # The status that the job has reached; or `preempted`, `time-limit` or `idle-gpus`.
    kind: str
    # Tells apart the warnings of one kind that an attempt gets.
    occasion: int = 0


@dataclass(frozen=True, slots=True)
class Notice:
    key: Key
    at: float
    job_id: str
    job_name: str
    user: str
    vc: str
    reason: str


class Outbox:
    def __init__(self, database: Database, receiver: str) -> None:
        self._database, self._receiver = database, receiver

    def open(self, now: float) -> tuple[float, float]:
        """When the receiver was added, and up to when it has been told everything."""
        self._database.execute(
            "INSERT IGNORE INTO notice_receivers VALUES (%s, FROM_UNIXTIME(%s), FROM_UNIXTIME(%s))",
            [self._receiver, now, now],
        )
        [row] = self._database.query(
            """SELECT UNIX_TIMESTAMP(addedAt) AS added, UNIX_TIMESTAMP(toldUpTo) AS told
            FROM notice_receivers WHERE receiver = %s""",
            [self._receiver],
        )
        return float(row["added"]), float(row["told"])

    def advance(self, told_up_to: float) -> None:
        sql = "UPDATE notice_receivers SET toldUpTo = FROM_UNIXTIME(%s) WHERE receiver = %s"
        self._database.execute(sql, [told_up_to, self._receiver])

    def untold_changes(self, added: float, since: float, limit: int) -> list[Notice]:
        """Of the jobs whose status has changed since then; each job's in order."""
        statuses = {"ended": sorted(ENDED), "launched": sorted(LAUNCHED)}
        statuses["states"] = sorted({*ENDED, Status.RUNNING})
        bounds = {"receiver": self._receiver, "added": added, "since": since, "limit": limit}
        return [
            Notice(
                Key(row["jobRow"], row["attempt"], row["kind"]),
                float(row["moment"]),
                row["jobId"],
                row["jobName"],
                row["userName"],
                row["vcName"],
                row["reason"] or "",
            )
            for row in self._database.query(UNTOLD, statuses | bounds)
        ]

    def untold_among(self, notices: Sequence[Notice]) -> list[Notice]:
        if not notices:
            return []
        rows = self._database.query(
            "SELECT jobRow, attempt, kind, occasion FROM job_notices WHERE jobRow IN %s AND receiver = %s",
            [[notice.key.job_row for notice in notices], self._receiver],
        )
        told = {Key(*row.values()) for row in rows}
        return [notice for notice in notices if notice.key not in told]

    def mark_told(self, notice: Notice) -> None:
        self._database.execute("INSERT IGNORE INTO job_notices VALUES %s", [(*notice.key, self._receiver)])
