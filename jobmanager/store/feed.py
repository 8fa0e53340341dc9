"""The rows that have changed, found without reading those that have not."""

from collections.abc import Collection, Mapping
from itertools import islice

from jobmanager.model.config import Config
from jobmanager.model.job import ACTIVE, Job
from jobmanager.store.database import Database
from jobmanager.store.rows import SELECT_JOBS, read_job, status_of

# `changedAt` is stamped when a statement starts, so a commit can show up behind a newer one.
OVERLAP = 2.0
# Catches what the overlap cannot: a slow transaction, or a deleted row.
FULL_READ_EVERY = 20.0
BATCH = 250


class JobFeed:
    def __init__(self, database: Database, config: Config) -> None:
        self._database = database
        self.config = config
        # By row, the stamp of the version last handed out: of tracked rows, and of all within the overlap.
        self._stamps: dict[int, float] = {}
        self._tracked: dict[int, str] = {}
        self._backlog: dict[int, None] = {}
        self._polled_at: float | None = None
        self._full_read_at = 0.0
        self._migrated_at = 0.0

    @property
    def caught_up(self) -> bool:
        return self._polled_at is not None and not self._backlog

    def poll(self, now: float) -> None:
        """Note which rows differ from what was handed out."""
        if self._polled_at is None:
            # The migration stamped every old row at once; those stamps are no news.
            [row] = self._database.query(
                "SELECT UNIX_TIMESTAMP(MAX(appliedAt)) AS at FROM manager_migrations"
            )
            self._migrated_at = min(float(row["at"]), now)
        since = max(min(self._polled_at or now, now) - OVERLAP, self._migrated_at)
        if self._polled_at is None or abs(now - self._full_read_at) >= FULL_READ_EVERY:
            active = self._note("jobStatus IN %s", sorted(ACTIVE))
            self._backlog.update(dict.fromkeys(self._tracked.keys() - active))
            self._stamps = {row: at for row, at in self._stamps.items() if row in self._tracked or at > since}
            self._full_read_at = now
        self._note("changedAt > FROM_UNIXTIME(%s)", f"{since:.6f}")
        self._polled_at = now

    def take(self, known: Mapping[str, Job], reread: Collection[int] = ()) -> dict[str, Job | None]:
        """Read the rows in `reread`, and a batch of those noted. None stands for a row that is gone."""
        # The newest few jump the line, so that a kill or another user's job is not stuck behind a burst.
        newest = islice(reversed(self._backlog), BATCH // 10)
        wanted = {*reread, *newest, *islice(self._backlog, BATCH)}
        if not wanted:
            return {}
        jobs = self._read("j.id IN %s", sorted(wanted), known)
        gone: dict[str, None] = {}
        for row in wanted:
            self._backlog.pop(row, None)
            # A jobId may be back in a new row. One that is not stays tracked until the caller forgets it.
            if (before := known.get(self._tracked.pop(row, ""))) and before.row_id == row:
                gone[before.id], self._tracked[row] = None, before.id
        self._tracked.update((job.row_id, job.id) for job in jobs.values())
        return {**gone, **jobs}

    def look_up(self, job_ids: Collection[str]) -> dict[str, Job]:
        jobs = self._read("jobId IN %s", sorted(job_ids), {}) if job_ids else {}
        self._tracked.update((job.row_id, job.id) for job in jobs.values())
        return jobs

    def forget(self, job: Job) -> None:
        self._tracked.pop(job.row_id, None)

    def reread_all(self) -> None:
        self._backlog.update(dict.fromkeys(self._tracked))

    def _note(self, condition: str, argument: object) -> set[int]:
        sql = f"SELECT id, UNIX_TIMESTAMP(changedAt) + 0e0 AS at FROM jobs WHERE {condition}"
        rows = self._database.query(sql, [argument])
        self._backlog.update((row["id"], None) for row in rows if self._stamps.get(row["id"]) != row["at"])
        return {row["id"] for row in rows}

    def _read(self, condition: str, argument: object, known: Mapping[str, Job]) -> dict[str, Job]:
        jobs = {}
        for row in self._database.query(f"{SELECT_JOBS} WHERE {condition} ORDER BY j.id", [argument]):
            self._stamps[row["id"]] = float(row["changedAt"])
            if status := status_of(row):
                jobs[row["jobId"]] = read_job(row, status, self.config, known.get(row["jobId"]))
        return jobs
