"""What the daemon reads and writes, apart from the feed of changed rows."""

from collections.abc import Mapping
from typing import Any

from jobmanager.model.errors import TryAgain
from jobmanager.model.job import LAUNCHED, STOPPING, Attempt, Identity, Job
from jobmanager.model.logs import PodLog, Reach, Tail
from jobmanager.store.database import Database, Row
from jobmanager.store.lease import Lease
from jobmanager.store.rows import storable, to_b64, to_b64_json

# The row's copy is for reference; the file at `jobDescriptionPath` is always whole.
MAX_DESCRIPTION_CHARACTERS = 128 * 1024

LEADING = "EXISTS (SELECT 1 FROM manager_lease WHERE epoch = %(epoch)s)"


class DataHandler:
    def __init__(self, database: Database, lease: Lease) -> None:
        self._database = database
        self._lease = lease

    def update(self, before: Job, after: Job, also: Mapping[str, str] | None = None) -> None:
        """Write what differs. Raises TryAgain if the row is no longer as it was read."""
        columns: dict[str, Any] = {**_changed_columns(before, after), **(also or {})}
        assignments = [f"{name} = %({name})s" for name in columns] + ["revision = revision + 1"]
        guards = ["id = %(row)s", "TRIM(jobStatus) = %(status)s", "revision = %(revision)s", LEADING]
        if "jobStatus" in columns:
            assignments.append("lastUpdated = NOW()")
        if "endpoints" in columns:
            guards.append("CAST(endpoints AS BINARY) <=> CAST(%(endpoints_read)s AS BINARY)")
        read = {
            "row": before.row_id,
            "status": before.status.value,
            "revision": before.revision,
            "endpoints_read": before.endpoints,
        }
        sql = f"UPDATE jobs SET {', '.join(assignments)} WHERE {' AND '.join(guards)}"
        if not self._write(sql, columns | read):
            raise TryAgain("the row has changed")

    def record_attempt(self, job: Job, attempt: Attempt) -> None:
        self._write(
            f"""REPLACE INTO job_attempts (jobRow, attempt, userName, vcName, gpus, nodes, admittedAt,
                startedAt, endedAt, cause, blame, message, faultyNode)
            SELECT id, %(number)s, %(user)s, vcName, %(gpus)s, %(nodes)s, FROM_UNIXTIME(%(admitted)s),
                FROM_UNIXTIME(%(started)s), FROM_UNIXTIME(%(ended)s), %(cause)s, %(blame)s, %(message)s,
                %(faulty)s
            FROM jobs WHERE id = %(row)s AND revision = %(revision)s AND {LEADING}""",
            {
                "row": job.row_id,
                "revision": job.revision,
                "user": job.user,
                "number": attempt.number,
                "gpus": attempt.gpus,
                "nodes": " ".join(attempt.nodes),
                "admitted": attempt.admitted_at,
                "started": attempt.started_at,
                "ended": attempt.ended_at,
                "cause": attempt.cause,
                "blame": attempt.blame,
                "message": storable(attempt.message),
                "faulty": attempt.faulty_node,
            },
        )

    def gpu_use_since(self, since: float) -> list[tuple[str, int, float, float]]:
        """The user, GPUs, start and end of each attempt that has ended since then."""
        rows = self._database.query(
            """SELECT userName, gpus, UNIX_TIMESTAMP(admittedAt) AS began, UNIX_TIMESTAMP(endedAt) AS ended
            FROM job_attempts WHERE endedAt > FROM_UNIXTIME(%s) AND gpus > 0""",
            [since],
        )
        return [(row["userName"], row["gpus"], float(row["began"]), float(row["ended"])) for row in rows]

    def failing_nodes(self, since: float, jobs: int) -> list[str]:
        """The nodes that have failed at least that many different jobs since then, worst first."""
        rows = self._database.query(
            """SELECT faultyNode FROM job_attempts
            WHERE endedAt > FROM_UNIXTIME(%s) AND faultyNode IS NOT NULL GROUP BY faultyNode
            HAVING COUNT(DISTINCT jobRow) >= %s ORDER BY COUNT(DISTINCT jobRow) DESC, faultyNode""",
            [since, jobs],
        )
        return [row["faultyNode"] for row in rows]

    def has_jobs_outside(self, namespace: str) -> bool:
        return bool(
            self._database.query(
                """SELECT 1 FROM jobs WHERE jobStatus IN %s
                AND LOCATE('"namespace":', managerState) AND NOT LOCATE(%s, managerState) LIMIT 1""",
                [sorted(LAUNCHED | STOPPING), f'"namespace":"{namespace}"'],
            )
        )

    def identity(self, user: str) -> Identity | None:
        for row in self._database.query("SELECT * FROM identity WHERE identityName = %s", [user]):
            keys = {name: row[name] or "" for name in ("public_key", "private_key")}
            return Identity(name=row["identityName"], uid=row["uid"], gid=row["gid"], **keys)
        return None

    def vc_rows(self) -> list[Row]:
        return self._database.query("SELECT * FROM vc ORDER BY id")

    def tail(self, job_row: int, attempt: int, pod: str) -> tuple[str, Tail]:
        """A pod's stored output, and the uid of the pod of that name that last added to it."""
        sql = "SELECT * FROM job_logs WHERE jobRow = %s AND attempt = %s AND pod = %s"
        rows = self._database.query(sql, [job_row, attempt, pod])
        return (rows[0]["podUid"], _tail(rows[0])) if rows else ("", Tail())

    def save_tail(self, job_row: int, log: PodLog, pod_uid: str) -> None:
        values = (job_row, log.attempt, log.pod, pod_uid, log.tail.text, log.tail.stamp, log.tail.ties)
        self._write(
            f"""REPLACE INTO job_logs (jobRow, attempt, pod, podUid, tail, stamp, ties, reach)
            SELECT {", ".join(f"%({place})s" for place in range(len(values)))}, %(reach)s
            FROM DUAL WHERE {LEADING}""",
            {"reach": log.tail.reach.value} | {str(place): value for place, value in enumerate(values)},
        )

    def pod_logs(self, job_row: int, from_attempt: int = 0) -> list[PodLog]:
        sql = "SELECT * FROM job_logs WHERE jobRow = %s AND attempt >= %s ORDER BY attempt, pod"
        rows = self._database.query(sql, [job_row, from_attempt])
        return [PodLog(row["attempt"], row["pod"], _tail(row)) for row in rows]

    def save_job_log(self, job_row: int, text: str) -> None:
        sql = f"UPDATE jobs SET jobLog = %(log)s WHERE id = %(row)s AND {LEADING}"
        self._write(sql, {"log": to_b64(text), "row": job_row})

    def save_cluster_status(self, status: Mapping[str, Any]) -> None:
        sql = f"INSERT INTO clusterstatus (status) SELECT %(status)s FROM DUAL WHERE {LEADING}"
        self._write(sql, {"status": to_b64_json(status)})
        # The portal reads only the newest.
        for row in self._database.query("SELECT id FROM clusterstatus ORDER BY id DESC LIMIT 1 OFFSET 10"):
            self._write(f"DELETE FROM clusterstatus WHERE id <= %(id)s AND {LEADING} LIMIT 500", row)

    def _write(self, sql: str, arguments: Mapping[str, Any]) -> int:
        return self._database.execute(sql, {**arguments, "epoch": self._lease.epoch})


