"""Visits things again and again in the background, the most overdue first."""

import logging
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from jobmanager.model.errors import Outage, TryAgain

log = logging.getLogger(__name__)

T = TypeVar("T")

AFTER_A_FAULT = 5.0


@dataclass(eq=False, slots=True)
class _Stop(Generic[T]):
    item: T
    visited_at: float = 0.0
    interval: float = 0.0
    dropped: bool = False


class Rounds(Generic[T]):
    def __init__(
        self, name: str, visit: Callable[[T, float], float], first_after: float, threads: int
    ) -> None:
        """`visit` is given an item and the time since its last visit, and returns the time until its next."""
        self._visit, self._first_after = visit, first_after
        self._stops: dict[str, dict[str, _Stop[T]]] = {}
        # By interval. Within a line the first is the most overdue, so the rest need no look.
        self._lines: dict[float, OrderedDict[_Stop[T], None]] = {}
        self._changed = threading.Condition()
        for number in range(threads):
            threading.Thread(target=self._work, name=f"{name}-{number}", daemon=True).start()

    def __len__(self) -> int:
        with self._changed:
            return sum(map(len, self._lines.values()))

    def track(self, job_id: str, items: Mapping[str, T]) -> None:
        """Replace a job's items. One that is new or has changed is visited soon."""
        if not items and job_id not in self._stops:
            return
        with self._changed:
            before = self._stops.pop(job_id, {})
            stops = {
                name: before.pop(name)
                for name, item in items.items()
                if name in before and before[name].item == item
            }
            for stop in before.values():
                stop.dropped = True
                self._leave(stop)
            for name in items.keys() - stops.keys():
                stops[name] = _Stop(items[name])
                self._join(stops[name], self._first_after)
                self._changed.notify()
            if stops:
                self._stops[job_id] = stops

    def clear(self) -> None:
        for job_id in list(self._stops):
            self.track(job_id, {})

    def _work(self) -> None:
        while True:
            stop, last = self._next()
            try:
                interval = self._visit(stop.item, last)
            except (Outage, TryAgain):
                # The loop reports outages.
                interval = AFTER_A_FAULT
            except Exception:
                log.exception("a background visit failed")
                interval = 10 * AFTER_A_FAULT
            with self._changed:
                if not stop.dropped:
                    self._join(stop, interval)

    def _next(self) -> tuple[_Stop[T], float]:
        with self._changed:
            while True:
                now, firsts = time.monotonic(), [next(iter(line)) for line in self._lines.values()]
                # Relative lateness: when visits fall behind, lively items still come round more often.
                stop = max(
                    firsts, key=lambda each: (now - each.visited_at) / (each.interval or 1e-9), default=None
                )
                if stop and now >= stop.visited_at + stop.interval:
                    self._leave(stop)
                    return stop, now - stop.visited_at
                due = min((each.visited_at + each.interval for each in firsts), default=None)
                self._changed.wait(None if due is None else due - now)

    def _join(self, stop: _Stop[T], interval: float) -> None:
        # Two digits keep the lines few.
        stop.visited_at, stop.interval = time.monotonic(), float(f"{interval:.2g}")
        self._lines.setdefault(stop.interval, OrderedDict())[stop] = None

    def _leave(self, stop: _Stop[T]) -> None:
        if stop in (line := self._lines.get(stop.interval, OrderedDict())):
            del line[stop]
            if not line:
                del self._lines[stop.interval]
