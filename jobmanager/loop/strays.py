"""Finds the rows of objects whose jobs are not in memory: they have ended, or have no row at all."""

import logging
from collections.abc import Container

from jobmanager.cluster.cache import Cache
from jobmanager.model.job import Job
from jobmanager.store.feed import JobFeed

log = logging.getLogger(__name__)


class Strays:
    def __init__(self, feed: JobFeed, cache: Cache, known: Container[str]) -> None:
        self._feed, self._cache, self._known = feed, cache, known
        self._noted: set[str] = set()
        self._orphans: set[str] = set()

    def note(self, job_id: str) -> None:
        self._noted.add(job_id)

    def claim(self, job_id: str) -> None:
        self._orphans.discard(job_id)

    def look_up(self) -> dict[str, Job]:
        unknown = {job_id for job_id in self._noted if job_id not in self._known}
        present = {job_id for job_id in unknown if job_id in self._cache.by_job}
        found = self._feed.look_up(new := present - self._orphans)
        for job_id in unknown:
            self._cache.vanished.pop(job_id, None)
        self._noted.clear()
        self._orphans -= unknown - present
        self._orphans.update(rowless := new.difference(found))
        # The database may be the wrong one, or restored from a backup: only a person can tell.
        if ours := sorted(filter(self._has_objects_of_ours, rowless)):
            log.warning(
                "%d job(s) have objects in the cluster but no row, and are left alone: %s. "
                "If this is the right database, `jobmanager orphans --delete` removes them",
                len(ours),
                ", ".join(ours[:10]),
            )
        return found

    def _has_objects_of_ours(self, job_id: str) -> bool:
        return any(each.attempt for each in self._cache.by_job[job_id].values())
