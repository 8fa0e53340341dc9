"""When each job is to be decided again, though nothing has changed."""

import heapq
import math
from collections.abc import Iterator


class Timers:
    def __init__(self) -> None:
        self._due_at: dict[str, float] = {}
        self._heap: list[tuple[float, str]] = []

    def set(self, job_id: str, moment: float | None) -> None:
        """Only the earliest moment is kept: the decision made then asks again for the later ones."""
        if moment is not None and moment < self._due_at.get(job_id, math.inf):
            self._due_at[job_id] = moment
            heapq.heappush(self._heap, (moment, job_id))
        # Most time limits are never reached, so the timers of ended jobs pile up.
        if len(self._heap) > 2 * len(self._due_at) + 1000:
            self._heap = sorted((moment, job_id) for job_id, moment in self._due_at.items())

    def forget(self, job_id: str) -> None:
        self._due_at.pop(job_id, None)

    def due(self, now: float) -> Iterator[str]:
        while self._heap and self._heap[0][0] <= now:
            moment, job_id = heapq.heappop(self._heap)
            if self._due_at.get(job_id) == moment:
                del self._due_at[job_id]
                yield job_id
