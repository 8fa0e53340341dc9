"""VC rows, approval, and the two reports."""

import json

import pytest

from jobmanager.model.cluster import Node, Pod
from jobmanager.model.policy import Policy
from jobmanager.model.resources import Resources
from jobmanager.model.vc import UNLIMITED, Vc, parse_vc
from jobmanager.scheduling.approval import approve
from jobmanager.scheduling.cluster_status import cluster_status
from jobmanager.scheduling.quota_report import quota_report
from tests.unit.scheduling.world import World, demand, job, vc


@pytest.mark.parametrize(
    ("columns", "quota"),
    [
        (
            {
                "resourceQuota": '{"gpu":{"a":"8"},"cpu":{"a":43.2,"b":1},"memory":{"a":"1Gi"}}',
                "quota": "junk",
            },
            {"a": Resources(8, 43200, 2**30), "b": Resources(0, 1000, 0)},
        ),
        ({"resourceQuota": '{"gpu":{"":4},"cpu":null}'}, {"": Resources(4, UNLIMITED, UNLIMITED)}),
        ({"resourceQuota": "{}", "quota": '{"P40":2}'}, {"P40": Resources(2, UNLIMITED, UNLIMITED)}),
        ({"resourceQuota": None, "quota": "", "metadata": "null"}, {}),
    ],
)
def test_quota_columns(columns, quota):
    parsed = parse_vc({"vcName": "team", **columns})
    assert (parsed.problem, parsed.quota) == (None, quota)


def test_metadata():
    parsed = parse_vc({"vcName": "t", "metadata": '{"user_quota":"4","admin":{"scheduling_policy":"fifo"}}'})
    assert (parsed.user_quota, parsed.fifo) == (4, True)


@pytest.mark.parametrize("column", ["resourceQuota", "metadata", "quota"])
@pytest.mark.parametrize(
    "text", ["{", "[1]", "7", "[" * 9999, '{"gpu":{"":-1},"user_quota":"x"}'], ids=range(5)
)
def test_a_malformed_row_names_the_column(column, text):
    assert parse_vc({"vcName": "team", column: text}).problem.startswith(column)


def test_approval():
    unapproved = [job("a", 2), job("b", demand(1, 2)), job("c", 8, preemptible=True), job("d", vc="nope")]
    verdicts = approve(unapproved, [job("r", vc="TEAM"), job("s", 8, user="bob")], [vc(user_quota=4)])
    assert verdicts == {
        "a": None,
        "b": "exceeds the user quota in VC: 3 (used) + 2 (requested) > 4 (user quota)."
        " Will need admin approval.",
        "c": None,
        "d": "waiting for an admin to create VC nope, which does not exist",
    }


def held():
    world = World().run(job("own", 2, user="alice@example.com"), "a").run(job("promised", 1), "a")
    return list(world.run(job("lent", 3, preemptible=True, user="bob"), "a").holding.values())


def test_quota_report():
    report = quota_report(
        [*held(), job("w", 4)], [vc(gpus=8), Vc("bad", problem="x")], Policy(user_gpu_limit=6)
    )
    lines = report.by_vc["team", ""], report.by_user["alice"]
    assert [(x.limit.gpu, x.used.gpu, x.borrowed.gpu, x.waiting.gpu) for x in lines] == [
        (8, 3, 3, 4),
        (6, 1, 0, 4),
    ]
    assert report.problems == {"bad": "x"}


def test_cluster_status():
    size, labels = Resources(8, 8000, 100), {"worker": "active"}
    nodes = [
        Node(name=name, labels=labels, capacity=size, allocatable=size, ready=name == "a") for name in "ab"
    ]
    pods = [
        Pod(namespace="default", name=name, uid=name, job_id=name, node="a", requests=Resources(gpus, 1000))
        for name, gpus in (("own", 2), ("lent", 3))
    ]
    status = json.loads(
        json.dumps(cluster_status(nodes, pods, held(), [vc(gpus=12), vc("other", 4)], {"own"}))
    )
    keys = ("capacity", "used", "preemptable_used", "available", "unschedulable", "reserved")
    team = status["vc_statuses"]["team"]
    assert [status[f"gpu_{key}"][""] for key in keys] == [16, 3, 3, 5, 8, 8]
    assert [team[f"gpu_{key}"][""] for key in keys] == [12, 3, 3, 3, 6, 6]
    assert (team["cpu_capacity"], team["gpu_interactive_used"], status["AvaliableJobNum"]) == (
        {"": 16},
        {"": 2},
        3,
    )
    assert status["node_status"][0]["pods"] == ["lent : bob (gpu #:3)", "own : alice (gpu #:2)"]
    assert [(each["userName"], each["userGPU"]) for each in team["user_status"]] == [("alice", {"": 3})]
