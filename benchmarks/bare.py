"""The yardstick: a client that sends the daemon's own objects, as many at a time, and does nothing else."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from itertools import cycle

from benchmarks.rig import portal_params
from jobmanager.manifests import Renderer
from jobmanager.model.job import Identity, Job, Progress, Status
from jobmanager.workloads import read_spec
from lab.api import Api

USER = "alice@example.com"


def seconds_to_launch(rig, jobs, **params):
    """Until every pod exists, and until every pod runs. No daemon may be running: the pods have no rows."""
    renderer, nodes, batches = Renderer(rig.config), cycle(rig.nodes.names), []
    for _ in range(jobs):
        job_id = rig.new_id()
        raw = portal_params(job_id, USER, "platform") | params
        spec = read_spec(raw, job_id, USER, "platform", rig.config)
        roles = [replace(role, nodes=tuple(next(nodes) for _ in range(role.count))) for role in spec.roles]
        progress = Progress(namespace=rig.namespace, roles=tuple(roles))
        job = Job(row_id=1, id=job_id, user=USER, vc="platform", status=Status.SCHEDULING, attempt=1)
        manifests = renderer.render(
            replace(job, spec=spec, progress=progress), Identity(name=USER, uid=1, gid=1)
        )
        for pod in manifests.pods:
            del pod["metadata"]["finalizers"]
        objects = manifests.secrets + manifests.services + manifests.pods
        batches += [objects] if jobs > 1 else [[each] for each in objects]
    # In a process of its own, as the daemon is.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        workers = rig.config.manager.api.workers
        began, ended = process.submit(_send, rig.lab.kubeconfig, rig.namespace, batches, workers).result()
    pods = [each["metadata"]["name"] for batch in batches for each in batch if each["kind"] == "Pod"]
    rig.until(lambda: all(pod in rig.started for pod in pods), "the bare pods", 600)
    for kind in ("pods", "secrets"):
        rig.api.open("DELETE", rig.path(kind), {"gracePeriodSeconds": 0}, timeout=600)
    rig.await_calm_servers()
    return ended - began, max(rig.started[pod] for pod in pods) - began


def _send(kubeconfig, namespace, batches, workers):
    api = Api(kubeconfig)

    def create(objects):
        for each in objects:
            api.open("POST", f"/api/v1/namespaces/{namespace}/{each['kind'].lower()}s", each)

    began = time.time()
    with ThreadPoolExecutor(workers) as threads:
        list(threads.map(create, batches))
    return began, time.time()
