"""A pool of simulated nodes, and the controls that a test has over it."""

import itertools
import secrets
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from datetime import datetime
from functools import partial
from http import HTTPStatus
from ipaddress import IPv4Address
from pathlib import Path
from typing import Self

from kubernetes.config import list_kube_config_contexts

from lab.api import UNAVAILABLE, Api, Json
from lab.common import wait_until
from lab.control_plane import UNMONITORED_CONTEXT
from lab.simulated.log_server import LogServer, NoLog
from lab.simulated.logs import Log
from lab.simulated.node import Node
from lab.simulated.pods import Pod
from lab.simulated.timetable import Task, Timetable
from lab.simulated.watch import PodWatch

THREADS = 8
LEASE_SECONDS = 15  # the control plane gives a node up after 50
RETRY_SECONDS = 0.5
PATIENCE_SECONDS = 30
FIRST_POD_ADDRESS = IPv4Address("10.80.0.1")


class SimulatedNodes:
    """Plays kubelet for its nodes while the `with` block lasts. A pod runs until `finish` or deletion.

    While `hold` is true, pods that arrive stay Pending until `release`. `stop_delay` is how many seconds a
    deleted pod takes to exit. `on_start(nodes, pod)` is called on a pool thread once a pod is Running.
    """

    def __init__(
        self,
        kubeconfig: str | Path,
        count: int,
        gpus: int = 8,
        cpu: str = "64",
        memory: str = "512Gi",
        labels: Mapping[str, str] | None = None,
        prefix: str | None = None,
        on_start: Callable[["SimulatedNodes", Json], object] | None = None,
        hold: bool = False,
        stop_delay: float = 0,
    ) -> None:
        self.hold = hold
        self.stop_delay = stop_delay
        self.on_start = on_start
        self._api = Api(kubeconfig)
        _, context = list_kube_config_contexts(str(kubeconfig))
        self._monitored = context["name"] != UNMONITORED_CONTEXT
        self._count = count
        self._labels = dict(labels or {})
        self._resources = {"cpu": cpu, "memory": memory, "nvidia.com/gpu": str(gpus), "pods": "1000"}
        self._prefix = prefix or f"simulated-{secrets.token_hex(3)}-"
        self._node_numbers, self._pod_numbers = itertools.count(1), itertools.count()
        self._nodes: dict[str, Node] = {}
        self._pods: dict[tuple[str, str], Pod] = {}

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.callback(self._api.close)
            stack.callback(self._remove_everything)
            self._server = LogServer(self._find_log)
            stack.callback(self._server.close)
            self._timetable = Timetable(THREADS)
            stack.callback(self._timetable.close)
            for _ in range(self._count):
                self.add_node()
            stack.callback(PodWatch(self._api, self._listed, self._changed, self._removed).close)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def names(self) -> list[str]:
        return list(self._nodes)

    def add_node(
        self, labels: Mapping[str, str] | None = None, resources: Mapping[str, str] | None = None
    ) -> str:
        """Add a node like the others, but for the labels and resources given. Return its name."""
        node = Node(self._api, f"{self._prefix}{next(self._node_numbers)}")
        self._nodes[node.name] = node
        node.register(
            {**self._labels, **(labels or {})},
            {**self._resources, **(resources or {})},
            self._server.server_port,
        )
        if self._monitored:
            self.after(LEASE_SECONDS, partial(self._heartbeat, node))
        return node.name

    def remove_node(self, node: str) -> None:
        """Its pods stay as they are, until Kubernetes collects them about a minute later."""
        self._api.delete_now(self._nodes.pop(node).path)

    def set_ready(self, node: str, ready: bool, since: datetime | None = None) -> None:
        """A node that is not ready starts nothing, confirms no deletion and serves no log."""
        self._nodes[node].set_ready(ready, since)
        for pod in list(self._pods.values()):
            if ready and pod.node == node:
                with pod.lock, suppress(*UNAVAILABLE):
                    pod.mark_ready()
                self._sync_after(0, pod)

    def release(self, namespace: str, pod: str) -> None:
        """Start a pod that was held."""
        found = self._pod(namespace, pod)
        found.held = False
        self._sync(found)

    def finish(
        self,
        namespace: str,
        pod: str,
        exit_code: int = 0,
        reason: str | None = None,
        message: str | None = None,
    ) -> None:
        """End the pod's containers, unless they have ended. The API server knows when this returns."""
        found = self._pod(namespace, pod)
        self._sync(found)
        with found.lock:
            if not found.ended:
                found.finish(exit_code, reason, message)

    def print(self, namespace: str, pod: str, data: bytes, container: str | None = None) -> None:
        self._pod(namespace, pod).log(container).write(data)

    def rotate_log(self, namespace: str, pod: str, container: str | None = None) -> None:
        self._pod(namespace, pod).log(container).rotate()

    def set_stop_delay(self, namespace: str, pod: str, seconds: float) -> None:
        """Past its grace period, a pod exits with 137 instead of 143."""
        found = self._pod(namespace, pod)
        found.stop_delay = seconds
        self._sync_after(0, found)

    def after(self, seconds: float, task: Task) -> None:
        """Call `task` later on a pool thread, unless the `with` block has ended."""
        self._timetable.after(seconds, task)

    def _pod(self, namespace: str, name: str) -> Pod:
        """Wait for the pod that has this name now, not a deleted namesake, to be bound to one of ours."""
        key = namespace, name
        uid = self._api.get(f"/api/v1/namespaces/{namespace}/pods/{name}")["metadata"]["uid"]
        wait_until(
            lambda: (pod := self._pods.get(key)) and pod.uid == uid,
            f"pod {name} to reach a node of this pool",
            PATIENCE_SECONDS,
        )
        return self._pods[key]

    def _alive(self, pod: Pod) -> bool:
        node = self._nodes.get(pod.node)
        return node is not None and node.ready

    def _find_log(self, namespace: str, name: str, container: str) -> Log:
        pod = self._pods.get((namespace, name))
        if pod is None or container not in pod.logs:
            raise NoLog(HTTPStatus.NOT_FOUND, f'pod "{name}" does not exist')
        if not self._alive(pod):
            raise NoLog(HTTPStatus.INTERNAL_SERVER_ERROR, f"node {pod.node} does not answer")
        with pod.lock:  # a reader may have seen a status whose answer has not reached us yet
            return pod.readable_log(container)

    def _listed(self, manifests: list[Json]) -> None:
        present = {manifest["metadata"]["uid"] for manifest in manifests}
        for pod in list(self._pods.values()):
            if pod.uid not in present:
                self._removed(pod.manifest)
        for manifest in manifests:
            self._changed(manifest)

    def _changed(self, manifest: Json) -> None:
        if manifest["spec"]["nodeName"] not in self._nodes:
            return
        if (pod := self._pods.get(_key(manifest))) is None:
            address = str(FIRST_POD_ADDRESS + next(self._pod_numbers))
            pod = self._pods[_key(manifest)] = Pod(self._api, manifest, address, held=self.hold)
        pod.observe(manifest)
        if pod.pending or pod.deleted:
            self._sync_after(0, pod)

    def _removed(self, manifest: Json) -> None:
        if pod := self._pods.pop(_key(manifest), None):
            pod.close_logs()

    def _sync_after(self, seconds: float, pod: Pod) -> None:
        self.after(seconds, partial(self._sync, pod))

    def _sync(self, pod: Pod) -> None:
        with pod.lock:
            if not self._alive(pod) or self._pods.get(_key(pod.manifest)) is not pod:
                return
            starting = pod.pending and not pod.held and not pod.deleted
            try:
                if starting:
                    pod.start()
                elif pod.deleted and (remaining := pod.stop(self.stop_delay)):
                    self._sync_after(remaining, pod)
            except UNAVAILABLE:
                self._sync_after(RETRY_SECONDS, pod)
                return
            if starting and self.on_start:
                self.on_start(self, pod.manifest)

    def _heartbeat(self, node: Node) -> None:
        if self._nodes.get(node.name) is node:
            self.after(LEASE_SECONDS, partial(self._heartbeat, node))
            if node.ready:
                with suppress(*UNAVAILABLE):
                    node.renew_lease()

    def _remove_everything(self) -> None:
        """Nodes first, so that nothing new is bound; then the pods, whose deletion nobody would confirm."""
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(self.remove_node, self.names))
            pods = list(self._pods.values())
            for pod in pods:
                pod.close_logs()
            list(pool.map(lambda pod: self._api.delete_now(pod.path, pod.uid), pods))


def _key(manifest: Json) -> tuple[str, str]:
    return manifest["metadata"]["namespace"], manifest["metadata"]["name"]
