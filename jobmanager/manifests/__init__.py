"""Turns a job into Kubernetes objects. Talks to no server."""

from jobmanager.manifests.endpoints import endpoint_command, endpoint_service
from jobmanager.manifests.peers import peers_config_map
from jobmanager.manifests.renderer import Manifests, Renderer
from jobmanager.manifests.secrets import JUPYTER_TOKEN

__all__ = [
    "JUPYTER_TOKEN",
    "Manifests",
    "Renderer",
    "endpoint_command",
    "endpoint_service",
    "peers_config_map",
]
