"""Real MySQL and real Kubernetes on one machine, for the tests, the demo and the benchmarks."""

from lab.common import LabError
from lab.state import Lab, current

__all__ = ["Lab", "LabError", "current"]
