"""The command line as a person uses it, with the daemon and real pods."""

import json
import re
import subprocess
import sys

import pytest

from lab import demo


@pytest.fixture(scope="module")
def site(new_site):
    site = new_site(manager={"pods": {"gracePeriodSeconds": 10}})
    site.start()
    return site


def submit(site, example, *options):
    owner = ("--user", "alice@example.com", "--vc", "platform")
    return site.cli("submit", demo.EXAMPLES / f"{example}.yaml", *owner, *options)


def shown(site, job_id):
    return json.loads(site.cli("show", job_id, "--json").stdout)


def test_wait_prints_each_line_once_and_exits_with_the_commands_code(site):
    result = submit(site, "hello", "--wait", "--set", "cmd=seq 3; sleep 3; seq 4 6; exit 7")
    assert (result.stdout.split(), result.returncode) == (list("123456"), 7)
    assert "exited with code 7" in result.stderr.splitlines()[-1]


def test_a_paused_job_goes_on_from_its_checkpoint(site):
    job_id = submit(site, "checkpoint").stdout.strip()
    site.until(lambda: "starts at step 0" in site.cli("logs", job_id).stdout, "the first attempt", 60)
    site.cli("pause", job_id)
    site.wait(job_id, "paused")
    site.cli("resume", job_id)
    followed = site.cli("logs", job_id, "--follow").stdout
    step = re.search(r"Saved step (\d+)", site.cli("logs", job_id, "--attempt", "1").stdout)[1]
    assert followed.endswith(f"Attempt 2 starts at step {step}\nDone after 15 steps\n")
    assert [attempt["cause"] for attempt in shown(site, job_id)["attempts"]] == ["paused", "finished"]


def test_expose_says_why_a_server_cannot_start_and_show_lists_a_terminating_pod(site):
    job_id = submit(site, "hello", "--set", "cmd=trap '' TERM; sleep 600").stdout.strip()
    refused = site.cli("expose", job_id, "jupyter")
    assert refused.returncode == 1 and "cannot start" in refused.stderr
    [pod] = shown(site, job_id)["pods"]
    assert (pod["role"], pod["state"], pod["restarts"]) == ("master", "Running", 0)
    assert pod["node"] in site.lab.nodes
    site.cli("kill", job_id)
    site.until(
        lambda: [pod["state"] for pod in shown(site, job_id)["pods"]] == ["Terminating"], "the kill", 30
    )


def test_the_demo_ends_as_it_expects(site):
    result = subprocess.run([sys.executable, "-m", "lab.demo"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert f"All {len(demo.SHOWN)} jobs ended as expected" in result.stdout
