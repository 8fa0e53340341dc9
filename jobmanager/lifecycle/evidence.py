"""Reads what has happened to a pod from its container, its conditions and its node. Its phase misleads."""

import math
import re
import signal

from jobmanager.lifecycle.causes import Cause, Finding
from jobmanager.lifecycle.plan import Observed
from jobmanager.model.cluster import Exit, Pod

# The entrypoint exits 143 after any SIGTERM, so another code is the command's own doing.
STOPPED_FROM_OUTSIDE = (128 + signal.SIGTERM, 128 + signal.SIGKILL)
LAST_LINES = 10

DISRUPTIONS = {
    "PreemptionByScheduler": (Cause.PREEMPTED, "was preempted by Kubernetes"),
    "EvictionByEvictionAPI": (Cause.DRAINED, "was evicted to drain node {node}"),
    "DeletionByTaintManager": (Cause.DRAINED, "was removed from tainted node {node}"),
    "DeletionByPodGC": (Cause.NODE_FAILED, "was lost with node {node}"),
    "TerminationByKubelet": (Cause.EVICTED, "was stopped by node {node}"),
}
ENTRYPOINT_CAUSES = {cause.label: cause for cause in (Cause.PORT_TAKEN, Cause.PEER_UNREACHABLE, Cause.SETUP)}
PULL_REASONS = ("ErrImagePull", "ImagePullBackOff", "RegistryUnavailable", "ImageInspectError")
# The first that matches counts.
PULL_CAUSES = {
    r"no space left": Cause.NODE_DISK_FULL,
    # An image named `localhost/...` is on its builder's machine.
    r"dial tcp (127\.|\[::1\])": Cause.PULL_FAILING,
    r"time(d )?-?out|deadline|too ?many|qps|\b(429|5\d\d) [a-z]|reset by|\beof\b": Cause.REGISTRY_TROUBLE,
    r"connection refused|no route to|is unreachable|server misbehaving": Cause.REGISTRY_TROUBLE,
    # A token that could not be fetched was not denied.
    r"dial tcp": Cause.PULL_FAILING,
    r"access denied|denied:|403 forbidden|authoriz|authentication": Cause.PULL_DENIED,
    r"not ?found|manifest unknown|no match for platform": Cause.IMAGE_NOT_FOUND,
}
OWN_DISK_LIMIT = r"(?i)exceeds the (total )?limit|exceeded its local ephemeral"
# An object, by its name in quotes. A storage driver that is "not found" has only not registered yet.
NO_SUCH_VOLUME = r'" not found|type check failed|No such file|subPath|no volume plugin'


def succeeded(pod: Pod) -> bool:
    if pod.exit is None:
        return pod.phase == "Succeeded" and not pod.disruption
    return pod.exit.code == 0 and _ended_by_itself(pod, pod.exit)


def examine(pod: Pod, seen: Observed, earlier: str | None = None) -> Finding | None:
    """What is wrong with the pod, if anything. `earlier` is the cause that was seen last time."""
    if succeeded(pod):
        return None
    finding = (
        _interruption(pod, seen) or _ending(pod) or _lost_node(pod, seen) or _obstacle(pod, seen, earlier)
    )
    return finding and finding._replace(message=f"pod {pod.name} {finding.message}", node=pod.node)


def _ended_by_itself(pod: Pod, ended: Exit) -> bool:
    if ended.code in STOPPED_FROM_OUTSIDE and ended.reason != "OOMKilled":
        return False
    if pod.disruption is None or pod.attempt is not None:
        return True
    # An adopted pod may answer an eviction with any code. These are two clocks, but nothing else tells.
    return (pod.disruption.at or 0) > (ended.at or math.inf)


def _interruption(pod: Pod, seen: Observed) -> Finding | None:
    if pod.refusal and pod.phase == "Failed":
        reason, message, _ = pod.refusal
        if reason == "Evicted" and re.search(OWN_DISK_LIMIT, message):
            return Finding(Cause.DISK_LIMIT, f"passed its disk limit: {message}")
        if reason == "Evicted":
            return Finding(Cause.EVICTED, f"was evicted from node {pod.node}: {message}")
        if reason in ("Terminated", "NodeShutdown", "Shutdown"):
            return Finding(Cause.DRAINED, f"was stopped because node {pod.node} shut down")
        if reason == "Preempting":
            return Finding(Cause.PREEMPTED, f"was preempted on node {pod.node}: {message}")
        if not pod.exit or pod.exit.reason == "ContainerStatusUnknown":
            return Finding(Cause.NODE_REFUSED, f"was refused by node {pod.node}: {reason}: {message}")
    if pod.exit and _ended_by_itself(pod, pod.exit):
        return None
    # The condition comes before the deed, which may yet be called off.
    if pod.disruption and (pod.delete_by or pod.exit or pod.stopped):
        cause, what = DISRUPTIONS.get(pod.disruption.reason, (Cause.DRAINED, "was disrupted on node {node}"))
        lost = cause is Cause.DRAINED and pod.node and not seen.reachable(pod)
        return Finding(Cause.NODE_FAILED if lost else cause, what.format(node=pod.node))
    return Finding(Cause.DELETED, "was deleted by someone else") if pod.delete_by else None


