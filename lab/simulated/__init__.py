"""Nodes that exist only in the API server, with this process as their kubelet. No container runs."""

from lab.simulated.nodes import SimulatedNodes

__all__ = ["SimulatedNodes"]
