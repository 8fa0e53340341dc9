"""Times one decision on a large, busy cluster: `python benchmarks/scheduler.py`."""

import gc
import random
import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from jobmanager.model.policy import HOUR, Policy
from jobmanager.model.resources import Resources
from jobmanager.model.vc import Vc
from jobmanager.scheduling.explanation import explain
from jobmanager.scheduling.inputs import Demand, Group, Holding, Node, Snapshot, Waiting
from jobmanager.scheduling.scheduler import schedule

NOW = 1.8e9
GPU = Resources(1, 4000, 32 * 2**30)
NODE = GPU.times(8).plus(Resources(0, 16_000, 64 * 2**30))
SELECTOR = (("worker", "active"),)
SIZES = [(1, 1)] * 6 + [(1, 2), (1, 4), (1, 8), (2, 8), (4, 8), (16, 8)]
DEMANDS = {
    size: Demand((Group("worker", size[0], GPU.times(size[1])),), "", None, SELECTOR) for size in SIZES
}


def busy_cluster(nodes: int, *, ended: int = 0, borrowing: float = 0.0) -> Snapshot:
    """Five jobs on each node and ten waiting, from 200 users in 10 VCs; then `ended` jobs end."""
    chance = random.Random(0)

    def job(job_id: str, size: tuple[int, int], *, preemptible: bool = False) -> Waiting:
        user = chance.randrange(200)
        return Waiting(
            job_id=job_id,
            user=f"user{user}",
            vc=f"vc{user % 10}",
            demand=DEMANDS[size],
            queued_at=NOW - chance.uniform(0, 6 * HOUR),
            time_limit=chance.uniform(1, 48) * HOUR,
            preemptible=preemptible,
        )

    holding: list[Holding] = [
        job(f"running-{node}-{index}", (1, gpus), preemptible=chance.random() < borrowing).admitted(
            NOW - chance.uniform(0, HOUR), {"worker": (f"node{node}",)}, ""
        )
        for node in range(nodes)
        for index, gpus in enumerate((1, 1, 1, 1, 4))
    ][ended:]
    free = {f"node{node}": NODE for node in range(nodes)}
    for each in holding:
        free[each.nodes["worker"][0]] = free[each.nodes["worker"][0]].minus(each.demand.total)
    return Snapshot(
        [
            Node(name, NODE, room, {"worker": "active", "rack": str(index // 20)})
            for index, (name, room) in enumerate(free.items())
        ],
        [Vc(f"vc{index}", {"": NODE.times(nodes // 5)}) for index in range(10)],
        [job(f"waiting-{index}", chance.choice(SIZES)) for index in range(10 * nodes)],
        holding,
        {f"user{user}": chance.uniform(0, 50) for user in range(200)},
    )


def cases(nodes: int) -> dict[str, Callable[[], object]]:
    def decision(snapshot: Snapshot, policy: Policy | None = None) -> Callable[[], object]:
        return partial(schedule, snapshot, policy or Policy(), NOW)

    full = busy_cluster(nodes)
    tight = [replace(vc, quota={"": NODE.times(nodes // 10)}) for vc in full.vcs]
    return {
        "nothing waits": decision(replace(full, waiting=[])),
        "the cluster is full": decision(full),
        "one GPU has come free": decision(busy_cluster(nodes, ended=1)),
        "a fifth of the jobs are borrowers": decision(busy_cluster(nodes, borrowing=0.2)),
        "every node is empty": decision(busy_cluster(nodes, ended=5 * nodes)),
        "quota-only mode": decision(replace(full, vcs=tight), Policy(quota_only=True)),
        "explaining every wait": partial(explain, full, Policy(), NOW),
    }


def milliseconds(call: Callable[[], object]) -> float:
    times = []
    for _ in range(7):
        start = time.process_time()
        call()
        times.append(1000 * (time.process_time() - start))
    return statistics.median(times)


def main() -> None:
    small, large = cases(100), cases(1000)
    gc.freeze()  # or the collector walks every case's jobs while one case is timed
    print(f"{'CPU ms, median of 7':36}{'100 nodes':>12}{'1,000 nodes':>14}")
    for name in large:
        print(f"{name:36}{milliseconds(small[name]):12.1f}{milliseconds(large[name]):14.1f}", flush=True)


if __name__ == "__main__":
    main()
