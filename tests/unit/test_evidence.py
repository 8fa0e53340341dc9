"""From a pod as Kubernetes reports it, to the cause."""

import re
from pathlib import Path

import pytest

from jobmanager.cluster.records import Reader
from jobmanager.lifecycle.causes import Cause
from jobmanager.lifecycle.evidence import examine, succeeded
from jobmanager.lifecycle.plan import Observed
from jobmanager.model.cluster import Node, Notice
from jobmanager.model.config import Recovery
from jobmanager.model.names import owner_labels

MANUAL = Path(__file__).parents[2] / "docs/failures.md"
EARLY, LATE = "2030-01-01T00:00:00Z", "2030-01-01T00:10:00Z"
NODES = {"up": Node(name="up", labels={}), "down": Node(name="down", labels={}, ready=False)}
OLD_LABELS = {"run": "job", "jobId": "job", "type": "job"}
DELETED = {"deletionTimestamp": LATE}


def pod(*parts, node="up", metadata=None, adopted=False):
    labels = OLD_LABELS if adopted else owner_labels("ours", "job", 1)
    item = {
        "metadata": {"name": "job", "namespace": "default", "uid": "1", "labels": labels} | (metadata or {}),
        "spec": {"nodeName": node, "containers": [{"name": "mesh"}, {"name": "job", "image": "r"}]},
        "status": {name: value for part in parts for name, value in part.items()},
    }
    return Reader("ours", "default").pod(item)


def state(name="job", under="containerStatuses", **value):
    return {under: [{"name": name, "state": value}]}


def exited(code, reason="Error", message="", at=EARLY):
    ended = {"exitCode": code, "reason": reason, "message": message, "finishedAt": at}
    return {"phase": "Failed" if code else "Succeeded"} | state(terminated=ended)


def waiting(reason, message=""):
    return state(waiting={"reason": reason, "message": message})


def pulling(message):
    return pod(waiting("ErrImagePull", message))


def refused(reason, message=""):
    return {"phase": "Failed", "reason": reason, "message": message}


def condition(kind, status, reason, message="", at=EARLY):
    keys = ("type", "status", "reason", "message", "lastTransitionTime")
    return {"conditions": [dict(zip(keys, (kind, status, reason, message, at), strict=True))]}


def disrupted(reason="EvictionByEvictionAPI", at=EARLY):
    return condition("DisruptionTarget", "True", reason, at=at)


def unschedulable(message):
    return pod(condition("PodScheduled", "False", "Unschedulable", message), node=None)


RUNNING = {"phase": "Running"} | state(running={})

