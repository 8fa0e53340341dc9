"""The queue, on real pods. These need all of the real nodes' GPUs, so nothing may run beside them."""

import pytest

from tests.real_pods import started


@pytest.fixture(scope="module")
def site(new_site):
    return started(new_site)


def test_two_gangs_that_each_need_most_of_the_cluster_take_turns(site):
    gang = {"jobtrainingtype": "PSDistJob", "numpsworker": 2, "resourcegpu": 3, "cmd": "ssh worker-1 true"}
    jobs = [site.submit(**gang), site.submit(**gang, user="bob@example.com")]
    for job in jobs:
        site.wait(job, "finished", seconds=180)
    first, second = sorted((site.attempts(job)[-1] for job in jobs), key=lambda each: each["admittedAt"])
    assert first["endedAt"] <= second["admittedAt"]
    assert first["nodes"] == second["nodes"] == " ".join(site.lab.nodes)


def test_a_borrower_is_reclaimed_and_resumes_from_its_checkpoint(site):
    script = "cat /job/saved && exit; trap 'echo step 7 >/job/saved' TERM; echo working; sleep 600 & wait"
    holder = site.submit(resourcegpu=4, cmd="sleep 600")
    borrower = site.submit(resourcegpu=4, cmd=script, preemptionAllowed=True, user="bob@example.com")
    site.wait(holder, "running", seconds=180)
    site.until(lambda: "working" in site.job_log(borrower), seconds=180)
    owner = site.submit(resourcegpu=4)
    site.wait(owner, "finished")
    assert site.wait(borrower, "finished")["retries"] == 0
    assert "step 7" in site.job_log(borrower)
    assert [attempt["cause"] for attempt in site.attempts(borrower)] == ["preempted", "finished"]
    assert owner in site.attempts(borrower)[0]["message"]
