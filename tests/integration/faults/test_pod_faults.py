"""What befalls a job's pods, and whose fault it is."""

import re

import pytest

from tests.steps import (
    GANG,
    bound,
    causes,
    container,
    ends_unharmed,
    finish,
    kill,
    node_of,
    running,
    set_waiting,
)


def inject(gate, place, extra):
    """As a mutating webhook would."""

    def rule(request):
        if request.creates("pods"):
            request.body["spec"].setdefault(place, []).insert(0, extra)

    gate.rule = rule


@pytest.mark.parametrize(("code", "outcome"), [(0, "finished"), (3, "failed")])
def test_a_sidecar_that_runs_on_does_not_hide_the_outcome(site, gate, code, outcome):
    inject(gate, "containers", {"name": "mesh", "image": "mesh"})
    job = running(site)
    own = site.pod(job)["spec"]["containers"][1]["name"]
    site.nodes.print(site.namespace, job, b"from the mesh\n", "mesh")
    site.nodes.print(site.namespace, job, b"from the job\n", own)
    states = [container("mesh", running={}), container(own, terminated={"exitCode": code})]
    site.patch_status(job, containerStatuses=states)
    row = site.wait(job, outcome)
    assert ("code 3" in (row["errorMsg"] or "")) == bool(code)
    assert "from the job" in site.job_log(job) and "mesh" not in site.job_log(job)
    site.wait_until_cleared(job)


def test_a_failed_init_container_is_named_with_its_code_and_output(site, gate):
    inject(gate, "initContainers", {"name": "fetch", "image": "fetch"})
    site.nodes.hold = True
    job = site.submit()
    bound(site, job)
    ended = container("fetch", terminated={"exitCode": 1, "message": "no such bucket"})
    site.patch_status(job, phase="Failed", initContainerStatuses=[ended])
    error = site.wait(job, "failed")["errorMsg"]
    assert "fetch exited with code 1" in error and "no such bucket" in error
    site.wait_until_cleared(job)


@pytest.mark.parametrize(
    ("reason", "message", "cause"),
    [
        ("InvalidImageName", "couldn't parse image name", "invalid-image"),
        ("ErrImagePull", "failed to resolve reference: not found", "image-not-found"),
        ("ImagePullBackOff", "Back-off pulling image", "pull-failing"),
        ("CreateContainerConfigError", 'secret "keys" not found', "container-config"),
    ],
)
def test_a_pod_that_can_never_start_fails_its_job_and_frees_its_gpus(site, reason, message, cause):
    site.nodes.hold = True
    job = site.submit(image="example.com/typo:1", resourcegpu=8)
    set_waiting(site, job, reason, message)
    error = site.wait(job, "failed")["errorMsg"]
    assert message in error and ("typo:1" in error or cause == "container-config")
    assert causes(site, job) == [cause]
    site.wait_until_cleared(job)


def test_a_slow_registry_is_borne_for_longer_than_a_failing_pull(site):
    site.nodes.hold = True
    slow, failing = site.submit(), site.submit()
    set_waiting(site, slow, "ErrImagePull", "dial tcp 192.0.2.1:443: i/o timeout")
    site.until(lambda: "timeout" in site.detail(slow))
    set_waiting(site, slow, "ImagePullBackOff", "Back-off pulling image")
    site.until(lambda: "Back-off" in site.detail(slow))
    set_waiting(site, failing, "ImagePullBackOff", "Back-off pulling image")
    site.wait(failing, "failed")
    site.nodes.release(site.namespace, slow)
    ends_unharmed(site, slow)


def delete(site, pod):
    site.api.request("DELETE", site.path("pods", pod))


def drain(site, pod):
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
    site.api.request("POST", site.path("pods", pod) + "/eviction", eviction)


def evict(site, pod):
    site.patch_status(pod, phase="Failed", reason="Evicted", message="The node was low on resource: memory.")


@pytest.mark.parametrize(
    ("harm", "cause", "spent"), [(delete, "deleted", 1), (drain, "drained", 0), (evict, "evicted", 1)]
)
def test_a_job_that_loses_its_pod_runs_again_on_another_node(site, harm, cause, spent):
    job = running(site, resourcegpu=1)
    first = node_of(site, job)
    harm(site, job)
    assert site.wait(job, "running", attempt=2)["retries"] == spent
    assert node_of(site, job) != first
    assert [(each["cause"], each["nodes"]) for each in site.attempts(job)] == [(cause, first)]
    kill(site, job)


def test_a_gang_that_loses_one_worker_starts_again_whole(site):
    job = running(site, **GANG)
    drain(site, f"{job}-worker1")
    site.wait(job, "running", attempt=2)
    assert [pod["metadata"]["labels"]["jobmanager/attempt"] for pod in site.pods(job)] == ["2"] * 3
    kill(site, job)


def test_the_clusters_faults_have_a_budget(site):
    job = site.submit()
    for attempt in range(1, 6):
        site.wait(job, "running", attempt)
        evict(site, job)
    assert "gave up after 5 failures" in site.wait(job, "error")["errorMsg"]
    site.wait_until_cleared(job)


@pytest.mark.parametrize(("last_code", "outcome"), [(0, "finished"), (7, "failed")])
def test_a_user_can_ask_for_retries_and_read_each_attempt(site, last_code, outcome):
    job = site.submit(retryOnFailure=2)
    for attempt, how in enumerate([(1,), (137, "OOMKilled"), (last_code,)], 1):
        site.wait(job, "running", attempt)
        site.nodes.print(site.namespace, job, b"try %d\n" % attempt)
        finish(site, job, *how)
    assert site.wait(job, outcome)["retries"] == 0
    assert causes(site, job) == ["exit-code", "out-of-memory", "exit-code" if last_code else "finished"]
    assert re.findall(r"try (\d)", site.job_log(job)) == ["1", "2", "3"]


def test_a_failure_with_four_byte_characters_and_a_huge_log_is_stored(site):
    job = running(site)
    site.nodes.print(site.namespace, job, ("🔥" * 2000 + "\n").encode() * 500 + b"the end\n")
    finish(site, job, 1, "Error", "loss is 🔥")
    assert "loss is \\U0001f525" in site.wait(job, "failed")["errorMsg"]
    assert "the end" in site.job_log(job) and len(site.row(job)["jobLog"]) < 2**20
    site.wait_until_cleared(job)
    assert "unavailable" not in site.log


def test_a_broken_read_and_a_rotated_log_repeat_no_line_and_mark_the_gap(site, gate):
    def say(*numbers):
        site.nodes.print(site.namespace, job, b"".join(b"line %d\n" % number for number in numbers))

    def break_reads(request):
        request.break_after = 2 if request.path.endswith("/log") else None

    gate.rule = break_reads
    job = running(site)
    say(1, 2, 3, 4)
    site.until(lambda: "line 2" in site.job_log(job))
    assert "line 3" not in site.job_log(job)
    gate.mend()
    site.until(lambda: "line 4" in site.job_log(job))
    site.nodes.rotate_log(site.namespace, job)
    say(7, 8)
    ends_unharmed(site, job)
    assert re.findall(r"line (\d)|missing", site.job_log(job)) == ["1", "2", "3", "4", "", "7", "8"]
