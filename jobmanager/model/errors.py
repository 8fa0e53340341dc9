"""Faults of the servers, sorted by whose problem they are."""


class Outage(Exception):
    """A server cannot be used for now. No job is to blame, and none pays for it."""

    def __init__(self, service: str, reason: str) -> None:
        super().__init__(f"{service} is unavailable: {reason}")
        self.service = service


class TryAgain(Exception):
    """What a step relied on has changed, or is locked. Look again shortly."""
