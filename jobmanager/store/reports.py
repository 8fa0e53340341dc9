"""What the command line reads. No query's cost grows with the ended jobs that it does not ask for."""

import re
from collections.abc import Collection, Iterator
from datetime import datetime

from jobmanager.model.config import Config
from jobmanager.model.job import ENDED, Job, Status
from jobmanager.model.logs import PodLog, Reach, Tail
from jobmanager.model.schema import Invalid, shown
from jobmanager.store.database import Database, Row
from jobmanager.store.rows import ENCODED_LIMIT, SELECT_JOBS, read_job, status_of, storable

PAGE = 1000
PARAMS = f"IF(LENGTH(jobParams) <= {ENCODED_LIMIT}, jobParams, NULL) AS jobParams"
DETAIL = f"IF(LENGTH(jobStatusDetail) <= {ENCODED_LIMIT}, jobStatusDetail, NULL) AS jobStatusDetail"
SUMMARY = f"""id, jobId, jobName, userName, vcName, jobStatus, priority, jobTime, lastUpdated,
    LEFT(errorMsg, 1000) AS errorMsg, {PARAMS}, {DETAIL}"""


class Reports:
    def __init__(self, database: Database, config: Config) -> None:
        self._database = database
        self.config = config

    def job(self, job_id: str) -> Job:
        """By its id, or by the first group of its UUID."""
        rows = self._database.query(f"{SELECT_JOBS} WHERE jobId = %s", [storable(job_id)])
        if not rows and re.fullmatch("[0-9a-f]{8}", job_id):
            rows = self._database.query(f"{SELECT_JOBS} WHERE jobId LIKE %s LIMIT 2", [f"{job_id}-%"])
        if len(rows) > 1:
            raise Invalid(f"several jobs' ids start with {job_id}; give the whole id")
        for row in rows:
            if status := status_of(row):
                return read_job(row, status, self.config)
            raise Invalid(f"job {job_id} has the unknown status {shown(row['jobStatus'])}")
        raise Invalid(f"there is no job {shown(job_id)}")

    def jobs_in(self, statuses: Collection[Status]) -> list[Job]:
        rows = self._database.query(f"{SELECT_JOBS} WHERE jobStatus IN %s", [sorted(statuses)])
        return [read_job(row, status, self.config) for row in rows if (status := status_of(row))]

    def summary(self, job: Job) -> Row:
        return self._database.query(f"SELECT {SUMMARY} FROM jobs WHERE id = %s", [job.row_id])[0]

    def summaries(
        self, statuses: Collection[Status], user: str | None, vc: str | None, limit: int
    ) -> list[Row]:
        """The newest jobs that have not ended, then the newest that have."""
        wanted = {name: value for name, value in (("userName", user), ("vcName", vc)) if value is not None}
        conditions = "".join(f" AND {name} = %s" for name in wanted)
        rows: list[Row] = []
        # `+ 0` stops MySQL from walking the whole table in id order, in search of a few live rows.
        for group, order in ((set(statuses) - ENDED, "id + 0"), (set(statuses) & ENDED, "id")):
            if group and len(rows) < limit:
                rows += self._database.query(
                    f"""SELECT {SUMMARY} FROM jobs JOIN (SELECT id FROM jobs
                        WHERE jobStatus IN %s{conditions} ORDER BY {order} DESC LIMIT %s) AS newest
                    USING (id) ORDER BY id DESC""",
                    [sorted(group), *map(storable, wanted.values()), limit - len(rows)],
                )
        return rows

    def ids_starting(self, prefix: str) -> list[str]:
        sql = "SELECT jobId FROM jobs WHERE jobId LIKE CONCAT(%s, '%%') ORDER BY id DESC LIMIT 50"
        return [row["jobId"] for row in self._database.query(sql, [storable(prefix)])]

    def ids_among(self, job_ids: Collection[str]) -> set[str]:
        sql = "SELECT jobId FROM jobs WHERE jobId IN %s"
        return {row["jobId"] for row in self._database.query(sql, [list(job_ids)])} if job_ids else set()

    def ids_in(self, statuses: Collection[Status]) -> set[str]:
        sql = "SELECT jobId FROM jobs WHERE jobStatus IN %s"
        return {row["jobId"] for row in self._database.query(sql, [sorted(statuses)])}

    def newest_params(self, limit: int) -> list[Row]:
        """Reads only the portal's columns, so it works before the migration."""
        sql = f"SELECT jobId, userName, vcName, {PARAMS} FROM jobs ORDER BY id DESC LIMIT %s"
        return self._database.query(sql, [limit])

    def attempts(self, job: Job) -> list[Row]:
        sql = "SELECT * FROM job_attempts WHERE jobRow = %s ORDER BY attempt"
        return self._database.query(sql, [job.row_id])

    def log_versions(self, job: Job) -> dict[tuple[int, str], Row]:
        """By attempt and pod, values that change whenever the log does."""
        rows = self._database.query(
            """SELECT attempt, pod, stamp, ties, reach, LENGTH(tail) AS size
            FROM job_logs WHERE jobRow = %s ORDER BY attempt, LENGTH(pod), pod""",
            [job.row_id],
        )
        return {(row["attempt"], row["pod"]): row for row in rows}

    def log(self, job: Job, attempt: int, pod: str) -> bytes:
        sql = "SELECT tail, reach FROM job_logs WHERE jobRow = %s AND attempt = %s AND pod = %s"
        rows = self._database.query(sql, [job.row_id, attempt, pod])
        tails = (Tail(row["tail"], reach=Reach(row["reach"])) for row in rows)
        return PodLog(attempt, pod, next(tails, Tail())).text

    def portal_log(self, job: Job) -> str:
        rows = self._database.query("SELECT jobLog FROM jobs WHERE id = %s", [job.row_id])
        return "".join(row["jobLog"] or "" for row in rows)

    def vcs(self) -> list[Row]:
        return self._database.query("SELECT * FROM vc ORDER BY vcName")

    def identities(self) -> list[Row]:
        return self._database.query("SELECT id, identityName, uid, gid, public_key FROM identity")

    def leader(self) -> str | None:
        rows = self._database.query("SELECT holder FROM manager_lease WHERE expiresAt > NOW(6)")
        return rows[0]["holder"] if rows else None

    def now(self) -> float:
        return float(self._database.query("SELECT UNIX_TIMESTAMP(NOW(6)) AS now")[0]["now"])

    def gpu_seconds(self, since: datetime, until: datetime) -> list[Row]:
        """What ended attempts used within the period, by VC and user."""
        return self._database.query(
            """SELECT vcName, userName, SUM(gpus * TIMESTAMPDIFF(
                MICROSECOND, GREATEST(admittedAt, %(since)s), LEAST(endedAt, %(until)s))) / 1e6 AS seconds
            FROM job_attempts WHERE endedAt > %(since)s AND admittedAt < %(until)s AND gpus > 0
            GROUP BY vcName, userName""",
            {"since": since, "until": until},
        )

    def ended_jobs(self, since: datetime, until: datetime) -> Iterator[Row]:
        """Those submitted in the period, with the `gpus` and `seconds` of any attempts on record."""
        sql = "SELECT id FROM jobs WHERE jobTime >= %s AND jobTime < %s ORDER BY jobTime, id"
        ids = [row["id"] for row in self._database.query(sql, [since, until])]
        for start in range(0, len(ids), PAGE):
            yield from self._database.query(
                f"""SELECT {SUMMARY}, gpus, seconds FROM jobs LEFT JOIN (
                    SELECT jobRow, MAX(gpus) AS gpus,
                        SUM(TIMESTAMPDIFF(MICROSECOND, startedAt, endedAt)) / 1e6 AS seconds
                    FROM job_attempts WHERE jobRow IN %(ids)s GROUP BY jobRow) AS ran ON jobRow = id
                WHERE id IN %(ids)s AND jobStatus IN %(ended)s ORDER BY jobTime, id""",
                {"ids": ids[start : start + PAGE], "ended": sorted(ENDED)},
            )
