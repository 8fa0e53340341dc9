"""Regular jobs, from row to result, on real pods."""

import pytest

from tests.real_pods import started


@pytest.fixture(scope="module")
def site(new_site):
    return started(new_site)


def test_a_row_becomes_a_pod_and_comes_back_with_its_log(site):
    job = site.submit(cmd='echo "hello $DLWS_USER_NAME uid=$UID role=$DLTS_ROLE_NAME 训练 🚀"')
    site.wait(job, "finished")
    assert "hello alice uid=20001 role=master 训练 🚀\n" in site.job_log(job)
    site.wait_until_cleared(job)


def test_a_failure_names_the_code_and_the_last_lines(site):
    job = site.submit(cmd="echo no such dataset >&2; exit 3")
    error = site.wait(job, "failed")["errorMsg"]
    assert error.startswith(f"pod {job} exited with code 3.")
    assert error.endswith("no such dataset")


def test_a_killed_job_keeps_what_it_printed_while_stopping(site):
    job = site.submit(cmd="trap 'sleep 1; echo saved; exit 0' TERM; echo working; sleep 600 & wait")
    site.until(lambda: "working" in site.job_log(job))
    site.set_status(job, "killing")
    site.wait(job, "killed")
    assert "working\nsaved\n" in site.job_log(job)
    assert "missing" not in site.job_log(job)
    site.wait_until_cleared(job)


def test_running_out_of_memory_is_named(site):
    job = site.submit(
        cmd="python3 -c 'x = bytearray(300 << 20); x[::4096] = b\"x\" * 76800'", memorylimit="64Mi"
    )
    assert "ran out of memory" in site.wait(job, "failed")["errorMsg"]
    assert [attempt["cause"] for attempt in site.attempts(job)] == ["out-of-memory"]


def test_an_invalid_image_fails_by_name(site):
    job = site.submit(image="Lab.invalid/UPPER::1")
    assert "invalid image name, Lab.invalid/UPPER::1" in site.wait(job, "failed")["errorMsg"]
    site.wait_until_cleared(job)
