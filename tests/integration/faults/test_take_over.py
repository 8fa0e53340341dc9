"""A live DLWorkspace cluster: its rows and objects are made here as its own manager makes them."""

import pytest

from tests.harness import encode
from tests.steps import GANG, catch_up, causes, finish, kill, logged

STARTED = "2020-01-02T03:04:05+00:00"
TABLES = "jobs, clusterstatus, job_attempts, job_logs, manager_lease, vc, identity"


def old_pod(site, job, name, role, gpus):
    labels = {"run": job, "jobId": job, "podName": name, "jobRole": role, "type": "job", "userName": "alice"}
    container = {"name": name, "image": "old", "resources": {"limits": {"nvidia.com/gpu": str(gpus)}}}
    spec = {"containers": [container], "nodeSelector": {"pool": site.name}, "restartPolicy": "Never"}
    return {"metadata": {"name": name, "labels": labels | {"vcName": "platform"}}, "spec": spec}


def old_job(site, job, pods, status="running", **params):
    def create(kind, name, **body):
        metadata = {"name": name, "labels": {"run": job}}
        return site.api.request("POST", site.path(kind), {"metadata": metadata, **body})

    detail = encode([{"startedAt": STARTED, "message": f"started at: {STARTED}"}])
    site.submit(job, columns={"jobStatus": status, "jobStatusDetail": detail}, **params)
    create("secrets", f"{job}-imagepull-0-secreds")
    for suffix, (role, gpus) in pods.items():
        site.api.request("POST", site.path("pods"), old_pod(site, job, job + suffix, role, gpus))
        create("configmaps", f"c-{job}{suffix}")
    return create


@pytest.fixture
def live(own_site):
    site = own_site(nodes=2)
    create = old_job(site, "regular", {"": ("master", 1)}, resourcegpu=1)
    spec = {"type": "NodePort", "selector": {"podName": "regular"}, "ports": [{"port": 22}]}
    ports = create("services", "e-regular-ssh", spec=spec)["spec"]["ports"]
    site.add_endpoint("regular", "ssh", status="running", endpointDescription={"spec": {"ports": ports}})

    gang = {"-ps0": ("ps", 0), "-worker0": ("worker", 1), "-worker1": ("worker", 1)}
    # As the dashboard asks for them, and as our policy does not allow.
    old_job(site, "gang", gang, **GANG, resourcegpu=1, hostNetwork=True, isPrivileged=True)

    create = old_job(site, "serving", {"": ("master", 0)}, jobtrainingtype="InferenceJob", resourcegpu=2)
    template = old_pod(site, "serving", "replica", "worker", 1)
    labels = template["metadata"]["labels"]
    del labels["run"], labels["podName"], template["metadata"]["name"], template["spec"]["restartPolicy"]
    spec = {"replicas": 2, "selector": {"matchLabels": labels}, "template": template}
    create("deployments", "serving-deployment", spec=spec)

    old_job(site, "starting", {"": ("master", 0)}, status="scheduling")
    old_job(site, "unreadable", {"": ("master", 1)}, jobtrainingtype="LongForgottenJob")
    site.until(lambda: [pod["status"]["phase"] for pod in all_pods(site)] == ["Running"] * 9)
    return site


def all_pods(site):
    return site.api.get(site.path("pods"))["items"]


def identities(site):
    found = (each["metadata"] for each in site.objects() + all_pods(site))
    return {(each["name"], each["uid"], each.get("deletionTimestamp")) for each in found}


def test_running_jobs_are_adopted_as_they_are_and_end_as_ours_do(live):
    site, jobs = live, ("regular", "gang", "serving", "starting", "unreadable")
    before, endpoints = identities(site), site.endpoints("regular")
    site.start()
    for job in jobs:
        site.wait(job, "running", attempt=1)
    catch_up(site)
    assert identities(site) == before
    assert site.endpoints("regular") == endpoints
    assert STARTED in site.detail("regular")

    # Six of the eight GPUs are theirs.
    waiting = site.submit(resourcegpu=3)
    catch_up(site)
    assert site.row(waiting)["attempt"] == 0
    kill(site, waiting)

    site.set_params("serving", resourcegpu=1)
    site.until(lambda: len(all_pods(site)) == 8)
    site.nodes.print(site.namespace, "gang-ps0", b"all done\n")
    finish(site, "gang-ps0")
    finish(site, "unreadable", 2)
    site.api.request("DELETE", site.path("pods", "starting"))
    site.wait("gang", "finished")
    assert "all done" in site.job_log("gang")
    site.wait("unreadable", "failed")
    site.wait("starting", "running", attempt=2)
    assert causes(site, "starting") == ["deleted"]
    kill(site, "regular", "serving", "starting")
    assert site.endpoints("regular")["e-regular-ssh"]["status"] == "stopped"
    site.until(lambda: not identities(site))


def test_a_dry_run_says_what_it_would_do_and_writes_nothing(live, gate_for):
    site, gate = live, gate_for(live)
    site.submit("new")
    site.set_status("regular", "killing")
    before = site.sql(f"CHECKSUM TABLE {TABLES}")
    daemon = site.start("--dry-run", env=gate.env, wait_for="dry run")
    for line in ("would record: adopted", "queued to scheduling", "would delete Pod regular", "hostNetwork"):
        logged(site, line)
    assert daemon.stop() == 0
    assert site.sql(f"CHECKSUM TABLE {TABLES}") == before
    assert {request.method for request in gate.requests} == {"GET"}
    assert not list(site.storage.iterdir())


def test_another_namespace_is_refused_while_it_would_run_a_job_twice(own_site):
    site = own_site(nodes=1)
    job = site.submit(f"old-{site.name}", columns={"jobStatus": "running"})
    pod = old_pod(site, job, job, "master", 0)
    pod["spec"]["nodeSelector"] = {"pool": "none"}
    path = "/api/v1/namespaces/default/pods"
    site.api.request("POST", path, pod)
    try:
        refusal = site.cli("run")
        site.sql("UPDATE jobs SET jobStatus = 'killing', managerState = '{}'")
        check = site.cli("check")
        site.set_status(job, "running")
    finally:
        site.api.request("DELETE", f"{path}/{job}")
    assert (refusal.returncode, check.returncode) == (1, 1)
    assert all(f"such as {job}, run in namespace default" in text for text in (refusal.stderr, check.stdout))
    site.start()
    site.wait(job, "running", attempt=2)
