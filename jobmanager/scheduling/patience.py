"""How long a job lets later, smaller ones go first."""

import math

_ASSUMED_LIMIT_HOURS = 24.0
_CEILING_HOURS = 108.0


def patience(gpus: int, time_limit: float | None) -> float:
    """Seconds. Small, short work first keeps the mean wait low; the ceiling bounds the worst one."""
    limit_hours = _ASSUMED_LIMIT_HOURS if time_limit is None else max(time_limit, 0.0) / 3600
    hours = 9 * limit_hours * math.sqrt(max(gpus, 1))
    # The ceiling is approached smoothly, so that even the largest jobs keep their order.
    return 3600 * hours * _CEILING_HOURS / (hours + _CEILING_HOURS)
