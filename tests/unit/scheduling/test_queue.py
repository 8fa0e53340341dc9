"""Order, quotas, reservations and backfill."""

import pytest

from jobmanager.model.policy import Policy
from jobmanager.model.schema import load
from jobmanager.model.vc import Vc
from jobmanager.scheduling.usage import Usage
from tests.unit.scheduling.world import HOUR, NOW, World, demand, job, vc

FIRST = {
    "priority": (job("wins", 8, priority=101), job("loses", 8, waited=500)),
    "the older": (job("wins", 8, waited=1), job("loses", 8)),
    "the shorter": (job("wins", 8, hours=1), job("loses", 8, hours=20, waited=1)),
    "the longer, once it has waited": (job("wins", 8, hours=900, waited=150), job("loses", 8, hours=1)),
    "the lighter user": (job("wins", 8, user="bob"), job("loses", 8, waited=9)),
    "the heavier user, once starved": (job("wins", 8, waited=100), job("loses", 8, user="bob")),
    "a job within quota": (job("wins", 8), job("loses", 8, preemptible=True, priority=999)),
}


@pytest.mark.parametrize("case", FIRST)
def test_who_goes_first(case):
    world = World(1).submit(*FIRST[case])
    world.usage = {"alice": 5.0}
    assert world.started() == ["wins"]


def test_an_old_backlog_does_not_shut_out_another_user():
    world = World(1).submit(*(job(f"a{index}", waited=500) for index in range(1000)), job("b", user="bob"))
    assert "b" in world.started()[:2]


@pytest.mark.parametrize(("fifo", "want"), [(False, ["small"]), (True, [])])
def test_fifo_holds_the_rest_of_its_vc_only(fifo, want):
    world = World(1, [vc(fifo=fifo), vc("other")]).run(job("r"), "n0")
    world.submit(job("big", 8, waited=0.2), job("small"), job("theirs", vc="other"))
    assert sorted(world.started()) == [*want, "theirs"]


def test_a_job_that_can_never_fit_blocks_nobody():
    world = World(1, [vc(gpus=12, fifo=True)])
    assert world.submit(
        job("wide", 9, waited=99), job("dear", demand(8, 2), waited=99), job("ok")
    ).started() == ["ok"]


def test_a_stopping_job_still_counts_against_quota():
    assert World(2, [vc(gpus=8)]).run(job("r", 8), "n0", stopping=True).submit(job("j")).started() == []


def test_a_user_limit_counts_every_pod_and_has_overrides():
    world = World(4)
    world.policy = load(Policy, {"userGpuLimit": "7", "userGpuLimits": {"Bob": "Unlimited"}})
    gang = demand(2, pods=2)
    world.submit(*(job(f"{user}{index}", gang, user=user) for user in ("alice", "bob") for index in (1, 2)))
    assert sorted(world.started()) == ["alice1", "bob1", "bob2"]


@pytest.mark.parametrize("quota_only", [False, True])
def test_a_malformed_vc_holds_only_its_own_jobs(quota_only):
    world = World(1, [vc(gpus=1), Vc("bad", problem="x")], quota_only=quota_only).run(
        job("r", vc="bad"), "n0"
    )
    decision = world.submit(job("held", vc="bad"), job("j", vc="TEAM")).decide()
    assert ([each.job_id for each in decision.admissions], decision.preemptions) == (["j"], [])


BACKFILL = {
    "a job that ends in time": (4, 2, job("j", hours=3), True),
    "one that would not": (4, 2, job("j", hours=5), False),
    "one with no limit": (4, 2, job("j"), False),
    "a borrower": (4, 2, job("j", preemptible=True), True),
    "any, while the blocked job is young": (4, 0.5, job("j"), True),
    "any, while nobody knows when room comes": (None, 2, job("j"), True),
    "none, once that has gone on too long": (None, 80, job("j", hours=1), False),
}


@pytest.mark.parametrize("scarce", ["nodes", "quota"])
@pytest.mark.parametrize("case", BACKFILL)
def test_backfill(case, scarce):
    running_for, waited, candidate, starts = BACKFILL[case]
    world = World(1) if scarce == "nodes" else World(3, [vc(gpus=8)])
    world.run(job("r", 4, hours=running_for), "n0").submit(
        job("big", 8, waited=waited, priority=101), candidate
    )
    assert world.started() == ["j"] * starts


def test_only_the_node_that_frees_soonest_is_reserved():
    world = World(2).run(job("soon", 6, hours=1), "n0").run(job("late", 4, hours=9), "n1")
    assert world.submit(job("big", 8, waited=2, priority=101), job("j")).placed() == {"j": ["n1"]}


def test_it_wakes_when_a_blocked_job_may_reserve():
    assert World(1).run(job("r"), "n0").submit(job("big", 8)).decide().wake_at == NOW + HOUR


def test_an_endless_stream_without_limits_cannot_starve_a_large_job():
    world = World(1).run(job("first"), "n0").submit(job("big", 8))
    for hour in range(200):
        world.now += HOUR
        world.submit(job(f"s{hour}", user="bob", queued_at=world.now)).step()
        if "big" in world.holding:
            break
        world.holding = {
            name: each for name, each in world.holding.items() if each.started_at > world.now - 3 * HOUR
        }
    assert 70 < hour < 80


def test_a_burst_is_admitted_in_batches_with_no_pause():
    world = World(40).submit(*(job(f"j{index}") for index in range(300)))
    assert (world.step().wake_at, world.step().wake_at, world.waiting) == (NOW, None, {})


def test_usage_halves_and_a_seeded_history_equals_a_lived_one():
    lived, day = Usage(Policy(), 0), 24 * HOUR
    lived.hold(0, [("alice", 6), ("alice", 2)])
    lived.hold(day, [])
    assert lived.at(2 * day) == Usage(Policy(), 2 * day, [("alice", 8, 0, day)]).at(2 * day) == {"alice": 2}
