from dataclasses import replace

import pytest

from jobmanager.model.cluster import Taint
from jobmanager.model.config import Toleration
from jobmanager.model.resources import Resources
from jobmanager.model.vc import Vc, parse_vc
from jobmanager.scheduling.inputs import Demand, Group
from tests.unit.scheduling.world import World, demand, job, node, vc

TAINT = (Taint("team", "x", "NoSchedule"),)
RDMA = Demand((Group("worker", 1, Resources(1), extra=(("rdma/hca", 1),)),))


def racked(*racks):
    return [node(f"{rack}{index}", labels={"rack": rack}) for index, rack in enumerate(racks)]


CASES = {
    "the tightest node": ([node("a"), node("b", 4)], demand(2), ["b"]),
    "a gang is whole or absent": ([node("a"), node("b", 4)], demand(8, pods=2), None),
    "not a cordoned node": ([node("a", schedulable=False), node("b")], demand(), ["b"]),
    "not a tainted node": ([node("a", taints=TAINT), node("b")], demand(), ["b"]),
    "unless tolerated": (
        [node("a", taints=TAINT)],
        demand(tolerations=(Toleration(label="team", operator="Exists"),)),
        ["a"],
    ),
    "not a node out of pod slots": ([node("a", free_pods=0), node("b")], demand(), ["b"]),
    "the empty sku is no other sku": ([node("a", labels={"sku": "x"}), node("b")], demand(sku=""), ["b"]),
    "a selector": ([node("a"), node("b", labels={"k": "v"})], demand(selector=(("k", "v"),)), ["b"]),
    "an extended resource": ([node("a"), node("b", free_extra={"rdma/hca": 1})], RDMA, ["b"]),
    "one that no node has": ([node("a")], RDMA, None),
    "a CPU job prefers a CPU node": ([node("a"), node("b", 0)], demand(0), ["b"]),
    "a CPU job strands no GPU": (
        [
            replace(node("a"), free=Resources(1, 9000, 2**40)),
            replace(node("b"), free=Resources(2, 60000, 2**40)),
        ],
        demand(0, cpus=8),
        ["b"],
    ),
    "the fullest rack that fits": (racked(*"abbbcc"), demand(8, pods=2), ["c4", "c5"]),
    "else the fewest racks": (racked(*"abbbcc"), demand(8, pods=5), ["b1", "b2", "b3", "c4", "c5"]),
    "spread": ([node("a"), node("b")], Demand((Group("worker", 3, Resources(1), spread=True),)), list("aab")),
}


@pytest.mark.parametrize("case", CASES)
def test_placement(case):
    nodes, needs, want = CASES[case]
    assert World(nodes).submit(job("j", needs)).placed().get("j") == want


def test_a_job_placed_again_avoids_its_bad_node_only_if_another_fits():
    assert World(2).submit(job("j", avoid=frozenset({"n0"}))).placed() == {"j": ["n1"]}
    assert World(1).submit(job("j", avoid=frozenset({"n0"}))).placed() == {"j": ["n0"]}


def test_a_parameter_server_sits_beside_a_worker():
    needs = Demand((Group("ps", 1, Resources(0, 1000)), Group("worker", 1, Resources(8))))
    (admission,) = World([node("cpu", 0), node("gpu")]).submit(job("j", needs)).decide().admissions
    assert admission.nodes == {"ps": ("gpu",), "worker": ("gpu",)}


def test_quota_only_mode_needs_no_nodes():
    world = World([], [vc(gpus=8)], scheduler_name="volcano").submit(job("a", 8), job("b", 8))
    assert [(each.job_id, each.nodes) for each in world.decide().admissions] == [("a", {})]


@pytest.mark.parametrize(
    ("needs", "sku"), [(demand(), "big"), (demand(gpu_type="p40"), "small"), (demand(0), "cpu")]
)
def test_an_absent_sku_comes_from_the_quota(needs, sku):
    quota = {name: Resources(gpus, 9000, 0) for name, gpus in {"small": 2, "big": 8, "cpu": 0}.items()}
    world = World([node(name, labels={"sku": name}) for name in quota], [Vc("team", quota, {"small": "P40"})])
    assert world.submit(job("j", needs)).decide().admissions[0].selector == {"sku": sku}


@pytest.mark.parametrize(("labels", "selector"), [({}, {}), ({"gpuType": "P40"}, {"gpuType": "P40"})])
def test_the_old_quota_column_runs_jobs(labels, selector):
    world = World([node("a", labels=labels)], [parse_vc({"vcName": "Team", "quota": '{"P40": 1}'})])
    assert [each.selector for each in world.submit(job("a"), job("b")).decide().admissions] == [selector]
