"""A request budget that threads share."""

import threading
import time


class Pace:
    def __init__(self, per_second: float) -> None:
        self._gap = 1 / per_second
        self._lock = threading.Lock()
        self._next_turn = 0.0

    def wait(self) -> None:
        with self._lock:
            now = time.monotonic()
            # Up to a second's worth may go at once.
            self._next_turn = max(self._next_turn, now - 1) + self._gap
            wait = self._next_turn - now
        if wait > 0:
            time.sleep(wait)

    def pause(self, seconds: float) -> None:
        with self._lock:
            self._next_turn = max(self._next_turn, time.monotonic() + seconds)
