"""What commands ask of Kubernetes directly."""

from collections.abc import Iterator
from dataclasses import replace

from jobmanager.cluster.api import Api, Json, Refused, path_of
from jobmanager.cluster.watch import PAGE
from jobmanager.model.config import Config
from jobmanager.model.errors import Outage
from jobmanager.model.job import Job
from jobmanager.model.schema import Invalid

# No kubeconfig, no answer, or no right. Most commands can do without the cluster.
NO_CLUSTER = (Invalid, Outage, Refused)
TIMEOUT = 5.0


def connect(config: Config) -> Api:
    return Api(replace(config.manager.api, timeout=TIMEOUT))


def namespace_of(job: Job, config: Config) -> str:
    return job.progress.namespace or config.manager.namespace


def list_all(api: Api, kind: str, namespace: str | None = None, labels: str = "") -> Iterator[Json]:
    query: Json = {"labelSelector": labels, "limit": PAGE}
    while True:
        page = api.call("GET", path_of(kind, namespace), query=query)
        yield from page.get("items") or ()
        query["continue"] = page["metadata"].get("continue")
        if not query["continue"]:
            return
