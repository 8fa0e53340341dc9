import pytest

from jobmanager.model.vc import Vc
from tests.unit.scheduling.world import HOUR, World, demand, job, node, vc


def busy(**facts):
    return World(**{"nodes": 2} | facts).run(job("r0", 3, hours=2), "n0").run(job("r1", 4, hours=5), "n1")


NEVER = "can never start as things are: "
CASES = {
    "needs 8 GPUs on one node; the most free on any node is 5": (busy(), job("j", 8)),
    "needs room for 3 pods of 4 GPUs; the nodes have room for 2": (busy(), job("j", demand(4, 3))),
    "needs 64 CPUs on one node; the most free on any node is 63": (busy(), job("j", demand(0, cpus=64))),
    "needs 2 GPUs; the quota of VC team has 1 of 8 left": (busy(vcs=[vc(gpus=8)]), job("j", 2)),
    "needs 1 GPU; alice's limit has 0 of 7 left": (busy(user_gpu_limit=7), job("j")),
    "all nodes that suit it (1) are cordoned, tainted or not ready": (
        World([node("a", schedulable=False)]),
        job("j"),
    ),
    "waiting for an admin to create VC nope, which does not exist": (World(), job("j", vc="nope")),
    "waiting for an admin to repair the settings of VC team: x": (
        World(1, [Vc("team", problem="x")]),
        job("j"),
    ),
    NEVER + "needs 9 GPUs on one node; the most on any node is 8": (World(), job("j", 9)),
    NEVER + "needs 4 GPUs, and the quota of VC team is 2": (World(1, [vc(gpus=2)]), job("j", 4)),
    NEVER + "no node that is open to it has sku=x": (World(1, [vc(sku="x")]), job("j")),
}


@pytest.mark.parametrize("reason", CASES)
def test_reasons(reason):
    world, waiting = CASES[reason]
    assert world.submit(waiting).explain()["j"].partition(".")[0] == reason


def test_estimates_follow_time_limits_and_the_jobs_ahead():
    world = World(1).run(job("r", 8, hours=2), "n0")
    waits = world.submit(job("a", 8, hours=3), job("b", 8), job("c", 8, priority=1)).explain()
    assert [waits[name].partition("VC team: ")[2] for name in "abc"] == [
        "1. Estimated start: by about 2027-01-15 10:00 UTC.",
        "2. Estimated start: by about 2027-01-15 13:00 UTC.",
        "3.",
    ]


def test_one_start_rewrites_few_messages():
    world = World(1).submit(*(job(f"j{index}", 8, hours=1, waited=index / 1e4) for index in range(2000)))
    world.step()
    before = world.explain()
    world.holding.clear()
    world.now += HOUR
    world.step()
    assert 0 < sum(wait != before[name] for name, wait in world.explain().items()) < 20
