"""Real nodes: each has its own kubelet, containerd and kube-proxy, in its own namespaces."""

import json
import os
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path

import psutil

from lab import network
from lab.api import UNAVAILABLE, Api
from lab.common import HOME, LAB_ID, PROGRAMS, RUN, LabError, call, wait_until
from lab.control_plane import KUBECONFIG
from lab.images import PAUSE
from lab.services import Service

CPUS = 64
GPUS = 4
CGROUPS = Path("/sys/fs/cgroup")
PRIVATE_TO_A_NODE = ("/run", "/var/lib", "/var/log")

CONTAINERD = """
version = 2
[plugins."io.containerd.internal.v1.opt"]
path = "/var/lib/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
restrict_oom_score_adj = true  # root in a sandbox may lack CAP_SYS_RESOURCE
disable_apparmor = true
disable_hugetlb_controller = true
stats_collect_period = 300
cni = {{ bin_dir = "{programs}/lib/cni", conf_dir = "{directory}/cni" }}
"""
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    # Safe only because nothing outside the lab's namespaces can reach a node.
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "cgroupDriver": "cgroupfs",
    "clusterDNS": [network.HUB_ADDRESS],
    "clusterDomain": "cluster.local",
    "evictionHard": {"nodefs.available": "0%", "imagefs.available": "0%"},
    "failSwapOn": False,
    "featureGates": {"KubeletInUserNamespace": True},  # forgives limits that it may not raise
    "imageGCHighThresholdPercent": 100,  # a collected image could never be pulled again
    "maxPods": 250,
    "oomScoreAdj": 0,
    "resolvConf": "",
    "volumePluginDir": "/var/lib/flex",
}


def check_home() -> None:
    if any(HOME.is_relative_to(path) for path in PRIVATE_TO_A_NODE):
        raise LabError(f"nodes cannot see {HOME}: set LAB_HOME outside {', '.join(PRIVATE_TO_A_NODE)}")


def launch(name: str, number: int) -> None:
    directory = RUN / name
    (directory / "cni").mkdir(parents=True)
    bridge = {
        "type": "bridge",
        "bridge": "cni0",
        "isDefaultGateway": True,
        "hairpinMode": True,
        "ipam": {"type": "host-local", "subnet": network.pod_range(number)},
    }
    files = {
        "cni/lab.conflist": json.dumps({"cniVersion": "1.0.0", "name": "lab", "plugins": [bridge]}),
        "containerd.toml": CONTAINERD.format(pause=PAUSE.tag, programs=PROGRAMS, directory=directory),
        "kubelet.json": json.dumps(KUBELET),
        "cgroups": "".join(f"{parent}/{LAB_ID}-{name}\n" for parent in _cgroup_parents()),
    }
    for path, text in files.items():
        (directory / path).write_text(text)
    Service(name).launch(
        *("nsenter", f"--net={network.node_namespace(number)}", "env"),
        f"PATH={PROGRAMS / 'bin'}:{os.environ['PATH']}",
        f"KUBECONFIG={KUBECONFIG}",
        f"NODE_DIRECTORY={directory}",
        f"NODE_ADDRESS={network.node_address(number)}",
        f"NODE_CPUS={CPUS}",
        f"POD_RANGE={network.POD_RANGE}",
        *("bash", Path(__file__).with_name("node.sh"), "join_cgroups"),
    )


def wait_for(node: Service, api: Api) -> None:
    """Wait for a Ready report from this boot of the node, then give it its GPUs."""
    path = f"/api/v1/nodes/{node.name}"
    booted = int(node.started_at)

    def ready() -> bool:
        with suppress(*UNAVAILABLE):
            return any(
                (condition["type"], condition["status"]) == ("Ready", "True")
                and datetime.fromisoformat(condition["lastHeartbeatTime"]).timestamp() >= booted
                for condition in api.get(path)["status"].get("conditions", [])
            )
        return False

    node.wait_until(ready)
    gpus = {"nvidia.com/gpu": str(GPUS)}
    api.request("PATCH", f"{path}/status", {"status": {"capacity": gpus, "allocatable": gpus}})


def import_images(node: Service, archives: list[Path]) -> None:
    node.wait_until(lambda: (Path(f"/proc/{node.pid}/root") / "run/containerd/containerd.sock").exists())
    (init,) = psutil.Process(node.pid).children()
    for archive in archives:
        call(
            "nsenter",
            f"--target={init.pid}",
            "--mount",
            "--pid",
            "ctr",
            "-n=k8s.io",
            "images",
            "import",
            archive,
        )


def remove_cgroups() -> None:
    for listing in RUN.glob("*/cgroups"):
        for top in listing.read_text().splitlines():
            for cgroup, _, _ in os.walk(top, topdown=False):
                wait_until(partial(_remove_cgroup, Path(cgroup)), f"{cgroup} to empty", 30)


def _remove_cgroup(cgroup: Path) -> bool:
    with suppress(OSError):  # busy while its last processes are dying
        cgroup.rmdir()
    return not cgroup.exists()


def _cgroup_parents() -> list[Path]:
    if (CGROUPS / "cgroup.controllers").exists():
        # On v2 a cgroup that holds processes, as ours does, cannot pass controllers on.
        return [CGROUPS]
    memberships = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    parents = []
    for _, controllers, own in memberships:
        hierarchy = CGROUPS / controllers.removeprefix("name=")
        if controllers and hierarchy.is_dir():
            # A container is often shown its own cgroup as the top of the hierarchy.
            nested = hierarchy / own.lstrip("/")
            parents.append(nested if nested.is_dir() else hierarchy)
    return parents
