"""Start-up on real nodes, beside `kubectl run`: `python -m lab run -- python -m benchmarks.real_pods`."""

import json
import re
import statistics
import subprocess
import tempfile
import time

from tests.harness import IMAGE, Site

SAMPLES = 7
STAMP = "date +at=%s.%N"


def stamp_in(text):
    return float(re.search(r"at=([\d.]+)", text)[1])


def bare(site, name):
    options = ["--namespace", site.namespace, "--restart=Never", "--image-pull-policy=IfNotPresent"]
    overrides = json.dumps({"spec": {"nodeSelector": {"worker": "active"}}})
    began = time.time()
    command = [
        "kubectl",
        "run",
        name,
        "--image",
        IMAGE,
        *options,
        "--overrides",
        overrides,
        "--",
        "sh",
        "-c",
        STAMP,
    ]
    subprocess.run(command, check=True, capture_output=True)
    site.until(lambda: site.pod(name)["status"]["phase"] == "Succeeded")
    return stamp_in(site.api.open("GET", site.path("pods", name) + "/log").data.decode()) - began


def ours(site):
    began = time.time()
    site.wait(job := site.submit(cmd=STAMP), "finished")
    site.wait_until_cleared(job)
    return stamp_in(site.job_log(job)) - began


def gang(site):
    job = site.submit(cmd=STAMP, jobtrainingtype="PSDistJob", numpsworker=2, resourcegpu=3)
    site.until(lambda: [pod["status"]["phase"] != "Pending" for pod in site.pods(job)] == [True] * 3)
    all_running = time.time()
    site.wait(job, "finished")
    site.wait_until_cleared(job)
    return stamp_in(site.job_log(job)) - all_running


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, Site(scratch) as site:
        site.start()
        rounds = [(bare(site, f"bare-{number}"), ours(site), gang(site)) for number in range(SAMPLES)]
    names = ("kubectl run to first output", "row to first output", "a gang's last pod running to its command")
    for name, seconds in zip(names, zip(*rounds, strict=True), strict=True):
        print(f"{name}: median {statistics.median(seconds):.2f} s, worst of {SAMPLES} {max(seconds):.2f} s")
