"""One simulated node's objects in the API server."""

from dataclasses import dataclass
from datetime import datetime

from lab.api import Api, ApiError, Json
from lab.common import LOOPBACK
from lab.simulated.pods import timestamp

LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
UNREACHABLE = "node.kubernetes.io/unreachable"


def ready_condition(ready: bool, since: datetime | None = None) -> Json:
    return {
        "type": "Ready",
        "status": "True" if ready else "Unknown",
        "reason": "KubeletReady" if ready else "NodeStatusUnknown",
        "lastHeartbeatTime": timestamp(since),
        "lastTransitionTime": timestamp(since),
    }


@dataclass
class Node:
    api: Api
    name: str
    ready: bool = True
    uid: str = ""

    @property
    def path(self) -> str:
        return f"/api/v1/nodes/{self.name}"

    def register(self, labels: dict[str, str], resources: dict[str, str], log_port: int) -> None:
        manifest = {
            "metadata": {"name": self.name, "labels": {"kubernetes.io/hostname": self.name, **labels}},
            "status": {
                "capacity": resources,
                "allocatable": resources,
                "conditions": [ready_condition(True)],
                "addresses": [{"type": "InternalIP", "address": LOOPBACK}],
                "daemonEndpoints": {"kubeletEndpoint": {"Port": log_port}},
            },
        }
        self.api.delete_now(self.path)  # a namesake left by a crashed run
        self.uid = self.api.request("POST", "/api/v1/nodes", manifest)["metadata"]["uid"]

    def renew_lease(self) -> None:
        owner = {"apiVersion": "v1", "kind": "Node", "name": self.name, "uid": self.uid}
        lease = {
            "metadata": {"name": self.name, "ownerReferences": [owner]},
            "spec": {"holderIdentity": self.name, "renewTime": timestamp(pattern="%Y-%m-%dT%H:%M:%S.%fZ")},
        }
        try:
            self.api.open("PATCH", f"{LEASES}/{self.name}", lease)
        except ApiError as error:
            if error.status != 404:
                raise
            self.api.open("POST", LEASES, lease)

    def set_ready(self, ready: bool, since: datetime | None) -> None:
        self.ready = ready
        self.api.open(
            "PATCH", f"{self.path}/status", {"status": {"conditions": [ready_condition(ready, since)]}}
        )
        # The scheduler heeds the taint, not the condition, and a simulated lab has no controller to set it.
        taints = [
            each for each in self.api.get(self.path)["spec"].get("taints", []) if each["key"] != UNREACHABLE
        ]
        if not ready:
            taints.append({"key": UNREACHABLE, "effect": "NoSchedule"})
        self.api.open("PATCH", self.path, {"spec": {"taints": taints}})
