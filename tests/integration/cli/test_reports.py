"""The commands that only read."""

import csv
import io
import json
import os
import subprocess
import sys
import uuid
from datetime import UTC, datetime, timedelta

from jobmanager.model.job import Progress
from jobmanager.model.resources import Resources
from jobmanager.model.roles import Role
from jobmanager.store.rows import to_b64, to_b64_json
from tests.integration.cli.terminal import ALICE


def test_list_filters_and_puts_live_jobs_first(site):
    site.run("user", "add", "bob", "--uid", 2)
    site.submit("old", jobtrainingtype="PSDistJob", numpsworker=3, resourcegpu=2, jobName="\x1b[2Jname")
    site.submit("bobs", userName="bob")
    site.submit("new")
    site.set("new", jobStatus="failed", errorMsg="\x1b]0;title\x07", jobParams="not base64")

    def ids(*options):
        return [job["id"] for job in site.json("list", *options)]

    assert [(job["id"], job["gpus"]) for job in site.json("list")] == [("bobs", 0), ("old", 6), ("new", None)]
    assert (ids("--user", "bob"), ids("--status", "Failed"), ids("--limit", 1)) == (
        ["bobs"],
        ["new"],
        ["bobs"],
    )
    assert ids("--vc", "\U0001f600' OR 1") == []
    for arguments in (["list"], ["show", "old"], ["show", "new"]):
        text = site.run(*arguments).stdout
        assert "\\x1b" in text and "\x1b" not in text


def test_the_start_of_a_uuid_names_a_job_unless_it_is_ambiguous(site):
    first, second = (f"0123abcd{str(uuid.uuid4())[8:]}" for _ in range(2))
    site.submit(first)
    assert site.json("show", "0123abcd")["id"] == first
    assert "no job" in site.run("kill", "0123", code=1).stderr
    site.submit(second)
    assert "several jobs" in site.run("kill", "0123abcd", code=1).stderr


def test_list_does_not_import_the_kubernetes_client(site):
    site.submit("j", cpurequest="500m", memorylimit="1Gi")
    listed = site.process("list", python=("-X", "importtime"))
    assert "unapproved" in listed.stdout and "pymysql" in listed.stderr
    assert " kubernetes" not in listed.stderr


def test_the_shell_completes_job_ids(site):
    site.submit("train-1")
    site.submit("other")
    asked = {"_JOBMANAGER_COMPLETE": "bash_complete", "COMP_WORDS": "jobmanager kill tr", "COMP_CWORD": "2"}
    env = os.environ | asked | {"JOBMANAGER_CONFIG": str(site.path)}
    assert subprocess.check_output([sys.executable, "-m", "jobmanager"], env=env) == b"plain,train-1\n"


def test_show_has_the_history_and_no_password(site):
    site.submit("j", plugins={"imagePull": [{"registry": "r", "username": "u", "password": "hunter2"}]})
    site.add_attempt("j", 1, 2, "2026-01-01", "2026-01-02")
    shown = site.run("show", "j", "--json").stdout
    [attempt] = json.loads(shown)["attempts"]
    assert (attempt["nodes"], attempt["ended"]) == (["n1", "n2"], "2026-01-02T00:00:00+00:00")
    assert "hunter2" not in shown + site.run("show", "j").output


def test_logs_by_attempt_pod_and_role(site):
    site.submit("j", jobtrainingtype="PSDistJob", numpsworker=2)
    site.set("j", attempt=2, jobStatus="finished")
    site.add_log("j", 1, "j-ps0", b"first try\n")
    for pod in ("ps0", "worker0", "worker1"):
        site.add_log("j", 2, f"j-{pod}", b"\xff\n" + f"{pod}\n".encode())

    def logs(*options):
        return site.run("logs", "j", *options).stdout_bytes

    assert logs("--tail", 1) == b"[ps0] ps0\n[worker0] worker0\n[worker1] worker1\n"
    assert logs("--role", "ps", "--follow") == b"[ps0] \xff\n[ps0] ps0\n"
    assert logs("--pod", "worker1") == logs("--pod", "j-worker1") == b"\xff\nworker1\n"
    assert logs("--attempt", 1) == b"[ps0] first try\n"
    assert logs("--tail", 0) == b""
    for option, value in (("--pod", "worker7"), ("--role", "chief"), ("--attempt", 3)):
        assert "job j has" in site.run("logs", "j", option, value, code=1).stderr


