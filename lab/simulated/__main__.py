"""The background nodes of a simulated lab: `python -m lab.simulated KUBECONFIG COUNT`."""

import signal
import sys
from functools import partial

from lab.api import Json
from lab.kubelets import GPUS
from lab.simulated import SimulatedNodes


def pretend_to_run(nodes: SimulatedNodes, pod: Json) -> None:
    namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
    nodes.print(namespace, name, b"This node is simulated: no container ran.\n")
    nodes.after(1, partial(nodes.finish, namespace, name))


if __name__ == "__main__":
    kubeconfig, count = sys.argv[1:]
    labels = {"worker": "active"}
    with SimulatedNodes(kubeconfig, int(count), GPUS, labels=labels, prefix="node", on_start=pretend_to_run):
        signal.pause()
