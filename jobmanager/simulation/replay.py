"""Plays jobs' arrivals and ends against a queueing policy."""

import heapq
import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from jobmanager.simulation.trace import Run, TraceJob


class Cluster(NamedTuple):
    nodes: int
    gpus_per_node: int

    def pods_of(self, job: TraceJob) -> tuple[int, int]:
        """How many pods, and the GPUs of each. A job that is larger than a node takes whole nodes."""
        return max(1, math.ceil(job.num_gpu / self.gpus_per_node)), min(job.num_gpu, self.gpus_per_node)


class Queue(ABC):
    """A policy under trial. `free` is the free GPUs of each node, which `replay` keeps up to date."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.free = [cluster.gpus_per_node] * cluster.nodes
        self.wake_at = math.inf

    @abstractmethod
    def submit(self, job: TraceJob) -> None: ...

    @abstractmethod
    def start(self, now: float) -> Iterator[Run]: ...

    def finish(self, run: Run) -> None:  # noqa: B027 (only some policies care)
        pass


def replay(jobs: Iterable[TraceJob], queue: Queue, on_start: Callable[[], None] = lambda: None) -> list[Run]:
    """`jobs` come in order of submission. One that can never start is left out of the result."""
    arrivals = deque(jobs)
    runs: list[Run] = []
    ends: list[tuple[float, int]] = []
    while arrivals or ends:
        next_arrival = arrivals[0].submission_time if arrivals else math.inf
        now = min(next_arrival, ends[0][0] if ends else math.inf, queue.wake_at)
        while ends and ends[0][0] <= now:
            run = runs[heapq.heappop(ends)[1]]
            for node in run.nodes:
                queue.free[node] += run.gpus_each
            queue.finish(run)
        while arrivals and arrivals[0].submission_time <= now:
            queue.submit(arrivals.popleft())
        for run in queue.start(now):
            for node in run.nodes:
                queue.free[node] -= run.gpus_each
            heapq.heappush(ends, (run.end, len(runs)))
            runs.append(run)
            on_start()
    return runs
