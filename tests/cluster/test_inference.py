"""Real replicas behind a real Service."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import urllib3

from tests.real_pods import address_of, directory, example, started

SERVING = example("inference") | {"gpusPerReplica": 0}


@pytest.fixture(scope="module")
def site(new_site):
    return started(new_site)


def replicas(site, job):
    return {pod["metadata"]["name"] for pod in site.pods(job)} - {job}


def test_requests_are_answered_throughout_scaling(site):
    job = site.submit(**SERVING | {"resourcegpu": 1})
    site.wait(job, "running")
    (service,) = site.objects(job, ["services"])
    url = f"http://{address_of(site, 'node1')}:{service['spec']['ports'][0]['nodePort']}/"
    first = urllib3.request("GET", url, retries=urllib3.Retry(9, backoff_factor=0.2, backoff_max=5)).data
    answers, done = [], threading.Event()

    def keep_asking():
        while not done.wait(0.02):
            answers.append(urllib3.request("GET", url, retries=False, timeout=10).data.decode().strip())

    with ThreadPoolExecutor() as pool:
        client = pool.submit(keep_asking)
        try:
            site.set_params(job, resourcegpu=3)
            site.until(lambda: client.done() or len(set(answers)) == 3)
            assert first.decode().strip() in replicas(site, job)
            site.set_params(job, resourcegpu=1)
            site.until(lambda: len(replicas(site, job)) == 1)
        finally:
            done.set()
        client.result()
    assert len(set(answers)) == 3 and all(name.startswith(f"{job}-deployment-") for name in answers)

    site.set_params(job, resourcegpu=0)
    site.until(lambda: not replicas(site, job))
    assert site.status(job) == "running"


def test_a_crashing_replica_is_restarted_and_reported(site):
    command = "[ $DLTS_ROLE_NAME = worker ] || sleep 1000; echo loading; exit 5"
    job = site.submit(**SERVING | {"resourcegpu": 1, "cmd": command})
    site.until(lambda: "crash loop; it last exited with code 5" in site.detail(job))
    (replica,) = replicas(site, job)
    assert (directory(site, job) / f"logs/log-pod-{replica}.txt").read_text().startswith("loading\nloading\n")
    assert site.status(job) == "running"
