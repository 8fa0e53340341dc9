"""A few threads that run tasks when they are due."""

import heapq
import itertools
import logging
import threading
import time
from collections.abc import Callable

Task = Callable[[], object]
log = logging.getLogger(__name__)


class Timetable:
    def __init__(self, threads: int) -> None:
        self._tasks: list[tuple[float, int, Task]] = []
        self._order = itertools.count()
        self._changed = threading.Condition()
        self._closed = False
        self._threads = [threading.Thread(target=self._work, daemon=True) for _ in range(threads)]
        for thread in self._threads:
            thread.start()

    def after(self, seconds: float, task: Task) -> None:
        with self._changed:
            heapq.heappush(self._tasks, (time.monotonic() + seconds, next(self._order), task))
            self._changed.notify()

    def close(self) -> None:
        """Wait for the tasks that have begun, and drop the rest."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()

    def _work(self) -> None:
        while task := self._next():
            try:
                task()
            except Exception:
                log.exception("a task of the simulated nodes failed")

    def _next(self) -> Task | None:
        with self._changed:
            while not self._closed:
                delay = self._tasks[0][0] - time.monotonic() if self._tasks else None
                if delay is not None and delay <= 0:
                    self._changed.notify()  # another thread takes over the wait for the next task
                    return heapq.heappop(self._tasks)[2]
                self._changed.wait(delay)
        return None
