"""The `scheduling:` section of the config."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from jobmanager.model.schema import Named, Read, as_integer, flag, key, number, text

HOUR = 3600.0


def _gpu_limit(value: Any) -> int | None:
    return None if str(value).strip().lower() == "unlimited" else as_integer(value, 0, 10**9)


@dataclass(frozen=True, kw_only=True)
class Policy:
    quota_only: bool = key("quotaOnly", flag(), False)
    scheduler_name: str | None = key("schedulerName", text(253), None)
    rack_label: str = key("rackLabel", text(317), "rack")
    user_gpu_limit: int | None = key("userGpuLimit", Read(_gpu_limit), None)
    user_gpu_limits: Mapping[str, int | None] = key("userGpuLimits", Named(Read(_gpu_limit), 100_000), {})
    reserve_after_hours: float = key("reserveAfterHours", number(), 1.0)
    drain_after_hours: float = key("drainAfterHours", number(), 72.0)
    usage_half_life_hours: float = key("usageHalfLifeHours", number(0.01), 24.0)

    @property
    def places_pods(self) -> bool:
        return not self.quota_only and self.scheduler_name is None

    def gpu_limit_of(self, user: str) -> int | None:
        return self._limits_in_any_case.get(user.casefold(), self.user_gpu_limit)

    @cached_property
    def _limits_in_any_case(self) -> dict[str, int | None]:
        return {user.casefold(): limit for user, limit in self.user_gpu_limits.items()}