CASES = {
    "running": (pod(RUNNING), None),
    "being created": (pod(waiting("ContainerCreating")), None),
    "nulls everywhere": (pod({"phase": None, "conditions": None, "containerStatuses": [None]}), None),
    "a sidecar's exit": (pod({"phase": "Running"}, state("mesh", terminated={"exitCode": 1})), None),
    "an eviction that may be called off": (pod(RUNNING, disrupted()), None),
    "an exit code": (pod(exited(3)), Cause.EXIT_CODE),
    "an exit code while a sidecar runs": (pod(exited(3), {"phase": "Running"}), Cause.EXIT_CODE),
    "an exit code, then garbage collection": (pod(exited(3), metadata=DELETED), Cause.EXIT_CODE),
    "an exit code on a fast clock, then a drain": (
        pod(exited(3, at=LATE), disrupted(), metadata=DELETED),
        Cause.EXIT_CODE,
    ),
    "a segmentation fault": (pod(exited(139)), Cause.SIGNAL),
    "a SIGKILL from within": (pod(exited(137)), Cause.SIGNAL),
    "out of memory": (pod(exited(137, "OOMKilled")), Cause.OUT_OF_MEMORY),
    "its own disk limit": (
        pod(exited(137), refused("Evicted", "Pod ephemeral local storage usage exceeds the total limit")),
        Cause.DISK_LIMIT,
    ),
    "an invalid image": (pod(waiting("InvalidImageName")), Cause.INVALID_IMAGE),
    "no such tag": (
        pulling('failed to resolve reference "a.io/r:9": a.io/r:9: not found'),
        Cause.IMAGE_NOT_FOUND,
    ),
    "an image named like a fault": (
        pulling('pulling "timeout": a.io/timeout:1: not found'),
        Cause.IMAGE_NOT_FOUND,
    ),
    "an image that is never pulled": (pod(waiting("ErrImageNeverPull")), Cause.IMAGE_NOT_FOUND),
    "a private image": (pulling("pull access denied, repository does not exist"), Cause.PULL_DENIED),
    "a bare back-off": (pod(waiting("ImagePullBackOff", 'Back-off pulling image "r"')), Cause.PULL_FAILING),
    "a token server out of reach": (
        pulling("failed to authorize: dial tcp 192.0.2.1:443: connect: connection refused"),
        Cause.REGISTRY_TROUBLE,
    ),
    "the builder's own registry": (pulling("dial tcp [::1]:5000: connection refused"), Cause.PULL_FAILING),
    "a misspelt registry": (pulling("failed to authorize: dial tcp: no such host"), Cause.PULL_FAILING),
    "no way to the registry": (pulling("dial tcp: connect: no route to host"), Cause.REGISTRY_TROUBLE),
    "broken DNS": (pulling("dial tcp: lookup a.io: server misbehaving"), Cause.REGISTRY_TROUBLE),
    "a registry that times out": (pulling("dial tcp 192.0.2.1:443: i/o timeout"), Cause.REGISTRY_TROUBLE),
    "a registry that hangs up": (pulling("read: connection reset by peer"), Cause.REGISTRY_TROUBLE),
    "a registry that throttles": (pulling("429 Too Many Requests"), Cause.REGISTRY_TROUBLE),
    "a kubelet that throttles": (pulling("pull QPS exceeded"), Cause.REGISTRY_TROUBLE),
    "no room for the image": (pulling("write /var/lib/x: no space left on device"), Cause.NODE_DISK_FULL),
    "no such claim": (unschedulable('persistentvolumeclaim "data" not found'), Cause.MISSING_VOLUME),
    "a missing key": (pod(waiting("CreateContainerConfigError")), Cause.CONTAINER_CONFIG),
    "no shell": (pod(exited(128, "StartError")), Cause.SETUP),
    "an init container": (
        pod({"phase": "Failed"}, state("fetch", "initContainerStatuses", terminated={"exitCode": 1})),
        Cause.INIT_CONTAINER,
    ),
    "a port in use": (pod(exited(1, message="jobmanager: port-taken: 40001")), Cause.PORT_TAKEN),
    "a silent peer": (pod(exited(1, message="jobmanager: peer-unreachable: w")), Cause.PEER_UNREACHABLE),
    "memory pressure": (pod(exited(143), refused("Evicted", "The node was low on memory")), Cause.EVICTED),
    "deleted by hand": (pod(RUNNING, metadata=DELETED), Cause.DELETED),
    "deleted by hand, and stopped": (pod(exited(143), metadata=DELETED), Cause.DELETED),
    "failed without a word": (pod({"phase": "Failed"}), Cause.POD_LOST),
    "a broken GPU": (pod(refused("UnexpectedAdmissionError")), Cause.NODE_REFUSED),
    "a reboot": (pod(exited(255, "Unknown")), Cause.NODE_FAILED),
    "collected with its node": (
        pod(RUNNING, disrupted("DeletionByPodGC"), metadata=DELETED),
        Cause.NODE_FAILED,
    ),
    "removed from a dead node": (
        pod(RUNNING, disrupted("DeletionByTaintManager"), node="down", metadata=DELETED),
        Cause.NODE_FAILED,
    ),
    "a silent node": (pod(RUNNING, node="down"), Cause.NODE_LOST),
    "a node that was removed": (pod(RUNNING, node="gone"), Cause.NODE_LOST),
    "a drain": (pod(exited(143), disrupted(), metadata=DELETED), Cause.DRAINED),
    "a drain that an adopted pod answers with 0": (
        pod(exited(0, at=LATE), disrupted(), metadata=DELETED, adopted=True),
        Cause.DRAINED,
    ),
    "a node's shutdown": (pod(exited(143), refused("Terminated")), Cause.DRAINED),
    "preemption": (pod(RUNNING, disrupted("PreemptionByScheduler"), metadata=DELETED), Cause.PREEMPTED),
    "no room after all": (unschedulable("0/2 nodes are available"), Cause.UNSCHEDULABLE),
}
SUCCESSES = {
    "plain": pod(exited(0)),
    "while a sidecar runs": pod(exited(0), {"phase": "Running"}),
    "on a node that then died": pod(exited(0), node="down"),
    "then collected": pod(exited(0), metadata=DELETED),
    "on a fast clock, then a drain": pod(exited(0, at=LATE), disrupted(), metadata=DELETED),
    "adopted, then a drain": pod(exited(0), disrupted(at=LATE), metadata=DELETED, adopted=True),
}
# The name, the labels, and whether it is the job's.
OWNERS = [
    ("Pod", "job-worker0", OLD_LABELS, True),
    ("Pod", "job-deployment-5d-x", {"jobId": "job", "type": "job"}, True),
    ("Service", "e-job-ssh", {"run": "job"}, True),
    ("Secret", "job-blobfuse-0-secreds", {"run": "job"}, True),
    ("ConfigMap", "c-job", {"run": "job"}, True),
    ("Deployment", "job-deployment", {"run": "job"}, True),
    ("Pod", "job", {"run": "job"}, False),
    ("Pod", "job-driver", {"jobId": "job"}, False),
    ("Pod", "job", owner_labels("theirs", "job", 1), False),
    *((kind, "job", {"run": "job"}, False) for kind in ("Service", "Secret", "ConfigMap", "Deployment")),
]


