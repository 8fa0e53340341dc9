"""Every way in which an attempt can go wrong: whose fault it is, how long it is borne, and what to do."""

# Rules compare by identity, so causes with like rules stay distinct.
# ruff: noqa: PIE796

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, StrEnum
from typing import NamedTuple

from jobmanager.model.config import Recovery


class Blame(StrEnum):
    # The job fails, unless it asked for retries.
    USER = "user"
    # The job is requeued, and spends a retry.
    CLUSTER = "cluster"
    # The job is requeued for free.
    NOBODY = "nobody"


@dataclass(frozen=True, eq=False)
class Rule:
    blame: Blame
    advice: str = ""
    # How long it must last to end the attempt.
    patience: Callable[[Recovery], float] = lambda recovery: 0.0
    # Counts towards setting the node aside. Only for what no job can bring about by itself.
    marks_node: bool = False


class Cause(Enum):
    EXIT_CODE = Rule(Blame.USER)
    SIGNAL = Rule(Blame.USER)
    OUT_OF_MEMORY = Rule(Blame.USER, "Raise memorylimit, or use less; /dev/shm counts too.")
    DISK_LIMIT = Rule(Blame.USER, "Write large files to /job or /work, not to the container's own disk.")
    INVALID_IMAGE = Rule(Blame.USER, "Correct the image's name.")
    IMAGE_NOT_FOUND = Rule(Blame.USER, "Check the image's name and tag.")
    PULL_DENIED = Rule(Blame.USER, "Check the image's name, or give credentials in plugins.imagePull.")
    PULL_FAILING = Rule(Blame.USER, "Check the image's name and registry.", lambda r: r.pull_failure)
    MISSING_VOLUME = Rule(Blame.USER, "Check the job's mounts.", lambda r: r.pull_failure)
    CONTAINER_CONFIG = Rule(Blame.USER, "Check the image and the job's mounts.", lambda r: r.pull_failure)
    SETUP = Rule(Blame.USER, "The image needs a POSIX shell, and must be able to start as root.")
    INIT_CONTAINER = Rule(Blame.USER)

    SUBMIT_REFUSED = Rule(Blame.CLUSTER)
    REGISTRY_TROUBLE = Rule(Blame.CLUSTER, "Check the registry's address.", lambda r: r.start_timeout)
    NODE_DISK_FULL = Rule(Blame.CLUSTER)
    START_TIMEOUT = Rule(Blame.CLUSTER)
    PORT_TAKEN = Rule(Blame.CLUSTER)
    PEER_UNREACHABLE = Rule(Blame.CLUSTER)
    EVICTED = Rule(Blame.CLUSTER, "A job that requests the memory it uses is evicted last.")
    DELETED = Rule(Blame.CLUSTER)
    POD_LOST = Rule(Blame.CLUSTER)
    NODE_REFUSED = Rule(Blame.CLUSTER, marks_node=True)
    NODE_FAILED = Rule(Blame.CLUSTER, marks_node=True)
    NODE_LOST = Rule(Blame.CLUSTER, patience=lambda r: r.node_lost, marks_node=True)

    DRAINED = Rule(Blame.NOBODY)
    PREEMPTED = Rule(Blame.NOBODY)
    UNSCHEDULABLE = Rule(Blame.NOBODY, patience=lambda r: r.unschedulable)

    @property
    def label(self) -> str:
        """As stored in the history."""
        return self.name.lower().replace("_", "-")


class Finding(NamedTuple):
    cause: Cause
    message: str
    node: str | None = None
    # When the container ended, to tell which went first.
    at: float | None = None
    # How long it had lasted before we saw it.
    age: float = 0.0
    # The pod's last lines.
    output: str = ""

    @property
    def blame(self) -> Blame:
        return self.cause.value.blame

    def in_full(self) -> str:
        advised = f"{self.message.rstrip('.')}. {self.cause.value.advice}".rstrip()
        return f"{advised}\nIts last output:\n{self.output}" if self.output else advised