def test_logs_of_the_old_manager(site):
    site.submit("j")
    site.set("j", jobStatus="finished", jobLog=to_b64("logs from pod: j\nhello\nend of logs from pod: j\n"))
    assert site.run("logs", "j").stdout == "hello\n"


def test_quota_by_vc_and_user(site):
    site.configure(scheduling={"userGpuLimit": 6})
    for job_id, status, gpus in (
        ("a", "running", 1),
        ("b", "running", 2),
        ("c", "queued", 4),
        ("d", "paused", 8),
    ):
        site.submit(job_id, resourcegpu=gpus, preemptionAllowed=job_id == "b")
        site.set(job_id, jobStatus=status)
    rows = [line.split() for line in site.run("quota").stdout.splitlines()]
    assert (rows[1], rows[4]) == (["team", "8", "1", "2", "4"], [ALICE, "6", "1", "2", "4"])
    [vc] = site.json("quota")["vcs"]
    assert (vc["limit"]["millicores"], vc["used"]["millicores"]) == (None, 1000)


def test_usage_counts_the_part_of_each_attempt_that_is_in_the_period(site):
    site.run("vc", "set", "=team")
    site.submit("ended", vcName="=team")
    site.add_attempt("ended", 1, 4, "2020-01-01 22:00", "2020-01-02 01:30")
    site.add_attempt("ended", 2, 4, "2020-01-03 00:00", "2020-01-03 01:00")
    site.submit("running")
    roles = (Role(name="worker", count=3, requests=Resources(1)),)
    progress = Progress(roles=roles, admitted_at=datetime(2020, 1, 2, 20, tzinfo=UTC).timestamp())
    site.set("running", jobStatus="running", managerState=progress.to_json())
    period = ("usage", "--since", "2020-01-02", "--until", "2020-01-03T01:00+01:00")
    assert list(csv.reader(io.StringIO(site.run(*period, "--csv").stdout)))[1:] == [
        ["'=team", ALICE, "6.0"],
        ["team", ALICE, "12.0"],
    ]
    assert [each["gpu_hours"] for each in site.json(*period)["usage"]] == [6, 12]
    assert site.run(*period).stdout.split()[-2:] == ["total", "18.00"]


def test_a_trace_covers_both_managers_and_can_be_simulated(site, tmp_path):
    began = datetime.now(UTC) - timedelta(days=1)
    detail = [{"startedAt": "2020-01-01T00:00:00+00:00", "finishedAt": "2020-01-01T00:10:00+00:00"}]
    for place, (job_id, gpus) in enumerate((("theirs", 2), ("ours", 4), ("no-gpus", 0))):
        site.submit(job_id, resourcegpu=gpus)
        at = began + timedelta(minutes=place)
        site.set(job_id, jobStatus="finished", jobTime=at, jobStatusDetail=to_b64_json(detail))
    site.add_attempt("ours", 1, 4, began, began + timedelta(seconds=30))
    site.add_attempt("ours", 2, 4, began, began + timedelta(seconds=15))
    trace = site.run("trace").stdout
    assert trace.replace('"', "").split()[1:] == [f"theirs,0,600,2,{ALICE}", f"ours,60,45,4,{ALICE}"]
    (tmp_path / "trace.csv").write_text(trace)
    assert "mean_wait_hours" in site.run("simulate", tmp_path / "trace.csv", "--nodes", 1, "--json").stdout
