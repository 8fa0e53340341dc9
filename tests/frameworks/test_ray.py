"""A real Ray cluster, on CPUs."""

import json
import urllib.error
import urllib.request

import pytest

from tests.frameworks import install
from tests.harness import IMAGE
from tests.real_pods import address_of, directory, example, output, started

# After the example: a task on each worker waits for /job/go, while the test deletes one of them.
SURVIVE = """
python3 -u - <<'END'
import os, time
import ray

@ray.remote(num_cpus=1)
def hold():
    open(f"/job/holding-{os.environ['POD_NAME']}", "w").close()
    while not os.path.exists("/job/go"):
        time.sleep(0.2)
    return os.environ["POD_NAME"], os.environ["FROM_INIT"]

ray.init()
totals = ray.cluster_resources()
print("resources", totals["CPU"], totals["GPU"], totals["memory"] / 2**30)
print("survived", sorted(ray.get([hold.remote(), hold.remote()])))
while ray.cluster_resources()["CPU"] != 3:
    time.sleep(0.5)
print("scaled")
END
"""


def get(url, **headers):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return json.load(opener.open(urllib.request.Request(url, headers=headers), timeout=30))


def test_tasks_run_on_every_worker_and_survive_the_loss_of_one(own_site):
    site = started(own_site, {"permissions": {"*": {"hostPaths": [str(install.ROOT)]}}})
    params = example("ray") | install.job_params("ray") | {"image": IMAGE, "resourcegpu": 1}
    params |= {"headCpu": 0, "headMemory": "1Gi", "dashboard": True, "initScript": "export FROM_INIT=yes"}
    job = site.submit(**params | {"cmd": params["cmd"] + SURVIVE})
    head, first, second = (f"{job}-{name}" for name in ("head", "worker0", "worker1"))
    site.wait(job, "running", seconds=240)
    assert {site.pod(name)["spec"]["nodeName"] for name in (first, second)} == set(site.lab.nodes)
    site.until(lambda: len(list(directory(site, job).glob("holding-*"))) == 2, "both tasks", 120)
    assert f"answers from {head} {first} {second}" in output(site, job)
    assert "resources 2.0 2.0 5.0" in output(site, job)

    [entry] = site.until(lambda: [e for e in site.endpoints(job).values() if e["status"] == "running"])
    port = entry["endpointDescription"]["spec"]["ports"][0]["nodePort"]
    url = f"http://{address_of(site, entry['nodeName'])}:{port}/api/jobs/"
    with pytest.raises(urllib.error.HTTPError, match="401"):
        get(url)
    token = (directory(site, job) / "ray-token").read_text().strip()
    assert get(url, Authorization=f"Bearer {token}")

    # The other worker's only core is busy, so the lost task can run again only on the replacement.
    held = directory(site, job) / f"holding-{second}"
    held.unlink()
    site.api.request("DELETE", site.path("pods", second))
    site.until(held.exists, "the task to start again", 180)
    (directory(site, job) / "go").touch()
    site.until(lambda: "survived" in output(site, job), "the results")
    assert f"survived {[(first, 'yes'), (second, 'yes')]}" in output(site, job)

    assert site.cli("scale", job, 3).returncode == 0
    assert site.wait(job, "finished", seconds=180)["attempt"] == 1
    site.wait_until_cleared(job)