def launch_columns(job: Job, description: str, path: str | None) -> dict[str, str]:
    """What the portal's tables keep about a launch."""
    assert job.spec
    params = job.spec.params
    meta = {"jobPath": params.job_path, "workPath": params.work_path, "LaunchCMD": params.command}
    if len(description) > MAX_DESCRIPTION_CHARACTERS:
        whole_documents = description[:MAX_DESCRIPTION_CHARACTERS].rpartition("\n---")[0]
        description = f"{whole_documents}\n# Cut short: the file at jobDescriptionPath has the rest.\n"
    saved = {"jobDescriptionPath": path} if path else {}
    return {"jobDescription": to_b64(description), "jobMeta": to_b64_json(meta | saved), **saved}


def _changed_columns(before: Job, after: Job) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    if after.status != before.status:
        columns["jobStatus"] = after.status.value
    if after.detail != before.detail:
        columns["jobStatusDetail"] = to_b64_json(after.detail)
    if after.error != before.error:
        columns["errorMsg"] = storable(after.error)
    if after.progress != before.progress:
        columns["managerState"] = after.progress.to_json()
    plain = ("retries", "attempt", "endpoints")
    return columns | {
        name: getattr(after, name) for name in plain if getattr(after, name) != getattr(before, name)
    }


def _tail(row: Row) -> Tail:
    return Tail(row["tail"], row["stamp"], row["ties"], Reach(row["reach"]))
