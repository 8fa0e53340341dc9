"""The lifecycles of RayJob, PaddleJob and GraphScopeJob, on simulated nodes."""

import pytest

FRAMEWORKS = {
    "paddle": {"public": {"hostPath": "/mnt/public"}, "nvidiaLibraries": "/opt/nvidia"},
    "graphscope": {
        "dataset": {"hostPath": "/mnt/samples"},
        "vineyardDaemonSets": {"shared": "/run/vineyard"},
    },
}
SMALL_ENGINES = {"engineCpu": "100m", "engineMemory": "10Mi", "vineyardSharedMemory": "10Mi"}


@pytest.fixture(scope="module")
def site(new_site):
    site = new_site(nodes=2, manager={"frameworks": FRAMEWORKS})
    site.start()
    return site


def running(site, kind, **params):
    job = site.submit(jobtrainingtype=f"{kind}Job", **params)
    site.wait(job, "running")
    return job


def uids(site, job):
    pods = (pod["metadata"] for pod in site.pods(job) if pod["status"]["phase"] == "Running")
    return {pod["name"].removeprefix(f"{job}-"): pod["uid"] for pod in pods if "deletionTimestamp" not in pod}


def finish(site, job, *pods, status="finished", exit_code=0):
    for pod in pods:
        site.nodes.finish(site.namespace, f"{job}-{pod}", exit_code)
    row = site.wait(job, status)
    site.wait_until_cleared(job)
    return row


def assert_replaced_alone(site, job, pod, lose):
    before = uids(site, job)
    lose(f"{job}-{pod}")
    site.until(lambda: uids(site, job).get(pod, before[pod]) != before[pod], f"a new {pod}")
    assert {name for name, uid in uids(site, job).items() if before[name] != uid} == {pod}
    site.wait(job, "running", attempt=1)


def deleter(site):
    return lambda name: site.api.request("DELETE", site.path("pods", name))


def test_a_lost_or_crashed_ray_worker_is_replaced_alone(site):
    job = running(site, "Ray", numWorkers=2, dashboard=False, pipelineName="每日 run")
    assert len({site.pod(f"{job}-worker{index}")["spec"]["nodeName"] for index in (0, 1)}) == 2
    assert not site.endpoints(job)
    assert_replaced_alone(site, job, "worker1", deleter(site))
    assert_replaced_alone(site, job, "worker0", lambda name: site.nodes.finish(site.namespace, name, 1))
    finish(site, job, "head")


def test_a_lost_ray_head_restarts_the_whole_job_on_record(site):
    job = running(site, "Ray", numWorkers=2)
    before = uids(site, job)
    deleter(site)(f"{job}-head")
    site.wait(job, "running", attempt=2)
    after = uids(site, job)
    assert after.keys() == before.keys() and not set(after.values()) & set(before.values())
    assert f"{job}-head" in site.attempts(job)[0]["message"]
    finish(site, job, "head", status="failed", exit_code=3)


def test_ray_workers_scale_without_a_restart(site):
    job = running(site, "Ray", numWorkers=1)
    before = uids(site, job)
    assert site.cli("scale", job, 3).returncode == 0
    site.until(lambda: len(uids(site, job)) == 4, "three workers")
    assert before.items() <= uids(site, job).items()
    site.set_params(job, numWorkers=0)
    site.until(lambda: len(site.pods(job)) == 1, "no workers")
    assert uids(site, job) == {"head": before["head"]}
    assert finish(site, job, "head")["attempt"] == 1


def test_a_fault_tolerant_paddle_job_replaces_a_lost_trainer(site):
    job = running(site, "Paddle", parallelism=2, faultTolerant=True, resourcegpu=1)
    assert_replaced_alone(site, job, "trainer1", deleter(site))
    finish(site, job, "trainer0", "trainer1")


def test_any_other_paddle_job_restarts(site):
    (site.storage / "work/alice/fit").mkdir(parents=True)
    job = running(site, "Paddle", parallelism=2, mode="collective", package="fit")
    deleter(site)(f"{job}-trainer1")
    site.wait(job, "running", attempt=2)
    finish(site, job, "trainer0", "trainer1")


@pytest.mark.parametrize(
    "params",
    [{"serviceType": "NodePort", "withDataset": True, "marsImage": "mars"}, {"vineyardDaemonSet": "shared"}],
)
def test_a_dead_coordinator_leaves_nothing(site, params):
    job = running(site, "GraphScope", **SMALL_ENGINES, **params)
    assert len(site.objects(job, ["services"])) == 2
    assert "coordinator" in finish(site, job, "coordinator", status="failed", exit_code=1)["errorMsg"]


def test_a_start_that_times_out_tells_its_events_and_cleans_up(own_site):
    site = own_site(nodes=1, manager={"recovery": {"maxFailures": 1}})
    site.nodes.hold = True
    site.start()
    job = site.submit(jobtrainingtype="GraphScopeJob", numWorkers=1, timeoutSeconds=10, **SMALL_ENGINES)
    pod = site.until(lambda: site.pod(f"{job}-engine0"), "the engine")["metadata"]
    event = {"metadata": {"name": "slow"}, "type": "Warning", "reason": "FailedCreatePodSandBox"}
    event["involvedObject"] = {"kind": "Pod"} | {name: pod[name] for name in ("name", "namespace", "uid")}
    site.api.request("POST", f"/api/v1/namespaces/{site.namespace}/events", event | {"message": "no address"})
    site.until(lambda: "no address" in site.detail(job), "the event in the detail")
    message = site.wait(job, "error")["errorMsg"]
    assert "within 10 s" in message and "no address" in message and "no address" in site.log
    site.wait_until_cleared(job)


@pytest.mark.parametrize(
    ("kind", "field", "value"),
    [
        ("Ray", "volumes", "data(nas):/mnt"),
        ("Ray", "nodeSelector", "cpu"),
        ("Paddle", "package", "missing"),
        ("Paddle", "psmemory", "much"),
        ("GraphScope", "enabledEngines", "gxe"),
    ],
)
def test_bad_input_is_an_error_before_anything_is_created(site, kind, field, value):
    job = site.submit(jobtrainingtype=f"{kind}Job", **{field: value})
    row = site.wait(job, "error")
    assert f"{field}: " in row["errorMsg"]
    assert not row["jobDescription"] and not site.objects(job)
