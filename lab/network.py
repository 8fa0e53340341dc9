"""The real lab's network: a hub namespace with a bridge, and a namespace per node. None has a route out."""

import ctypes
import os
from pathlib import Path

from lab.common import LAB_ID, LabError, call

NAMESPACES = Path("/run/netns")
CLONE_NEWNET = 0x40000000
HUB_ADDRESS = "10.77.0.1"
POD_RANGE = "10.78.0.0/16"
SERVICE_RANGE = "10.79.0.0/16"
API_SERVICE_ADDRESS = "10.79.0.1"
HUB = NAMESPACES / f"{LAB_ID}-hub"


def node_namespace(number: int) -> Path:
    return NAMESPACES / f"{LAB_ID}-node{number}"


def node_address(number: int) -> str:
    return f"10.77.0.{10 + number}"


def pod_range(number: int) -> str:
    return f"10.78.{number}.0/24"


def create(nodes: int) -> None:
    def ip(namespace: Path, *commands: str) -> None:
        for command in commands:
            call("ip", "-n", namespace.name, *command.split())

    numbers = range(1, nodes + 1)
    routes = {number: f"route add {pod_range(number)} via {node_address(number)}" for number in numbers}
    call("ip", "netns", "add", HUB.name)
    ip(HUB, "link set lo up", "link add br0 up type bridge", f"addr add {HUB_ADDRESS}/24 dev br0")
    for number in numbers:
        node = node_namespace(number)
        call("ip", "netns", "add", node.name)
        ip(
            HUB,
            f"link add node{number} up master br0 type veth peer name eth0 netns {node.name}",
            routes[number],
        )
        ip(node, "link set lo up", "link set eth0 up", f"addr add {node_address(number)}/24 dev eth0")
        ip(
            node,
            f"route add default via {HUB_ADDRESS}",
            *(routes[peer] for peer in numbers if peer != number),
        )


def enter_hub() -> None:
    """Move this thread, and whatever it starts from now on, onto the lab's network."""
    with HUB.open() as namespace:
        if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), CLONE_NEWNET):
            raise LabError(f"cannot join the lab's network: {os.strerror(ctypes.get_errno())}")


def remove() -> None:
    for namespace in NAMESPACES.glob(f"{LAB_ID}-*"):
        call("ip", "netns", "delete", namespace.name)
