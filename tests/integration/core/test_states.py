"""The portal's state machine, and what it finds in each column."""

import json
import signal

import pytest
import yaml

from tests.harness import decode, encode
from tests.steps import running


@pytest.fixture(scope="module")
def site(new_site):
    site = new_site(nodes=2, config={"master_token": "master-secret", "enable_custom_registry_secrets": True})
    site.start()
    return site


def force_out(site, pod):
    site.api.request("PATCH", site.path("pods", pod), {"metadata": {"finalizers": None}})
    site.api.delete_now(site.path("pods", pod))


def test_a_job_leaves_the_columns_that_the_portal_reads(site):
    registry = {"registry": "r.invalid", "username": "u", "password": "registry-secret"}
    job = running(site, cmd="train", jobPath="alice/j1", resourcegpu=1, plugins={"imagePull": [{}, registry]})
    [pod] = site.pods(job)
    assert pod["spec"]["imagePullSecrets"] == [{"name": f"{job}-imagepull-1-secreds"}]
    assert pod["spec"]["containers"][0]["resources"]["limits"] == {"nvidia.com/gpu": "1"}
    site.nodes.print(site.namespace, job, b"epoch 1\n")
    site.until(lambda: "epoch 1" in site.job_log(job), "the log of a running job")
    site.nodes.print(site.namespace, job, b"\xff not text\nno newline")
    site.nodes.finish(site.namespace, job)

    row = site.wait(job, "finished")
    assert f"logs from pod: {job}\n{'=' * 60}\nepoch 1\n\ufffd not text\nno newline\n" in decode(
        row["jobLog"]
    )
    [detail] = json.loads(decode(row["jobStatusDetail"]))
    assert detail["startedAt"] <= detail["finishedAt"]
    assert f"finished at {detail['finishedAt']}. " in detail["message"]
    assert json.loads(decode(row["jobMeta"])).items() >= {"jobPath": "alice/j1", "LaunchCMD": "train"}.items()
    description = decode(row["jobDescription"])
    assert [each["metadata"]["name"] for each in yaml.safe_load_all(description)] == [job]
    assert (site.storage / row["jobDescriptionPath"]).read_text() == description
    assert "-secret" not in (description + json.dumps(pod) + site.log).replace("-secreds", "")
    site.wait_until_cleared(job)
    moves = [
        line.split(": ")[0].split(maxsplit=4)[4] for line in site.log.splitlines() if f"job={job} " in line
    ]
    assert moves == [
        "unapproved -> queued",
        "queued -> scheduling",
        "scheduling -> running",
        "running -> finished",
    ]


def test_a_kill_keeps_the_portals_reason_and_the_last_lines(site):
    job = running(site)
    site.nodes.set_stop_delay(site.namespace, job, 3)
    site.sql("UPDATE jobs SET jobStatus = 'killing', errorMsg = 'by an admin' WHERE jobId = %s", job)
    site.until(lambda: "deletionTimestamp" in site.pod(job)["metadata"])
    site.nodes.print(site.namespace, job, b"checkpoint saved\n")
    assert site.wait(job, "killed")["errorMsg"] == "by an admin"
    assert "checkpoint saved" in site.job_log(job)
    site.wait_until_cleared(job)


def test_a_kill_is_never_overwritten(site):
    jobs = []
    for delay in range(20):
        jobs.append(site.submit())
        site.sql("DO SLEEP(%s)", delay * 0.01)
        site.set_status(jobs[-1], "killing")
    for job in jobs:
        site.wait(job, "killed")
        site.wait_until_cleared(job)


def test_no_endpoint_is_lost_while_the_daemon_writes(site):
    job = running(site)
    # The daemon answers each of these at once, by rewriting the column.
    added = {site.add_endpoint(job, f"port-{number}", podPort=-1) for number in range(100)}
    site.until(lambda: all("podPort" in entry.get("message", "") for entry in site.endpoints(job).values()))
    assert (site.endpoints(job).keys(), site.status(job)) == (added, "running")


def test_a_paused_job_resumes_as_a_new_attempt_with_its_old_log(site):
    job = running(site)
    site.nodes.print(site.namespace, job, b"before\n")
    site.set_status(job, "pausing")
    site.wait(job, "paused")
    site.wait_until_cleared(job)
    site.set_status(job, "unapproved")
    assert site.wait(job, "running", attempt=2)["retries"] == 0
    site.nodes.print(site.namespace, job, b"after\n")
    site.nodes.finish(site.namespace, job)
    site.wait(job, "finished")
    assert 0 < site.job_log(job).index("before") < site.job_log(job).index("after")
    assert [attempt["cause"] for attempt in site.attempts(job)] == ["paused", "finished"]


