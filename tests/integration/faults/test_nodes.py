"""Nodes that die, fail job after job, or never let a pod go."""

import json

from tests.steps import bound, catch_up, causes, ends_unharmed, finish, kill, logged, node_of, running, uids

HASTY = {"recovery": {"nodeLostSeconds": 2, "forceDeleteSeconds": 1}, "pods": {"gracePeriodSeconds": 1}}


def test_a_dead_nodes_pods_are_forced_out_so_that_retries_and_kills_complete(own_site):
    site = own_site(nodes=1, manager=HASTY)
    site.set_vc("platform", gpus=4)
    site.start()
    retried, killed = running(site, 2, resourcegpu=2)
    [dead], spare = site.nodes.names, site.nodes.add_node()
    site.nodes.set_ready(dead, False)
    kill(site, killed)
    assert site.wait(retried, "running", attempt=2)["retries"] == 1
    assert (node_of(site, retried), causes(site, retried)) == (spare, ["node-lost"])
    # The whole quota is free again.
    running(site, resourcegpu=2)


def test_a_node_that_comes_back_in_time_costs_nothing(site):
    job = running(site)
    node, before = node_of(site, job), uids(site, job)
    site.nodes.set_ready(node, False)
    site.until(lambda: "not ready" in site.detail(job))
    site.nodes.set_ready(node, True)
    site.until(lambda: "not ready" not in site.detail(job))
    assert uids(site, job) == before
    ends_unharmed(site, job)


def test_nodes_that_fail_several_jobs_are_set_aside_up_to_a_cap(own_site):
    def on(node, **params):
        return site.submit(nodeSelector={"kubernetes.io/hostname": node}, **params)

    def refuse(node):
        site.nodes.hold = True
        job = on(node)
        bound(site, job)
        site.patch_status(job, phase="Failed", reason="UnexpectedAdmissionError", message="no healthy GPU")
        site.wait(job, "error")
        site.nodes.hold = False

    site = own_site(nodes=3, manager={"recovery": {"badNodeJobs": 2, "maxFailures": 1}})
    site.start()
    bad, also_bad, good = site.nodes.names
    for _ in range(2):
        job = on(good)
        site.wait(job, "running")
        finish(site, job, 139)
        site.wait(job, "failed")
    refuse(bad)
    ends_unharmed(site, on(bad))
    refuse(bad)
    logged(site, f"node {bad} is set aside")
    kept_off = on(bad)
    refuse(also_bad)
    refuse(also_bad)
    ends_unharmed(site, on(also_bad))
    assert site.status(kept_off) == "queued" and site.log.count("is set aside") == 1


def test_a_pod_that_is_stuck_terminating_is_named_and_no_second_attempt_joins_it(own_site, gate_for):
    site = own_site(nodes=1, manager={"pods": {"gracePeriodSeconds": 600}})
    gate = gate_for(site)
    # By the control plane's clock, every grace period is long over.
    gate.clock_ahead, site.nodes.stop_delay = 3600, 600
    site.start(env=gate.env)
    killed, retried = running(site, 2)
    site.set_status(killed, "killing")
    site.api.request("DELETE", site.path("pods", retried))
    site.wait(killed, "killed")
    assert "stuck terminating" in site.detail(killed)
    site.until(lambda: "stuck terminating" in site.detail(retried))
    assert (site.status(retried), site.row(retried)["attempt"]) == ("queued", 1)
    for job in (killed, retried):
        site.nodes.set_stop_delay(site.namespace, job, 0)
    site.wait(retried, "running", attempt=2)
    site.wait_until_cleared(killed)


def test_someone_elses_finalizer_stays_and_does_not_hold_up_a_kill(site):
    job = running(site)
    path, theirs = site.path("pods", job), "example.com/backup"
    site.api.request("PATCH", path, {"metadata": {"finalizers": ["jobmanager/outcome", theirs]}})
    site.set_status(job, "killing")
    site.wait(job, "killed")
    catch_up(site)
    assert site.pod(job)["metadata"]["finalizers"] == [theirs]
    site.api.request("PATCH", path, {"metadata": {"finalizers": None}})


def test_a_pod_that_never_starts_is_given_up_and_its_job_keeps_its_place(own_site):
    site = own_site(nodes=1, manager={"recovery": {"startTimeoutSeconds": 2, "backoffSeconds": 0}})
    site.start()
    site.nodes.hold = True
    job = site.submit()
    bound(site, job)
    place = json.loads(site.row(job)["managerState"])["queued_at"]
    site.until(lambda: causes(site, job))
    site.nodes.hold = False
    row = site.wait(job, "running")
    assert set(causes(site, job)) == {"start-timeout"}
    assert json.loads(row["managerState"])["queued_at"] == place


def test_a_kill_completes_on_a_dead_node_in_spite_of_someone_elses_finalizer(own_site, gate_for):
    site = own_site(nodes=1, manager=HASTY)
    gate = gate_for(site)
    gate.clock_ahead = 3600
    site.start(env=gate.env)
    job = running(site)
    finalizers = ["jobmanager/outcome", "example.com/backup"]
    site.api.request("PATCH", site.path("pods", job), {"metadata": {"finalizers": finalizers}})
    site.nodes.set_ready(node_of(site, job), False)
    site.set_status(job, "killing")
    site.wait(job, "killed")
    site.api.request("PATCH", site.path("pods", job), {"metadata": {"finalizers": None}})
