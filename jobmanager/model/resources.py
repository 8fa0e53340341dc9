"""Amounts of GPU, CPU and memory."""

import math
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

GPU = "nvidia.com/gpu"


class Resources(NamedTuple):
    gpu: int = 0
    cpu: int = 0  # millicores
    memory: int = 0  # bytes

    def plus(self, other: "Resources") -> "Resources":
        return Resources(self.gpu + other.gpu, self.cpu + other.cpu, self.memory + other.memory)

    def minus(self, other: "Resources") -> "Resources":
        return Resources(self.gpu - other.gpu, self.cpu - other.cpu, self.memory - other.memory)

    def times(self, count: int) -> "Resources":
        return Resources(self.gpu * count, self.cpu * count, self.memory * count)

    def fits_in(self, room: "Resources") -> bool:
        return self.gpu <= room.gpu and self.cpu <= room.cpu and self.memory <= room.memory


NOTHING = Resources()


def total(amounts: Iterable[Resources]) -> Resources:
    return Resources(*map(sum, zip(*amounts, strict=True)))


@lru_cache(maxsize=4096)
def quantity(text: str) -> Decimal:
    """Read a Kubernetes quantity such as `500m` or `2Gi`. Raises ValueError."""
    # Imported late: the client takes a third of a second to load, and most commands never need it.
    from kubernetes.utils.quantity import parse_quantity

    try:
        amount: Decimal = parse_quantity(text)
    except ArithmeticError as error:
        raise ValueError(f"{text!r} is out of range") from error
    if not amount.is_finite() or not 0 <= amount < 2**63 or "_" in text:
        raise ValueError(f"{text!r} is not an amount of zero or more")
    return amount


def millicores(text: str) -> int:
    return math.ceil(quantity(text) * 1000)


def whole(text: str) -> int:
    return math.ceil(quantity(text))
