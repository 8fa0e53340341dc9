"""The cluster as the watches have told it. Only the loop's thread reads or changes it."""

from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from jobmanager.cluster import records
from jobmanager.cluster.api import Api
from jobmanager.cluster.records import PodWarning, Reader
from jobmanager.cluster.watch import Broken, Changed, Listed, News, Watch
from jobmanager.model.cluster import Node, Notice, Owned, Pod
from jobmanager.model.config import Config
from jobmanager.model.names import label_value

Key = tuple[str, str, str]

OWNED_KINDS = ("Service", "Deployment", "Secret", "ConfigMap")


@dataclass
class Changes:
    jobs: set[str] = field(default_factory=set)
    nodes: set[str] = field(default_factory=set)


class Cache:
    def __init__(self, api: Api, config: Config, wake: Callable[[], None]) -> None:
        self._api, self._config, self._wake = api, config, wake
        self._news: deque[News] = deque()
        self._changes = Changes()
        self._objects: dict[Key, Owned] = {}
        self._early_warnings: deque[PodWarning] = deque(maxlen=256)
        self.started = False
        # By kind: why it cannot be trusted.
        self.stale: dict[str, str] = dict.fromkeys(("Pod", "Node", "Event", *OWNED_KINDS), "")
        self.nodes: dict[str, Node] = {}
        self.by_job: dict[str, dict[Key, Owned]] = {}
        # Pods that take room, anyone's.
        self.by_node: defaultdict[str, dict[Key, Pod]] = defaultdict(dict)
        # By job and name, the last state of pods that went without waiting for us.
        self.vanished: dict[str, dict[str, Pod]] = {}
        self.warnings: dict[str, Notice] = {}

    def start(self, all_namespaces: bool) -> None:
        """Pods are watched everywhere in any case, since anyone's take room."""
        self.started = True
        namespace = None if all_namespaces else self._config.manager.namespace
        reader = Reader(label_value(self._config.cluster_id), self._config.manager.namespace)
        watch = partial(Watch, self._api, tell=self._tell)
        # A gang's start-up probes fail until all of its pods are up, which is no news.
        about_pods = {"fieldSelector": "type=Warning,involvedObject.kind=Pod,reason!=Unhealthy"}
        watch("Pod", reader.pod).start()
        watch("Node", records.node).start()
        watch("Event", records.warning, namespace=namespace, selectors=about_pods).start()
        for kind in OWNED_KINDS:
            watch(
                kind,
                partial(reader.owned, kind),
                namespace=namespace,
                selectors={"labelSelector": "run"},
                metadata_only=kind in ("Secret", "ConfigMap"),
            ).start()

    def catch_up(self) -> Changes:
        """Apply the news so far, and say which jobs and nodes it touched."""
        for _ in range(len(self._news)):
            match self._news.popleft():
                case Broken(kind, reason):
                    self.stale[kind] = reason
                case Listed(kind, listed):
                    self._replace(kind, listed)
                    self.stale.pop(kind, None)
                case Changed(_, record, deleted):
                    self._apply(record, deleted)
        changes, self._changes = self._changes, Changes()
        return changes

    def host_ports(self, node: str | None) -> set[int]:
        """Those taken on a node; given None, on any node."""
        on_nodes = [self.by_node[node]] if node else self.by_node.values()
        return {port for pods in on_nodes for pod in pods.values() for port in pod.host_ports}

    def _tell(self, news: News) -> None:
        self._news.append(news)
        self._wake()

    def _replace(self, kind: str, listed: list[Node | Owned | PodWarning]) -> None:
        if kind == "Node":
            for name in self.nodes.keys() - {each.name for each in listed if isinstance(each, Node)}:
                self._set_node(name, None)
        present = {_key(each) for each in listed if isinstance(each, Owned)}
        for key in [key for key in self._objects if key[0] == kind and key not in present]:
            self._set_object(key, None)
        for record in listed:
            self._apply(record, deleted=False)

    def _apply(self, record: Node | Owned | PodWarning, deleted: bool) -> None:
        if isinstance(record, Node):
            self._set_node(record.name, None if deleted else record)
        elif isinstance(record, PodWarning):
            if not deleted and not self._warn(record):
                self._early_warnings.append(record)
        else:
            self._set_object(_key(record), None if deleted else record)
            if deleted and isinstance(record, Pod) and record.job_id and not record.replica:
                self.vanished.setdefault(record.job_id, {})[record.name] = record

    def _warn(self, warning: PodWarning) -> bool:
        pod = self._objects.get(("Pod", warning.namespace, warning.pod))
        if not pod or pod.uid != warning.pod_uid:
            return False
        if pod.job_id:
            self.warnings[pod.uid] = warning.notice
            self._changes.jobs.add(pod.job_id)
        return True

    def _set_node(self, name: str, node: Node | None) -> None:
        if self.nodes.get(name) == node:
            return
        if node:
            self.nodes[name] = node
        else:
            del self.nodes[name]
        self._changes.nodes.add(name)
        self._changes.jobs.update(pod.job_id for pod in self.by_node[name].values() if pod.job_id)

    def _set_object(self, key: Key, new: Owned | None) -> None:
        old = self._objects.get(key)
        if old == new:
            return
        if old:
            self._remove(key, old)
            if not new or new.uid != old.uid:
                self.warnings.pop(old.uid, None)
        if new:
            self._add(key, new)
        if isinstance(new, Pod) and not old:
            # The watch of events can be ahead of the watch of pods.
            for warning in self._early_warnings:
                if warning.pod_uid == new.uid:
                    self._warn(warning)

    def _add(self, key: Key, record: Owned) -> None:
        self._objects[key] = record
        if record.job_id:
            self.by_job.setdefault(record.job_id, {})[key] = record
            self._changes.jobs.add(record.job_id)
        if isinstance(record, Pod) and record.node and not record.stopped:
            self.by_node[record.node][key] = record
            self._changes.nodes.add(record.node)

    def _remove(self, key: Key, record: Owned) -> None:
        del self._objects[key]
        if record.job_id:
            del self.by_job[record.job_id][key]
            if not self.by_job[record.job_id]:
                del self.by_job[record.job_id]
            self._changes.jobs.add(record.job_id)
        if isinstance(record, Pod) and record.node and self.by_node[record.node].pop(key, None):
            self._changes.nodes.add(record.node)


def _key(record: Owned) -> Key:
    return record.kind, record.namespace, record.name
