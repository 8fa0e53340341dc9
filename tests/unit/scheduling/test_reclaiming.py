import pytest

from tests.unit.scheduling.world import World, demand, job, serving, vc


def borrower(job_id, needs):
    return job(job_id, needs, preemptible=True, user="bob")


# Borrowers as (name, GPUs on each node, nodes, hours run); what the owner needs; the victims.
CASES = {
    "the fewest": ([("a", 4, "0", 1), ("b", 4, "0", 1), ("c", 8, "1", 9)], demand(8), ["c"]),
    "the least work lost": ([("a", 8, "0", 5), ("b", 8, "1", 1)], demand(8), ["b"]),
    "a small one will do": ([("a", 7, "0", 1), ("b", 1, "0", 1), ("c", 8, "1", 1)], demand(1), ["b"]),
    "one gang before two jobs": (
        [("a", 8, "0", 1), ("b", 8, "1", 1), ("gang", 8, "23", 9)],
        demand(8, pods=2),
        ["gang"],
    ),
    "none if it would not fit anyway": ([("a", 8, "0", 1)], demand(8, pods=2), []),
    "none if there is room": ([("a", 4, "0", 1)], demand(4), []),
}


@pytest.mark.parametrize("case", CASES)
def test_victims(case):
    borrowers, needs, want = CASES[case]
    world = World(len({index for each in borrowers for index in each[2]}))
    for name, gpus, nodes, ran in borrowers:
        world.run(borrower(name, demand(gpus, pods=len(nodes))), *(f"n{index}" for index in nodes), ran=ran)
    assert world.submit(job("owner", needs)).victims() == want


def test_neither_a_borrower_nor_a_job_beyond_its_quota_reclaims():
    world = World(2, [vc(gpus=8)]).run(borrower("b", 8), "n0").run(job("own", 8), "n1")
    assert world.submit(job("over"), job("peer", preemptible=True, priority=999)).victims() == []


def test_freed_room_is_kept_while_a_slow_victim_stops():
    world = World(1).run(borrower("quick", 4), "n0").run(borrower("slow", 4), "n0").submit(job("owner", 8))
    assert len(world.step().preemptions) == 2
    world.requeue("quick")
    decision = world.submit(job("upstart", priority=999)).step()
    assert (decision.admissions, decision.preemptions) == ([], [])
    world.requeue("slow")
    assert world.started() == ["owner"]


def test_a_job_that_is_ending_anyway_spares_a_borrower():
    world = World(2).run(borrower("b", 8), "n0").run(job("ending", 8), "n1", stopping=True)
    assert world.submit(job("owner", 8)).victims() == []


def test_inference_shrinks_before_anything_is_killed_and_grows_back():
    world = World(1).run(borrower("serve", serving(6, minimum=2)), *["n0"] * 6).run(borrower("b", 2), "n0")
    decision = world.submit(job("owner", 2)).step()
    assert [(each.replicas, each.vacate) for each in decision.resizes] == [(4, ("n0", "n0"))]
    assert (decision.preemptions, world.decide().resizes, world.victims()) == ([], [], [])
    world.change("serve", nodes={"worker": ("n0",) * 4})
    assert [each.job_id for each in world.step().admissions] == ["owner"]
    del world.holding["owner"]
    assert [each.replicas for each in world.decide().resizes] == [6]


@pytest.mark.parametrize(("asked", "granted"), [(1, [1]), (2, []), (4, [4]), (50, [5])])
def test_scaling_stays_within_quota(asked, granted):
    world = World(1, [vc(gpus=5)]).run(job("serve", serving(asked)), "n0", "n0", granted={"worker": 2})
    assert [each.replicas for each in world.decide().resizes] == granted
