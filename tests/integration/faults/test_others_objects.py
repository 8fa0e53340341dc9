"""What is not ours is counted, and never touched."""

from jobmanager.model.names import owner_labels
from tests.steps import catch_up, ends_unharmed, foreign_pod, kill, running


def test_objects_that_only_look_like_a_jobs_are_never_touched(site):
    job, labels = "web", {"run": "web"}
    foreign_pod(site, "web-server", labels)
    foreign_pod(site, "web-of-another-manager", owner_labels("elsewhere", job, 1))
    template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": "web"}]}}
    bodies = {
        "services": {"spec": {"ports": [{"port": 80}]}},
        "deployments": {"spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": template}},
        "secrets": {},
        "configmaps": {},
    }
    for kind, body in bodies.items():
        site.api.request("POST", site.path(kind), {"metadata": {"name": "web", "labels": labels}, **body})

    def intact():
        found = [each["metadata"] for each in site.objects(job)]
        return {(each["uid"], each.get("deletionTimestamp")) for each in found}

    before = intact()
    site.wait(site.submit(job), "running")
    site.set_status(job, "killing")
    site.wait(job, "killed")
    catch_up(site)
    assert intact() == before and len(before) == 6


def test_a_pod_that_has_a_jobs_name_is_not_taken_for_its_own(site):
    foreign_pod(site, "taken")
    assert "is not this job's" in site.wait(site.submit("taken"), "error")["errorMsg"]
    site.wait_until_cleared("taken")
    assert "deletionTimestamp" not in site.pod("taken")["metadata"]


def test_what_an_ended_job_left_behind_is_collected(site):
    job = running(site)
    kill(site, job)
    labels = owner_labels(site.name, job, 1)
    site.api.request("POST", site.path("secrets"), {"metadata": {"name": "left", "labels": labels}})
    foreign_pod(site, "left", labels)
    site.wait_until_cleared(job)


def test_objects_with_nulls_and_unknown_values_still_count(own_site):
    site = own_site(nodes=1)
    [node] = site.nodes.names
    odd = {"images": [{"names": None, "sizeBytes": 1}], "volumesInUse": None, "phase": "Unheard"}
    site.api.request("PATCH", f"/api/v1/nodes/{node}/status", {"status": odd})
    volumes = [{"name": "nothing", "projected": {"sources": None}}]
    foreign_pod(site, "odd", gpus=3, nodeName=node, volumes=volumes)
    site.until(lambda: site.pod("odd")["status"]["phase"] == "Running")
    site.patch_status("odd", conditions=[{"type": "example.com/new", "status": "Perhaps"}])
    site.start()
    too_large = site.submit(resourcegpu=2)
    site.until(lambda: site.status(too_large) == "queued")
    catch_up(site)
    assert site.row(too_large)["attempt"] == 0
    site.api.delete_now(site.path("pods", "odd"))
    ends_unharmed(site, too_large)
