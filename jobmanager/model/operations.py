"""The keys of the `job-manager` section that concern monitoring and notifications."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Operations:
    pass
