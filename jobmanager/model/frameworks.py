"""The config of the frameworks' job types."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Frameworks:
    pass
