"""An endpoint's Service, and the command that starts its server."""

from functools import cache

from jobmanager.manifests.objects import Manifest, core_object, labels_of
from jobmanager.manifests.templates import BUILT_IN
from jobmanager.model import names
from jobmanager.model.config import Config
from jobmanager.model.job import Job


def endpoint_service(
    config: Config, job: Job, name: str, pod_name: str, port: int, node_port: int | None
) -> Manifest:
    selector = {"jobId": job.id, "podName": pod_name}
    if not job.progress.adopted:
        selector |= labels_of(config, job)
    ports = [
        {"protocol": "TCP", "port": port, "targetPort": port} | ({"nodePort": node_port} if node_port else {})
    ]
    spec = {"type": "NodePort", "selector": selector, "ports": ports}
    service = core_object(config, job, "Service", names.dns_label(name), spec=spec)
    service["metadata"]["labels"]["pod_name"] = pod_name
    return service


def endpoint_command(job: Job, kind: str, port: int) -> list[str]:
    """To run as root in the pod. Its last line is `ready PORT`, `waiting WHY` or `failed WHY`."""
    return ["/bin/sh", "-c", _script(), "endpoint", kind, str(port), job.id, job.alias]


@cache
def _script() -> str:
    return "".join((BUILT_IN / "pod" / name).read_text() for name in ("user.sh", "endpoint.sh"))
