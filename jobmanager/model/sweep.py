"""A sweep: the same job once for each value of one variable. Each trial is a row of its own."""

import math
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from jobmanager.model.names import dns_label
from jobmanager.model.schema import Invalid, Read, as_number, as_text, integer, key, matching

MAX_TRIALS = 1000


def _number() -> Read:
    return Read(lambda value: as_number(value, -(10**15), 10**15))


def _values(given: Any) -> tuple[str, ...]:
    items = given if isinstance(given, list) else [each.strip() for each in as_text(given, 10**5).split(",")]
    if len(items) > MAX_TRIALS:
        raise ValueError(f"has more than {MAX_TRIALS} values")
    return tuple(as_text(item, 4096) for item in items if item not in (None, ""))


@dataclass(frozen=True, slots=True, kw_only=True)
class Sweep:
    variable: str = key(
        "hyperparametername",
        matching(r"[A-Za-z_]\w*", "a variable's name"),
        "",
        help="The variable that holds each trial's value.",
    )
    listed: tuple[str, ...] = key("hyperparametervalues", Read(_values), (), help="The values, as a list.")
    start: Decimal | None = key("hyperparameterstartvalue", _number(), None, help="Or a range: from this,")
    end: Decimal | None = key("hyperparameterendvalue", _number(), None, help="up to but not including this,")
    step: Decimal | None = key("hyperparameterstep", _number(), None, help="in steps of this.")
    parallel: int = key(
        "maxParallelTrials", integer(1, MAX_TRIALS), 100, help="The most trials queued or running at once."
    )

    def values(self) -> tuple[str, ...]:
        """Empty if no sweep is asked for. Raises Invalid."""
        if self.listed and not self.variable:
            raise Invalid("hyperparametername: is required with hyperparametervalues")
        if self.listed or not self.variable or self.start is None or self.end is None or self.step is None:
            return self.listed
        count = math.ceil((self.end - self.start) / self.step) if abs(self.step) >= 1e-30 else 0
        if not 1 <= count <= MAX_TRIALS:
            raise Invalid(f"hyperparameterstep: gives {max(count, 0)} trials, not 1 to {MAX_TRIALS}")
        return tuple(f"{(self.start + index * self.step).normalize():f}" for index in range(count))


def trial_id(job_id: str, index: int) -> str:
    plain = f"{job_id}-pod-{index}"
    return plain if len(plain) <= 50 else dns_label(plain, 50)
