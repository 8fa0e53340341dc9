"""The daemon is killed between every two writes in a job's life."""

from collections import Counter

import pytest

from jobmanager.model.job import Progress
from jobmanager.model.names import PEERS_ANNOTATION
from jobmanager.workloads import WORKLOADS
from tests.steps import causes, finish

PATIENCE = 200
PARAMS = {"numps": 1, "numpsworker": 1, "numWorkers": 1, "resourcegpu": 1}


@pytest.fixture
def crashing(own_site):
    """The site, and how often each pod's name has been started."""
    site, starts = own_site(nodes=1), Counter()

    def on_start(nodes, pod):
        starts[pod["metadata"]["name"]] += 1
        nodes.print(site.namespace, pod["metadata"]["name"], b"started\n")

    site.nodes.on_start = on_start
    site.start(program=("-m", "tests.integration.faults.crashing"), wait_for=None)
    yield site, starts
    crashes = site.config_path.with_suffix(".crashes").read_text()
    for write in ("UPDATE jobs", "REPLACE INTO job_attempts", "POST", "DELETE", "PATCH"):
        assert write in crashes


def reach(site, job, status, attempt):
    return site.wait(job, status, attempt, PATIENCE)


def knows_its_peers(pod):
    return pod["metadata"]["annotations"].get(PEERS_ANNOTATION)


def cleared(site):
    site.until(lambda: not site.objects() + site.api.get(site.path("pods"))["items"], "no objects", PATIENCE)


@pytest.mark.parametrize("kind", [each.name for each in WORKLOADS.values() if each.name != "RegularJob"])
def test_a_job_of_each_type_runs_once_and_leaves_nothing(crashing, kind):
    site, starts = crashing
    job = site.submit(jobtrainingtype=kind, **PARAMS)
    progress = Progress.from_json(reach(site, job, "running", 1)["managerState"])
    if progress.peers:
        site.until(lambda: all(map(knows_its_peers, site.pods(job))), "the list of peers", PATIENCE)
    for name in (name for role in progress.roles if role.decides for name in role.pod_names(job)):
        finish(site, name)
    assert reach(site, job, "finished", 1)["retries"] == 0
    cleared(site)
    assert causes(site, job) == ["finished"]
    assert set(starts.values()) == {1}
    assert "started" in site.job_log(job)


def test_a_regular_job_is_retried_once_and_finishes(crashing):
    site, starts = crashing
    job = site.submit()
    reach(site, job, "running", 1)
    site.api.request("DELETE", site.path("pods", job))
    reach(site, job, "running", 2)
    finish(site, job)
    assert reach(site, job, "finished", 2)["retries"] == 1
    cleared(site)
    assert (causes(site, job), starts[job]) == (["deleted", "finished"], 2)
    assert "started" in site.job_log(job)


def test_a_regular_job_is_paused_resumed_and_killed(crashing):
    site, starts = crashing
    job = site.submit()
    reach(site, job, "running", 1)
    for asked, reached, attempt in [("pausing", "paused", 1), ("unapproved", "running", 2)]:
        site.set_status(job, asked)
        reach(site, job, reached, attempt)
    site.set_status(job, "killing")
    assert reach(site, job, "killed", 2)["retries"] == 0
    cleared(site)
    assert (causes(site, job), starts[job]) == (["paused", "killed"], 2)
