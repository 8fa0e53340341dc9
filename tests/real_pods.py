"""What the tests of real pods share."""

import re
from pathlib import Path

import yaml

from tests.harness import USERS

BUSYBOX = "lab.invalid/busybox:1"
WITH_SSH_IMAGE = {"pods": {"sshImage": "lab.invalid/ssh:1"}}
ALICE = USERS["alice@example.com"]


def started(make_site, manager=None):
    site = make_site(manager=manager)
    site.start()
    return site


def example(name):
    return yaml.safe_load((Path(__file__).parents[1] / f"examples/{name}.yaml").read_text())


def directory(site, job, user="alice"):
    return site.storage / f"work/{user}/jobs/{job}"


def output(site, job, pod=None, user="alice"):
    """What a pod, such as `worker1`, has written to its log file so far."""
    path = directory(site, job, user) / "logs" / (f"log-pod-{job}-{pod}.txt" if pod else "joblog.txt")
    # On a busy machine a pod says that it waits for its peers.
    return re.sub(r"(?m)^jobmanager: waiting: .*\n", "", path.read_text()) if path.exists() else ""


def address_of(site, node):
    addresses = site.api.get(f"/api/v1/nodes/{node}")["status"]["addresses"]
    return next(each["address"] for each in addresses if each["type"] == "InternalIP")
