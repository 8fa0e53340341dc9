from dataclasses import replace

import pytest

from jobmanager.lifecycle import moves, upkeep
from jobmanager.lifecycle.plan import Delete, Observed
from jobmanager.model.cluster import Node, Notice, Owned
from jobmanager.model.job import Progress, Status
from tests.unit.core.builders import GANG, NODES, NOW, a_job, a_pod, a_spec, after, decide, kinds, launched

DRAIN = {"disruption": Notice("EvictionByEvictionAPI", at=NOW - 5), "delete_by": NOW + 25}
STARTING = {"phase": "Pending", "started": False, "ready": False}


def gang(ps=None, first=None, second=None):
    return [
        a_pod(name, **(facts or {}))
        for name, facts in (("j-ps0", ps), ("j-worker0", first), ("j-worker1", second))
    ]


# The job, its pods, and then its status and the retries that it has spent.
CASES = {
    "a pending pod keeps it scheduling": (launched(), [a_pod(**STARTING)], "scheduling", 0),
    "a ready pod makes it running": (launched(), [a_pod()], "running", 0),
    "an unready pod takes it back": (launched(5), [a_pod(ready=False)], "scheduling", 0),
    "it can finish unseen running": (launched(), [a_pod(code=0)], "finished", 0),
    "a failure is not retried": (launched(5), [a_pod(code=1)], "failed", 0),
    "unless the user asks": (launched(5, retryOnFailure=1), [a_pod(code=1)], "queued", 0),
    "a missing pod spends a retry": (launched(5), [], "queued", 1),
    "the fifth loss is an error": (replace(launched(5), retries=4), [], "error", 5),
    "healthy running refills the budget": (replace(launched(600), retries=4), [], "queued", 1),
    "even if it ends in no failure": (replace(launched(600), retries=4), [a_pod()], "running", 0),
    "but not a second sooner": (replace(launched(599), retries=4), [a_pod()], "running", 4),
    "a drain is free": (launched(5), [a_pod(**DRAIN)], "queued", 0),
    "the time limit is inclusive": (launched(60, maxTimeSec=60), [a_pod()], "killing", 0),
    "a time limit in text is none": (launched(60, maxTimeSec="1"), [a_pod()], "running", 0),
    "success beats the time limit": (launched(61, maxTimeSec=60), [a_pod(code=0)], "finished", 0),
    "a gang waits for its last pod": (launched(**GANG), gang(second=STARTING), "scheduling", 0),
    "the ps decides": (launched(5, **GANG), gang(ps={"code": 0}), "finished", 0),
    "a worker does not": (launched(5, **GANG), gang(first={"code": 0}), "running", 0),
    "a worker's crash fails it": (launched(5, **GANG), gang(first={"code": 2}), "failed", 0),
    "a vanished worker restarts it": (launched(5, **GANG), gang()[:2], "queued", 1),
    "a crash beside a drain is its result": (launched(5, **GANG), gang({"code": 1}, DRAIN), "queued", 0),
    "so is a crash beside a dead node": (
        launched(5, **GANG),
        gang({"code": 1}, {"node": "gone"}),
        "queued",
        1,
    ),
    "all workers must succeed": (
        launched(5, **GANG, launchStyle="arguments"),
        gang(first={"code": 0}),
        "running",
        0,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_an_attempt_is_judged(case):
    job, pods, status, retries = CASES[case]
    judged = after(job, *pods)
    assert (judged.status, judged.retries) == (status, retries)


@pytest.mark.parametrize("case", CASES)
def test_a_decision_settles(case):
    job, pods, *_ = CASES[case]
    once = after(job, *pods)
    if once.status in (Status.SCHEDULING, Status.RUNNING):
        assert after(once, *pods) == once


def test_the_pod_that_failed_first_is_named():
    pods = gang({"code": 1, "at": NOW}, second={"code": 7, "at": NOW - 1})
    assert after(launched(5, **GANG), *pods).error.startswith("pod j-worker1 exited with code 7")


def test_the_outcome_and_the_log_are_stored_before_a_pod_goes():
    pod = a_pod(code=0)
    assert kinds(decide(launched(5), pod)) == ["KeepLogs", "Write"]
    assert kinds(decide(after(launched(5), pod), pod)) == ["KeepLogs", "Delete", "Release"]


def test_a_loss_is_confirmed_with_the_server():
    assert kinds(decide(launched(5)))[0] == "ConfirmGone"
    just_created = moves.progressed(launched(), created_at=NOW)
    assert (kinds(decide(just_created)), decide(just_created).wake_at) == ([], NOW + 2)


def test_leftovers_go_before_a_launch():
    job = moves.progressed(launched(), created_at=None)
    assert kinds(decide(job)) == ["Launch"]
    for attempt in (0, None):
        assert kinds(decide(job, a_pod(attempt=attempt))) == ["KeepLogs", "Delete"]


def test_a_silent_node_is_borne_for_its_time_across_restarts():
    nodes = NODES | {"n1": Node(name="n1", labels={}, ready=False, silent_since=NOW - 100)}
    noted = after(launched(5), a_pod(), nodes=nodes)
    noted = replace(noted, progress=Progress.from_json(noted.progress.to_json()))
    assert decide(noted, a_pod(), nodes=nodes).wake_at == NOW + 200
    assert after(noted, a_pod(), nodes=nodes, now=NOW + 199).status == "running"
    assert after(noted, a_pod(), nodes=nodes, now=NOW + 200).progress.avoid_nodes == ("n1",)
    assert after(noted, a_pod(), nodes=nodes, now=NOW + 200, steady_since=NOW + 150).status == "running"
    assert after(noted, a_pod()).progress.trouble is None


def test_a_gang_that_does_not_start_gives_everything_back():
    job = after(launched(**GANG), *gang(second=STARTING), now=NOW + 1700)
    assert (job.status, job.queued_at) == ("queued", NOW - 500)
    assert "j-worker1" in job.detail[0]["message"]


def test_back_off_doubles():
    delays = [after(replace(launched(5), retries=spent)).progress.not_before - NOW for spent in range(4)]
    assert delays == [2, 4, 8, 16]


def test_debug_holds_a_failed_pod():
    job = moves.progressed(launched(5, debug=True), admitted_at=NOW - 10)
    assert (kinds(decide(job, a_pod(code=1))), decide(job, a_pod(code=1)).wake_at) == ([], NOW + 50)
    assert after(job, a_pod(code=1), now=NOW + 50).status == "failed"


@pytest.mark.parametrize(("asked", "reached"), [("killing", "killed"), ("pausing", "paused")])
def test_a_stop_ends_when_the_pods_have(asked, reached):
    job = replace(launched(5), status=Status(asked))
    secret = Owned(kind="Secret", namespace="ns", name="s", uid="s", job_id="j", attempt=1)
    assert after(job, a_pod(delete_by=NOW + 30)).status == asked
    assert after(job, secret).status == asked
    assert after(job).status == reached
    assert after(job).detail[0].keys() == {"message", "startedAt", "finishedAt"}


def test_a_problem_ends_a_waiting_job_but_never_a_running_one():
    assert after(replace(a_job(), problem="cmd: no")).error == "ERROR: cmd: no"
    running = after(replace(launched(5), spec=None, problem="resourcegpu: no"), a_pod())
    assert running.status == "running"
    assert "resourcegpu: no" in running.detail[0]["message"]


def test_peers_are_told_once_all_have_addresses():
    job = launched(**GANG)
    assert "PublishPeers" not in kinds(decide(job, *gang(second=STARTING | {"ip": None})))
    *_, publish, annotate = decide(job, *gang()).actions
    assert [peer.host for peer in publish.peers] == ["ps-0", "worker-0", "worker-1"]
    assert "PublishPeers" not in kinds(decide(job, *gang(*[{"peers": annotate.value}] * 3)))


def test_host_ports_avoid_those_taken_and_each_other():
    job, free = launched(**GANG, hostNetwork=True), {40007, 45000, 49999}
    taken = set(range(40000, 50000)) - free
    seen = Observed(now=NOW, cluster_now=NOW, host_ports=lambda node: taken)
    assert set(upkeep.launch(job, seen).ssh_ports.values()) == free


def test_stored_progress_of_this_release_reads_back():
    stored = (
        '{"queued_at":1.5,"namespace":"ns","pool_selector":[["sku",""]],"from_a_later_release":1,"roles":'
        '[{"name":"master","count":1,"requests":[2,1000,0],"on_loss":"restart-job","nodes":["n1"]}]}'
    )
    progress = Progress.from_json(stored)
    assert (progress.pool_selector, progress.roles[0].requests.gpu) == ((("sku", ""),), 2)
    assert Progress.from_json(progress.to_json()) == progress


def test_breaking_the_parameters_does_not_escape_the_time_limit():
    job = replace(launched(61, maxTimeSec=60, preemptionAllowed=True), spec=None, problem="resourcegpu: no")
    assert (after(job, a_pod()).status, job.preemptible) == ("killing", True)


def test_a_launch_that_never_succeeds_gives_its_room_back():
    job = moves.progressed(launched(), created_at=None)
    assert (after(job, now=NOW + 1700).status, after(job, now=NOW + 1700).retries) == ("queued", 0)
    assert kinds(decide(job, a_pod(), now=NOW + 1700)) == ["Launch"]


def test_a_replica_on_a_dead_node_is_forced_out():
    job = launched(5, jobtrainingtype="InferenceJob", resourcegpu=1)
    replica = a_pod("r", replica=True, held=False, role="worker", node="gone", delete_by=NOW - 1000)
    assert Delete([replica], force=True) in decide(job, a_pod(), replica).actions
    assert "Delete" not in kinds(decide(job, a_pod(), replace(replica, node="n2")))


def test_a_job_is_looked_at_again_when_a_pod_comes_to_be_stuck():
    ended = replace(launched(5), status=Status.FINISHED)
    assert decide(ended, a_pod(delete_by=NOW)).wake_at == NOW + 300
    serving = launched(5, jobtrainingtype="InferenceJob", resourcegpu=1)
    assert decide(serving, a_pod(), a_pod("r", replica=True, held=False, delete_by=NOW)).wake_at == NOW + 300


def test_a_job_that_may_not_grow_is_told_why():
    job = launched(5, jobtrainingtype="InferenceJob", resourcegpu=1)
    job = replace(job, spec=a_spec(jobtrainingtype="InferenceJob", resourcegpu=2), problem="hostIPC: no")
    assert "1 of the 2 worker replicas asked for: it may not grow: hostIPC: no" in str(
        after(job, a_pod()).detail
    )