def test_a_time_limit_set_while_running_kills(site):
    job = running(site)
    site.set_params(job, maxTimeSec=1)
    assert site.wait(job, "killed")["errorMsg"] == "running exceed pre-defined 1s"


def test_a_lost_pod_is_resubmitted_until_the_budget_is_spent(site):
    job = site.submit()
    for attempt in range(1, 6):
        assert site.wait(job, "running", attempt)["retries"] == attempt - 1
        force_out(site, job)
    assert "gave up after 5 failures" in site.wait(job, "error")["errorMsg"]
    site.wait_until_cleared(job)


def test_a_submit_that_is_refused_five_times_is_an_error_with_the_cause(site):
    job = site.submit(annotations={"a": "x" * 99_000, "b": "x" * 99_000, "c": "x" * 99_000})
    row = site.wait(job, "error")
    assert row["retries"] == 5
    assert row["errorMsg"].startswith("Cannot submit job!")
    assert "metadata.annotations: Too long" in row["errorMsg"]
    site.wait_until_cleared(job)


def test_leftovers_of_the_old_manager_go_first(site):
    labels = {"run": "again", "jobId": "again", "type": "job"}
    spec = {"containers": [{"name": "again", "image": "old"}], "nodeSelector": {"pool": "none"}}
    old = site.api.request(
        "POST", site.path("pods"), {"metadata": {"name": "again", "labels": labels}, "spec": spec}
    )
    assert site.wait(site.submit("again"), "running")["retries"] == 0
    assert site.pod("again")["metadata"]["uid"] != old["metadata"]["uid"]


BAD_ROWS = {
    "jobParams: is not base64": {"columns": {"jobParams": "!!"}},
    "jobParams: is not JSON": {"columns": {"jobParams": "e30s"}},
    "jobParams: is larger than": {"columns": {"jobParams": encode({"notes": "x" * 2**21})}},
    "ERROR: invalid jobtrainingtype: \\U0001f680": {"jobtrainingtype": "🚀"},
    "userName: 'nobody@example.com'": {"user": "nobody@example.com"},
    "userName: 'alicé@example.com'": {"user": "alicé@example.com"},
    "jobId: 'First-job'": {"job_id": "First-job"},
    "permissions.platform.privileged": {"isPrivileged": True},
}


def test_bad_rows_are_errors_and_harm_no_other(site):
    bad = {message: site.submit(**row) for message, row in BAD_ROWS.items()}
    good = site.submit(
        user="ALICE@Example.com", vc="Platform", columns={"jobStatus": "Queued", "retries": None}
    )
    for message, job in bad.items():
        row = site.wait(job, "error")
        assert (message in row["errorMsg"], row["attempt"]) == (True, 0), row["errorMsg"]
    site.wait(good, "running")


def test_a_job_in_an_unknown_vc_waits_for_it(site):
    job = site.submit(vc="later")
    site.until(lambda: "VC later, which does not exist" in site.detail(job))
    site.set_vc("later")
    site.wait(job, "running")


def test_a_row_committed_late_is_found(site):
    portal = site.connect(autocommit=False)
    job = site.submit(columns={"jobStatus": "paused"})
    portal.cursor().execute("UPDATE jobs SET jobStatus = 'unapproved' WHERE jobId = %s", [job])
    running(site)
    portal.commit()
    site.wait(job, "running")


def test_sigterm_leaves_jobs_running_and_an_idle_daemon_writes_nothing(own_site):
    site = own_site(nodes=1, manager={"logFormat": "json"})
    daemon = site.start()
    job = running(site)
    before, uid = site.row(job), site.pod(job)["metadata"]["uid"]
    assert daemon.stop(signal.SIGTERM) == 0
    assert {"job": job, "new": "running"}.items() <= json.loads(daemon.log.splitlines()[-2]).items()
    site.start()
    running(site)
    assert (site.row(job), site.pod(job)["metadata"]["uid"]) == (before, uid)


def test_a_job_on_a_dead_node_moves(own_site):
    site = own_site(nodes=2, manager={"recovery": {"nodeLostSeconds": 2, "forceDeleteSeconds": 0}})
    site.start()
    job = running(site)
    dead = site.pod(job)["spec"]["nodeName"]
    site.nodes.set_ready(dead, False)
    assert site.wait(job, "running", attempt=2)["retries"] == 1
    assert site.pod(job)["spec"]["nodeName"] != dead
