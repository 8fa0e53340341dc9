"""Random clusters and jobs, played to the end, with the scheduler's promises checked at every step."""

import random
from collections import Counter
from dataclasses import replace

import pytest

from jobmanager.model.cluster import Taint
from jobmanager.model.resources import Resources
from jobmanager.scheduling.inputs import Demand, Group
from jobmanager.scheduling.scheduler import schedule
from tests.unit.scheduling.world import HOUR, World, demand, job, node, vc

DEMANDS = [
    *(demand(gpus, cpus=cpus) for gpus, cpus in [(0, 20), (1, 2), (1, 2), (2, 30), (4, 4), (8, 8), (9, 1)]),
    demand(8, pods=2),
    demand(2, pods=3),
    Demand((Group("ps", 1, Resources(0, 1000)), Group("worker", 2, Resources(4, 8000)))),
    Demand((Group("head", 1, Resources(0, 1000)), Group("worker", 5, Resources(1, 1000), minimum=2))),
]
QUOTAS = {"red": 16, "blue": 10}
USER_LIMIT = 20


def random_world(chance, quota_only):
    nodes = [node(f"n{i}", labels={"rack": str(i % 2)}) for i in range(chance.randint(2, 4))]
    nodes += [node("cordoned", schedulable=False), node("tainted", taints=(Taint("x", "", "NoSchedule"),))]
    nodes += [replace(node("shared"), free=Resources(3, 9000, 2**30))]
    vcs = [vc(name, gpus, fifo=chance.random() < 0.3) for name, gpus in QUOTAS.items()]
    return World(nodes, vcs, user_gpu_limit=USER_LIMIT, drain_after_hours=3, quota_only=quota_only)


def random_job(chance, index, now):
    return job(
        f"j{index}",
        chance.choice(DEMANDS),
        hours=chance.choice([None, 2, 5]),
        queued_at=now,
        user=chance.choice(["alice", "bob", "carol"]),
        vc=chance.choice(list(QUOTAS)),
        priority=chance.choice([100, 100, 200]),
        preemptible=chance.random() < 0.4,
    )


def check_books(world):
    assert all(min(each.free) >= 0 for each in world.snapshot().nodes)
    by_vc, by_user = Counter(), Counter()
    for each in world.holding.values():
        gpus = sum(group.each.gpu * each.granted[group.name] for group in each.demand.groups)
        by_user[each.user] += gpus
        by_vc[each.vc] += 0 if each.preemptible else gpus
        assert not {"cordoned", "tainted"} & {name for names in each.nodes.values() for name in names}
        assert all(each.granted[g.name] >= (g.minimum or g.replicas) for g in each.demand.groups)
    assert all(by_vc[name] <= gpus for name, gpus in QUOTAS.items())
    assert max(by_user.values(), default=0) <= USER_LIMIT
    assert world.policy.places_pods or by_user.total() <= sum(QUOTAS.values())


def checked_step(world, chance):
    snapshot = world.snapshot()
    shuffled = {
        name: chance.sample(part, len(part))
        for name in ("waiting", "holding")
        if (part := getattr(snapshot, name))
    }
    again = schedule(replace(snapshot, **shuffled), world.policy, world.now)
    decision = world.step()
    assert (decision.admissions, decision.preemptions) == (again.admissions, again.preemptions)
    for admission in decision.admissions:
        groups = world.holding[admission.job_id].demand.groups
        whole = {group.name: group.replicas for group in groups if world.policy.places_pods}
        assert {name: len(nodes) for name, nodes in admission.nodes.items()} == whole
    assert all(world.holding[preemption.victim].preemptible for preemption in decision.preemptions)
    check_books(world)
    return {each.beneficiary for each in (*decision.preemptions, *decision.resizes)} - {None}


def let_one_victim_stop(world, chance):
    surplus = [
        each
        for each in world.holding.values()
        if each.stopping or len(each.nodes.get("worker", ())) > each.granted["worker"]
    ]
    if victim := surplus and chance.choice(surplus):
        if victim.stopping:
            world.requeue(victim.job_id)
        else:
            staying = victim.nodes["worker"][: victim.granted["worker"]]
            world.change(victim.job_id, nodes={**victim.nodes, "worker": staying})
    return bool(victim)


def play(seed, quota_only):
    chance = random.Random(seed)
    world, preempting = random_world(chance, quota_only), set()
    for tick in range(400):
        if tick < 15:
            world.submit(*(random_job(chance, 3 * tick + index, world.now) for index in range(3)))
        owed = checked_step(world, chance)
        # Shrinking frees room at once in quota-only mode, where no pod is tracked.
        while let_one_victim_stop(world, chance) or (quota_only and world.started()):
            owed |= checked_step(world, chance)
        assert not owed & set(world.waiting), "a preemption must let its beneficiary start"
        preempting |= owed
        if tick >= 15 and not world.holding and not world.started():
            break
        world.now += HOUR
        for each in list(world.holding.values()):
            if not each.stopping and (each.ends_by <= world.now or chance.random() < 0.25):
                del world.holding[each.job_id]
    return world, preempting


@pytest.mark.parametrize("quota_only", [False, True])
@pytest.mark.parametrize("seed", [*range(20), 306])
def test_promises_hold_and_every_feasible_job_starts(seed, quota_only):
    world, _ = play(seed, quota_only)
    waits = world.explain()
    for each in world.waiting.values():
        too_wide = each.demand.groups[0].each.gpu > 8 and not quota_only
        assert too_wide or (not each.preemptible and each.demand.total.gpu > QUOTAS[each.vc])
        assert waits[each.job_id].startswith("can never start")


def test_the_random_plays_do_preempt():
    assert sum(len(play(seed, False)[1]) for seed in range(5)) >= 5
