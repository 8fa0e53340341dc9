"""What the scheduler makes of the daemon's own view of jobs and pods."""

from dataclasses import replace

from jobmanager.lifecycle import moves
from jobmanager.loop.queue import Queue
from jobmanager.model.cluster import Node
from jobmanager.model.job import Status
from jobmanager.model.resources import Resources
from jobmanager.model.vc import parse_vc
from jobmanager.scheduling.order import Order
from jobmanager.scheduling.quotas import Vcs
from jobmanager.scheduling.scheduler import schedule
from tests.unit.core.builders import CONFIG, NOW, a_job, a_pod, a_spec, launched

SERVING = {"jobtrainingtype": "InferenceJob"}
ONE_GPU = Resources(1, 1000, 0)


def decision(holder, pods, *waiting, metadata="{}"):
    """On two nodes of four GPUs."""
    queue, size = Queue(CONFIG, lambda: NOW), Resources(4, 64000, 2**40)
    nodes = {name: Node(name=name, labels={"worker": "active"}, allocatable=size) for name in ("n1", "n2")}
    queue.set_vcs([parse_vc({"vcName": "vc", "resourceQuota": '{"gpu": {"": 8}}', "metadata": metadata})])
    queue.set_job(holder.id, holder, pods, NOW)
    for job in waiting:
        queue.set_job(job.id, replace(job), (), NOW)
    queue.touch_nodes(nodes)
    queue.recount(nodes, {name: {pod.name: pod for pod in pods if pod.node == name} for name in nodes})
    return schedule(queue.snapshot({}), CONFIG.manager.scheduling, NOW)


def unpinned(job):
    return moves.progressed(job, roles=tuple(replace(role, nodes=()) for role in job.progress.roles))


def workers(names, **facts):
    """Alternating between the nodes."""
    on_nodes = enumerate(names)
    return [
        a_pod(name, role="worker", node=f"n{1 + at % 2}", requests=ONE_GPU, **facts) for at, name in on_nodes
    ]


def other(**params):
    return replace(a_job(**params), id="other")


def test_replicas_that_are_not_bound_yet_keep_their_room():
    borrower = other(resourcegpu=4, preemptionAllowed=True)
    assert decision(launched(5, **SERVING, resourcegpu=8), [], borrower).admissions == []
    assert len(decision(launched(5, **SERVING, resourcegpu=2), [], borrower).admissions) == 1


def test_a_job_that_has_shrunk_is_not_shrunk_again_while_its_replicas_leave():
    job = launched(5, **SERVING, resourcegpu=8, preemptionAllowed=True)
    pods, owner = workers([f"r{number}" for number in range(8)], replica=True), other(resourcegpu=4)
    [resize] = decision(job, pods, owner).resizes
    shrunk = moves.resize(job, "worker", resize.replicas, (), "", "other").after
    shrunk = moves.progressed(shrunk, leaving=tuple(pod.name for pod in pods if pod.node in resize.vacate))
    assert (resize.replicas, decision(shrunk, pods, owner).resizes) == (4, [])


def test_scaling_up_stops_at_the_users_quota():
    job = replace(launched(5, **SERVING, resourcegpu=1), spec=a_spec(**SERVING, resourcegpu=8))
    [resize] = decision(job, workers(["r0"], replica=True), metadata='{"user_quota": 3}').resizes
    assert resize.replicas == 3


def ray(**params):
    job = unpinned(launched(5, jobtrainingtype="RayJob", numWorkers=8, resourcegpu=1, **params))
    [role] = (role for role in job.progress.roles if role.name == "worker")
    return job, workers(role.pod_names("j"))


def test_a_lost_worker_keeps_its_room():
    job, pods = ray()
    assert decision(job, pods[1:], other(resourcegpu=1, preemptionAllowed=True)).admissions == []


def test_named_workers_shrink_once():
    (job, pods), owner = ray(preemptionAllowed=True), other(resourcegpu=4)
    [resize] = decision(job, pods, owner).resizes
    again = decision(moves.resize(job, "worker", resize.replicas, (), "", "other").after, pods, owner)
    assert (again.resizes, again.preemptions) == ([], [])


def test_a_job_with_a_problem_is_not_scaled_up():
    job = replace(launched(5, **SERVING, resourcegpu=1), spec=a_spec(**SERVING, resourcegpu=8), problem="no")
    assert decision(job, workers(["r0"], replica=True)).resizes == []


def test_nobody_waits_for_the_room_of_a_stuck_pod():
    victim = moves.preempt(launched(5, resourcegpu=4, preemptionAllowed=True), (), "other", "", NOW).after
    killed = replace(launched(5, resourcegpu=4), status=Status.KILLED)
    for job in (victim, killed):
        for late, held in ((299, True), (300, False)):
            queue = Queue(CONFIG, lambda: NOW)
            queue.set_job("j", job, [a_pod(delete_by=NOW - late)], NOW)
            assert (bool(queue.holding), queue.waiting) == (held, {})


def test_a_start_calls_for_a_decision_only_if_it_moves_the_jobs_end():
    for params, moved in (({}, False), ({"maxTimeSec": 60}, True)):
        queue = Queue(CONFIG, lambda: NOW)
        queue.set_job("j", launched(**params), [a_pod()], NOW)
        queue.changed = False
        queue.set_job("j", launched(5, **params), [a_pod()], NOW)
        assert (queue.changed, queue.holding["j"].started_at) == (moved, NOW - 5)


def test_fair_share_counts_the_replicas_held_and_not_those_asked_for():
    job = replace(launched(5, **SERVING, resourcegpu=1), spec=a_spec(**SERVING, resourcegpu=100))
    queue = Queue(CONFIG, lambda: NOW)
    queue.set_job("j", job, workers(["r0"], replica=True), NOW)
    for name, user in (("hers", job.user), ("his", "bob")):
        queue.set_job(name, replace(a_job(), id=name, user=user), (), NOW)
    order = Order(queue.snapshot({"bob": 2}), Vcs([]), CONFIG.manager.scheduling, NOW)
    assert [each.job_id for each in order(queue.waiting.values(), lambda each: False)] == ["hers", "his"]
