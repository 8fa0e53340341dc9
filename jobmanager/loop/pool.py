"""Threads for I/O, which take the most urgent work first and never keep the process from exiting."""

import itertools
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from functools import partial
from queue import PriorityQueue
from typing import Any, TypeVar

T = TypeVar("T")
Result = TypeVar("Result")


class Pool:
    def __init__(self, name: str, threads: int) -> None:
        self._queue: PriorityQueue[tuple[tuple[int, ...], int, Callable[[], Any], Future[Any]]] = (
            PriorityQueue()
        )
        self._arrivals = itertools.count()
        for number in range(threads):
            threading.Thread(target=self._work, name=f"{name}-{number}", daemon=True).start()

    @property
    def backlog(self) -> int:
        return self._queue.qsize()

    def submit(self, work: Callable[[], Result], rank: tuple[int, ...] = ()) -> Future[Result]:
        future: Future[Result] = Future()
        self._queue.put((rank, next(self._arrivals), work, future))
        return future

    def each(self, work: Callable[[T], object], items: Sequence[T]) -> None:
        """Do the work for all items side by side. At the first error, do no more, and raise it."""
        if len(items) <= 2:
            for item in items:
                work(item)
            return
        # Ranked by place, so that a small job's items do not wait behind all of a large one's.
        futures = [self.submit(partial(work, item), (place,)) for place, item in enumerate(items)]
        try:
            for future in futures:
                future.result()
        finally:
            wait([future for future in futures if not future.cancel()])

    def _work(self) -> None:
        while True:
            self._run(*self._queue.get()[2:])

    @staticmethod
    def _run(work: Callable[[], Any], future: Future[Any]) -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)