def _ending(pod: Pod) -> Finding | None:
    ended = pod.init_exit or pod.exit
    if ended is None:
        return Finding(Cause.POD_LOST, "failed without saying why") if pod.stopped else None
    output = "\n".join(ended.message.splitlines()[-LAST_LINES:])
    told = re.match(r"jobmanager: ([-a-z]+): (.*)", ended.message)
    if told and told[1] in ENTRYPOINT_CAUSES:
        return Finding(ENTRYPOINT_CAUSES[told[1]], f"could not start: {told[2]}", at=ended.at)
    cause, what = _exit_cause(ended)
    if pod.init_exit and cause is not Cause.NODE_FAILED:
        cause, what = Cause.INIT_CONTAINER, f"could not start: its init container {ended.container} {what}"
    return Finding(cause, what, at=ended.at, output=output)


def _exit_cause(ended: Exit) -> tuple[Cause, str]:
    if ended.reason == "OOMKilled":
        return Cause.OUT_OF_MEMORY, f"exited with code {ended.code}: it ran out of memory (OOMKilled)"
    if ended.reason in ("Unknown", "ContainerStatusUnknown"):
        return Cause.NODE_FAILED, "was lost by its node's container runtime, as in a reboot"
    if ended.reason in ("StartError", "ContainerCannotRun"):
        return Cause.SETUP, "could not start its container"
    if (number := ended.code - 128) in set(signal.Signals):
        return Cause.SIGNAL, f"exited with code {ended.code}, from {signal.Signals(number).name}"
    return Cause.EXIT_CODE, f"exited with code {ended.code}"


def _lost_node(pod: Pod, seen: Observed) -> Finding | None:
    if pod.node is None or seen.reachable(pod):
        return None
    node = seen.nodes.get(pod.node)
    age = seen.cluster_now - node.silent_since if node and node.silent_since else 0.0
    state = "is not ready" if node else "has been removed"
    return Finding(Cause.NODE_LOST, f"is on node {pod.node}, which {state}", age=max(age, 0.0))


def _obstacle(pod: Pod, seen: Observed, earlier: str | None) -> Finding | None:
    if pod.started:
        return None
    if pod.unschedulable and pod.node is None:
        no_claim = re.search(r"persistentvolumeclaim \S+ not found", pod.unschedulable.message)
        cause = Cause.MISSING_VOLUME if no_claim else Cause.UNSCHEDULABLE
        return Finding(cause, f"cannot be scheduled: {pod.unschedulable.message}")
    if pod.waiting:
        reason, message, _ = pod.waiting
        if reason == "InvalidImageName":
            return Finding(Cause.INVALID_IMAGE, f"has an invalid image name, {pod.image}: {message}")
        if reason in (*PULL_REASONS, "ErrImageNeverPull"):
            cause = _pull_cause(reason, message, earlier)
            return Finding(cause, f"cannot pull image {pod.image}: {message}")
        return Finding(Cause.CONTAINER_CONFIG, f"cannot start: {reason}: {message}")
    warning = seen.warnings.get(pod.uid)
    if warning and warning.reason == "FailedMount" and re.search(NO_SUCH_VOLUME, warning.message):
        return Finding(Cause.MISSING_VOLUME, f"cannot mount a volume: {warning.message}")
    return None


def _pull_cause(reason: str, message: str, earlier: str | None) -> Cause:
    if reason == "ErrImageNeverPull":
        return Cause.IMAGE_NOT_FOUND
    # Images' names and URLs are the user's words, not the registry's.
    words = " ".join(word for word in message.lower().split() if not re.search(r'/|"[^"]*"', word))
    if cause := next((cause for pattern, cause in PULL_CAUSES.items() if re.search(pattern, words)), None):
        return cause
    # Older kubelets do not repeat the error while they back off.
    still_slow = reason == "ImagePullBackOff" and earlier == Cause.REGISTRY_TROUBLE.label
    return Cause.REGISTRY_TROUBLE if still_slow or reason == "RegistryUnavailable" else Cause.PULL_FAILING