def seen(**more):
    return Observed(now=0, cluster_now=0, nodes=NODES, **more)


@pytest.mark.parametrize("case", CASES)
def test_the_cause(case):
    evidence, cause = CASES[case]
    found = examine(evidence, seen())
    assert (found and found.cause) is cause
    assert not succeeded(evidence)


@pytest.mark.parametrize("case", SUCCESSES)
def test_a_success_stays_one(case):
    assert succeeded(SUCCESSES[case]) and examine(SUCCESSES[case], seen()) is None


def test_a_missing_secret_is_known_from_an_event():
    warnings = {"1": Notice("FailedMount", 'MountVolume.SetUp failed: secret "keys" not found')}
    assert examine(pod(waiting("ContainerCreating")), seen(warnings=warnings)).cause is Cause.MISSING_VOLUME


def test_a_storage_driver_that_is_late_is_not_the_users_fault():
    text = "MountVolume.MountDevice failed: driver name nfs not found in the list of registered CSI drivers"
    assert (
        examine(pod(waiting("ContainerCreating")), seen(warnings={"1": Notice("FailedMount", text)})) is None
    )


def test_a_bare_back_off_keeps_the_cause_before_it():
    backing_off, _ = CASES["a bare back-off"]
    assert examine(backing_off, seen(), "registry-trouble").cause is Cause.REGISTRY_TROUBLE


def test_every_cause_that_a_pod_can_show_has_a_case():
    assert set(Cause) - {cause for _, cause in CASES.values()} == {Cause.SUBMIT_REFUSED, Cause.START_TIMEOUT}


@pytest.mark.parametrize(("kind", "name", "labels", "owned"), OWNERS)
def test_whose_an_object_is(kind, name, labels, owned):
    metadata = {"name": name, "namespace": "default", "labels": labels}
    assert Reader("ours", "default").owner(kind, metadata)[0] == ("job" if owned else None)
    assert Reader("ours", "other").owner(kind, metadata)[0] is None


def test_the_manual_lists_every_cause_as_it_is():
    rows = re.findall(r"^\| `([-a-z]+)` \|[^|]+\| (\w+) \| ([^|]+) \|([^|]*)\|$", MANUAL.read_text(), re.M)
    waits = {cause: cause.value.patience(Recovery()) for cause in Cause}
    assert [(*row[:3], row[3].strip()) for row in rows] == [
        (cause.label, cause.value.blame, f"{wait:g} s" if wait else "at once", cause.value.advice)
        for cause, wait in waits.items()
    ]
