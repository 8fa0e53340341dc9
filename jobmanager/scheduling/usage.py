"""Recent GPU use by user, for fair share."""

import math
from collections.abc import Iterable

from jobmanager.model.policy import HOUR, Policy


class Usage:
    """Each user's average number of GPUs, weighted towards the recent past."""

    def __init__(
        self, policy: Policy, now: float, past: Iterable[tuple[str, int, float, float]] = ()
    ) -> None:
        """`past` holds (user, GPUs, start, end) of earlier runs; for one that goes on, the end is `now`."""
        self._half_life = policy.usage_half_life_hours * HOUR
        self._time = now
        self._held: dict[str, int] = {}
        self._average: dict[str, float] = {}
        for user, gpus, start, end in past:
            weight = max(0.0, self._weight(now - end) - self._weight(now - start))
            self._average[user] = self._average.get(user, 0.0) + gpus * weight

    def hold(self, now: float, held: Iterable[tuple[str, int]]) -> None:
        """From `now` on, the (user, GPUs) pairs in `held` are what runs."""
        self._average, self._time, self._held = self.at(now), now, {}
        for user, gpus in held:
            self._held[user] = self._held.get(user, 0) + gpus

    def at(self, now: float) -> dict[str, float]:
        kept = self._weight(now - self._time)
        averages = {
            user: self._average.get(user, 0.0) * kept + self._held.get(user, 0) * (1 - kept)
            for user in self._average | self._held
        }
        return {user: average for user, average in averages.items() if average > 1e-6}

    def _weight(self, age: float) -> float:
        return math.exp2(-max(age, 0.0) / self._half_life)
