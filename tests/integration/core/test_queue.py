"""Admission, preemption and scaling, with the real kube-scheduler having the last word."""

import json
import signal

import pytest

from tests.harness import decode

GANG = {"jobtrainingtype": "PSDistJob", "numpsworker": 2, "resourcegpu": 3}


@pytest.fixture
def site(own_site):
    site = own_site(nodes=2, gpus=4)
    site.start()
    return site


def test_a_waiting_job_is_told_why_and_blocks_nobody(site):
    foreign = {"name": "c", "image": "i", "resources": {"limits": {"nvidia.com/gpu": "3"}}}
    for node in site.nodes.names:
        pod = {"metadata": {"name": f"on-{node}"}, "spec": {"nodeName": node, "containers": [foreign]}}
        site.api.request("POST", site.path("pods"), pod)
    site.wait(site.submit(), "running")
    impossible, blocked, small = (site.submit(resourcegpu=gpus) for gpus in (5, 2, 1))
    site.wait(small, "running")
    site.until(lambda: "the most free on any node is 1" in site.detail(blocked))
    site.until(lambda: "5 GPUs" in site.detail(impossible))
    assert site.pods(blocked) == site.pods(impossible) == []
    for node in site.nodes.names:
        site.nodes.finish(site.namespace, f"on-{node}")
    site.wait(blocked, "running")


def test_quotas_are_followed_live_and_a_broken_vc_ends_nothing(site):
    site.set_vc("small", gpus=2, metadata={"user_quota": "3"})
    site.wait(first := site.submit(vc="small", resourcegpu=2), "running")
    second, third = (site.submit(vc="small", resourcegpu=1) for _ in range(2))
    site.until(lambda: "3 (used) + 1 (requested) > 3 (user quota)" in site.detail(third))
    site.wait(second, "queued")
    assert [site.status(job) for job in (second, third)] == ["queued", "unapproved"]
    site.set_status(third, "queued")
    site.sql("UPDATE vc SET resourceQuota = '{' WHERE vcName = 'small'")
    site.until(lambda: "resourceQuota" in site.detail(second))
    site.wait(site.submit(resourcegpu=1), "running")
    site.set_vc("small", gpus=4)
    for job in (first, second, third):
        site.wait(job, "running", attempt=1)


def test_freed_room_is_kept_for_the_beneficiary_across_a_restart(site):
    site.wait(site.submit(resourcegpu=4), "running")
    quick, slow = (
        site.submit(resourcegpu=2, preemptionAllowed=True, user="bob@example.com") for _ in range(2)
    )
    for victim in (quick, slow):
        site.wait(victim, "running")
    site.nodes.set_stop_delay(site.namespace, slow, 10)
    owner = site.submit(resourcegpu=4)
    for victim in (quick, slow):
        site.wait(victim, "queued")
    assert owner in site.detail(slow)
    site.daemons[0].stop(signal.SIGKILL)
    latecomer = site.submit(resourcegpu=1, columns={"priority": 200}, user="carol@example.com")
    site.start()
    site.wait(owner, "running")
    assert [site.status(job) for job in (quick, slow, latecomer)] == ["queued"] * 3
    site.set_status(latecomer, "killing")
    site.nodes.finish(site.namespace, owner)
    for victim in (quick, slow):
        assert site.wait(victim, "running", attempt=2)["retries"] == 0


def test_an_inference_job_scales_within_quota_and_shrinks_for_an_owner(site):
    def replicas(job):
        return site.api.get(site.path("deployments", f"{job}-deployment"))["spec"]["replicas"]

    job = site.submit(jobtrainingtype="InferenceJob", resourcegpu=2, preemptionAllowed=True)
    site.wait(job, "running")
    site.set_params(job, resourcegpu=20)
    site.until(lambda: replicas(job) == 8 and "8 of the 20" in site.detail(job))
    site.until(lambda: sum(pod["status"]["phase"] == "Running" for pod in site.pods(job)) == 9)
    site.wait(site.submit(resourcegpu=3), "running")
    assert replicas(job) == 5
    site.set_params(job, resourcegpu=-1)
    site.until(lambda: "resourcegpu: must be from 0" in site.detail(job))
    site.set_params(job, resourcegpu=0)
    site.until(lambda: replicas(job) == 0)
    assert site.wait(job, "running")["attempt"] == 1
    site.set_status(job, "killing")
    site.wait(job, "killed")
    site.wait_until_cleared(job)


def test_the_portals_overview_follows_the_cluster(site):
    def newest():
        rows = site.sql("SELECT status FROM clusterstatus ORDER BY id DESC LIMIT 1")
        return json.loads(decode(rows[0]["status"])) if rows else {"vc_statuses": {}}

    site.wait(site.submit(**GANG), "running")
    site.until(lambda: newest()["vc_statuses"].get("platform", {}).get("gpu_used") == {"": 6})
    assert {node["name"] for node in newest()["node_status"]} >= set(site.nodes.names)
    site.until(lambda: newest()["gpu_capacity"] == {"": 8})


def test_quota_only_mode_leaves_placement_to_kubernetes(own_site):
    site = own_site(
        nodes=1,
        gpus=4,
        manager={"scheduling": {"quotaOnly": True}, "recovery": {"unschedulableSeconds": 0.1}},
    )
    site.start()
    job = site.submit(resourcegpu=8)
    site.until(lambda: "Insufficient nvidia.com/gpu" in site.detail(job))
    site.nodes.add_node(resources={"nvidia.com/gpu": "8"})
    site.wait(job, "running", attempt=1)


def test_two_managers_share_a_server_and_a_cluster_undisturbed(site, own_site):
    pods = {"nodeSelector": {"pool": site.name}}
    other = own_site(nodes=0, manager={"namespace": site.namespace, "pods": pods})
    other.start()
    mine, theirs = site.submit(resourcegpu=4), other.submit(resourcegpu=4)
    site.wait(mine, "running")
    other.wait(theirs, "running")
    uid = site.pod(mine)["metadata"]["uid"]
    assert "is not this job's" in other.wait(other.submit(mine), "error")["errorMsg"]
    waiting = other.submit(resourcegpu=4)
    other.until(lambda: "the most free on any node is 0" in other.detail(waiting))
    assert (site.status(mine), site.pod(mine)["metadata"]["uid"]) == ("running", uid)
    site.nodes.finish(site.namespace, mine)
    other.wait(waiting, "running")
