"""The command line as a person uses it, with the daemon and real pods."""

import json
import re
import subprocess
import sys

import pytest

import lab
from lab import demo
from lab.common import wait_until

OWNER = ("--user", demo.USERS[0], "--vc", demo.VC)


@pytest.fixture(scope="module")
def real_lab():
    if lab.current().mode != "real":
        pytest.skip("only the lab's real nodes run containers")
    return lab.current()


@pytest.fixture(scope="module")
def running(real_lab):
    with demo.installation(real_lab) as config, pytest.MonkeyPatch.context() as patch:
        patch.setenv("JOBMANAGER_CONFIG", str(config))
        demo.fill_database()
        with demo.daemon():
            yield


def jobmanager(*arguments):
    return subprocess.run([*demo.JOBMANAGER, *arguments], capture_output=True, text=True)


def submit(example, *options):
    return jobmanager("submit", demo.EXAMPLES / f"{example}.yaml", *OWNER, *options)


def shown(job_id):
    return json.loads(jobmanager("show", job_id, "--json").stdout)


def test_wait_prints_each_line_once_and_exits_with_the_commands_code(running):
    result = submit("hello", "--wait", "--set", "cmd=seq 3; sleep 3; seq 4 6; exit 7")
    assert (result.stdout.split(), result.returncode) == (list("123456"), 7)
    assert "exited with code 7" in result.stderr.splitlines()[-1]


def test_a_paused_job_goes_on_from_its_checkpoint(running):
    job_id = submit("checkpoint").stdout.strip()
    wait_until(lambda: "starts at step 0" in jobmanager("logs", job_id).stdout, "the first attempt", 60)
    jobmanager("pause", job_id)
    wait_until(lambda: shown(job_id)["status"] == "paused", "the pause", 60)
    jobmanager("resume", job_id)
    followed = jobmanager("logs", job_id, "--follow").stdout
    step = re.search(r"Saved step (\d+)", jobmanager("logs", job_id, "--attempt", "1").stdout)[1]
    assert followed.endswith(f"Attempt 2 starts at step {step}\nDone after 15 steps\n")
    assert [attempt["cause"] for attempt in shown(job_id)["attempts"]] == ["paused", "finished"]


def test_expose_says_why_a_server_cannot_start_and_show_lists_a_terminating_pod(running, real_lab):
    job_id = submit("hello", "--set", "cmd=trap '' TERM; sleep 600").stdout.strip()
    refused = jobmanager("expose", job_id, "jupyter")
    assert refused.returncode == 1 and "cannot start" in refused.stderr
    [pod] = shown(job_id)["pods"]
    assert (pod["role"], pod["state"], pod["restarts"]) == ("master", "Running", 0)
    assert pod["node"] in real_lab.nodes
    jobmanager("kill", job_id)
    wait_until(lambda: [pod["state"] for pod in shown(job_id)["pods"]] == ["Terminating"], "the kill", 30)


def test_the_demo_ends_as_it_expects(real_lab):
    result = subprocess.run([sys.executable, "-m", "lab.demo"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert f"All {len(demo.SHOWN)} jobs ended as expected" in result.stdout
