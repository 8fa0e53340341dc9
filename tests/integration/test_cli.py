"""What the command line writes and reads, on real MySQL and a real API server."""

import csv
import io
import json
import os
import re
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
import yaml
from click.testing import CliRunner

import lab
from jobmanager.cli import main
from jobmanager.cli.refusals import report_refusals
from jobmanager.manifests import JUPYTER_TOKEN
from jobmanager.model.job import Progress, Status
from jobmanager.model.names import runtime_secret_name
from jobmanager.model.resources import Resources
from jobmanager.model.roles import Role
from jobmanager.model.vc import parse_vc
from jobmanager.store.rows import decode_params, to_b64, to_b64_json
from lab.api import Api
from lab.common import wait_until
from lab.simulated import SimulatedNodes
from tests.harness import Site

ALICE = "alice@example.com"


class Terminal:
    """Runs commands in this process, which saves an interpreter's start for each."""

    def __init__(self, installed):
        self.installed, self.name, self.path = installed, installed.name, installed.config_path
        self.directory, self.sql, self.row = installed.directory, installed.sql, installed.row
        self._settings = installed.settings

    def configure(self, **manager):
        self.installed.settings = self._settings
        self.installed.configure(manager)

    def run(self, *arguments, code=0):
        result = CliRunner().invoke(
            main, [*map(str, arguments), "--config", self.path], catch_exceptions=False
        )
        assert result.exit_code == code, result.output
        return result

    def json(self, *arguments, code=0):
        return json.loads(self.run(*arguments, "--json", code=code).stdout)

    def process(self, *arguments, python=()):
        command = [sys.executable, *python, "-m", "jobmanager", *arguments, "--config", self.path]
        return subprocess.run(command, capture_output=True, text=True)

    def submit(self, job_id, code=0, **params):
        given = {"jobId": job_id, "image": "image", "userName": ALICE, "vcName": "team"} | params
        (self.directory / "job.yaml").write_text(yaml.safe_dump(given))
        return self.run("submit", self.directory / "job.yaml", code=code)

    def set(self, job_id, **columns):
        assignments = ", ".join(f"{name} = %s" for name in columns)
        self.sql(f"UPDATE jobs SET {assignments} WHERE jobId = %s", *columns.values(), job_id)

    def add_attempt(self, job_id, number, gpus, began, ended):
        row = self.row(job_id)
        values = (row["id"], number, row["userName"], row["vcName"], gpus, "n1 n2", began, began, ended)
        self.sql("INSERT INTO job_attempts VALUES %s", (*values, "drained", "nobody", "why", None))

    def add_log(self, job_id, attempt, pod, text):
        values = (self.row(job_id)["id"], attempt, pod, "uid", text, "stamp", 1, "complete")
        self.sql("REPLACE INTO job_logs VALUES %s", values)


@pytest.fixture(scope="module")
def migrated(new_site):
    return Terminal(new_site(nodes=0))


@pytest.fixture
def site(migrated):
    migrated.configure()
    for table in ("jobs", "vc", "identity", "job_attempts", "job_logs"):
        migrated.sql(f"DELETE FROM {table}")
    migrated.run("vc", "set", "team", "--gpus", 8)
    migrated.run("user", "add", ALICE, "--uid", 20001)
    return migrated


def findings(site, code):
    return {finding["subject"]: finding for finding in site.json("check", code=code)}


def test_an_empty_server_names_the_command_to_run(tmp_path):
    site = Terminal(Site(tmp_path, nodes=0))
    assert "jobmanager db migrate" in site.run("list", code=1).stderr
    assert "jobmanager db migrate" in findings(site, 1)["schema"]["remedy"]


def test_vc_set_changes_only_what_is_given(site):
    site.run("vc", "set", "big", "--gpus", "a100=16", "--cpu", "a100=43.2", "--memory", "a100=1Gi")
    site.run("vc", "set", "BIG", "--gpus", "v100=4", "--user-quota", 2, "--policy", "fifo")
    site.run("vc", "set", "big", "--user-quota", "none", "--gpu-type", "a100=A100")
    [row] = site.sql("SELECT * FROM vc WHERE vcName = 'big'")
    vc = parse_vc(row)
    assert vc.quota == {"a100": Resources(16, 43200, 2**30), "v100": Resources(4)}
    assert (vc.user_quota, vc.fifo, vc.gpu_types) == (None, True, {"a100": "A100"})


@pytest.mark.parametrize("option", ["--gpus=-1", "--gpus=1.5", "--memory=lots", "--cpu=", "--policy=a=RF"])
def test_vc_set_refuses_a_bad_value(site, option):
    assert option.partition("=")[0] in site.run("vc", "set", "team", option, code=2).stderr


def test_user_add_takes_a_public_key_and_refuses_a_private_one(site, tmp_path):
    public = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB a@b"
    (tmp_path / "key").write_text("-----BEGIN OPENSSH PRIVATE KEY-----\n")
    assert "public keys" in site.run("user", "add", ALICE, "--public-key", tmp_path / "key", code=1).stderr
    (tmp_path / "key").write_bytes(f"{public}\r\n".encode("utf-8-sig"))
    site.run("user", "add", ALICE, "--public-key", tmp_path / "key")
    [row] = site.sql("SELECT * FROM identity")
    assert (row["uid"], row["gid"], row["groups"], row["public_key"]) == (20001, 20001, "[]", public)
    assert "share files" in site.run("user", "add", "alice@example.org", "--uid", 5).stderr
    assert "no usable account" in site.run("user", "add", "../x", "--uid", 6, code=1).stderr
    assert "cannot hold" in site.run("vc", "set", "\U0001f600", code=1).stderr


def test_submit_writes_the_row_that_the_portal_would(site):
    site.run("vc", "set", "gpu", "--gpus", "a100=8", "--gpu-type", "a100=A100", "--time-limit", 60)
    name = "it's \U0001f600"
    given = {
        "RESOURCEGPU": "2",
        "hostNetwork": False,
        "maxTimeSec": 9,
        "envs": {"A": "010"},
        "jobPriority": 7,
    }
    assert site.submit("j", jobName=name, userName=ALICE.upper(), vcName="GPU", **given).stdout == "j\n"
    row = site.row("j")
    columns = [row[each] for each in ("jobStatus", "userName", "vcName", "jobType", "isParent", "priority")]
    assert columns == ["unapproved", ALICE, "gpu", "training", 1, 7]
    params = decode_params(row["jobParams"])
    assert re.fullmatch(r"alice/jobs/\d{6}/j", params["jobPath"])
    assert uuid.UUID(params["familyToken"]) == uuid.UUID(row["familyToken"])
    expected = {"jobName": name, "sku": "a100", "gpuType": "A100", "maxTimeSec": 60, "userId": 20001}
    expected |= {"resourcegpu": 2, "hostNetwork": False, "envs": [{"name": "A", "value": "010"}]}
    assert {key: params[key] for key in expected} == expected


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"userName": "\u00e1lice@example.com"}, "jobmanager user add"),
        ({"vcName": "other"}, "jobmanager vc set"),
        ({"vcName": None}, "--vc"),
        ({"isPrivileged": True}, "job-manager.permissions.team.privileged"),
        ({"memoryrequest": "lots"}, "memoryrequest"),
        ({"jobId": "first"}, "taken"),
    ],
)
def test_submit_refuses_before_it_inserts(site, params, cause):
    site.submit("first")
    assert cause in site.submit("second", code=1, **params).stderr
    assert [job["id"] for job in site.json("list")] == ["first"]


MOVES = {
    "kill": ("killing", {"unapproved", "queued", "scheduling", "running", "pausing", "paused"}),
    "pause": ("pausing", {"unapproved", "queued", "scheduling", "running"}),
    "resume": ("unapproved", {"paused"}),
    "approve": ("queued", {"unapproved"}),
}


@pytest.mark.parametrize("command", MOVES)
def test_a_request_moves_only_the_statuses_that_the_portal_would(site, command):
    to, sources = MOVES[command]
    for status in Status:
        site.submit(status.value)
        site.set(status.value, jobStatus=status.value)
    assert "no job 'absent'" in site.run(command, "absent", *Status, code=1).stderr
    after = {job["id"]: job["status"] for job in site.json("list")}
    assert after == {status: to if status in sources else status for status in Status}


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


def test_scale_rewrites_one_parameter(site):
    site.submit("serve", jobtrainingtype="InferenceJob", resourcegpu=1)
    before = decode_params(site.row("serve")["jobParams"])
    site.run("scale", "serve", 3)
    assert "resourcegpu" in site.run("scale", "serve", 10**6, code=1).stderr
    assert decode_params(site.row("serve")["jobParams"]) == before | {"resourcegpu": 3}
    site.submit("plain")
    assert "cannot be scaled" in site.run("scale", "plain", 2, code=1).stderr


def test_endpoints_requested_at_once_are_all_kept(site):
    site.submit("j", jobtrainingtype="PSDistJob", numpsworker=1)
    with ThreadPoolExecutor() as pool:
        results = pool.map(
            lambda what: site.process("expose", "j", what, "--timeout=0"), ["ssh", "jupyter", "80"]
        )
    assert all("still pending" in result.stderr for result in results)
    entries = json.loads(site.row("j")["endpoints"])
    assert entries.keys() == {"e-j-ps0-ssh", "e-j-worker0-ssh", "e-j-ipython", "e-j-port-80"}
    common = {"jobId": "j", "podName": "j-worker0", "username": "alice", "status": "pending"}
    own = {"id": "e-j-port-80", "name": "port-80", "podPort": 80, "hostNetwork": False}
    assert entries["e-j-port-80"] == common | own


def test_expose_prints_what_to_use_once_the_entry_runs(site):
    site.submit("j")
    ports = {"spec": {"ports": [{"port": 22, "nodePort": 30022}]}}
    secret = {"metadata": {"name": runtime_secret_name("j", 1)}, "stringData": {JUPYTER_TOKEN: "abc"}}
    api = Api(lab.current().kubeconfig)
    api.request("POST", f"/api/v1/namespaces/{site.name}/secrets", secret)
    with SimulatedNodes(lab.current().kubeconfig, 1, labels={"pool": site.name}) as nodes:
        [node] = nodes.names
        entry = {"status": "running", "nodeName": node, "endpointDescription": ports}
        entries = {f"e-j-{name}": entry | {"name": name} for name in ("ssh", "ipython")}
        site.set("j", jobStatus="running", attempt=1, endpoints=json.dumps(entries))
        host = api.get(f"/api/v1/nodes/{node}")["status"]["addresses"][0]["address"]
        assert site.run("expose", "j", "jupyter").stdout == f"http://{host}:30022/?token=abc\n"
        ssh = site.run("expose", "j", "ssh")
    assert ssh.stdout == f"ssh -p 30022 alice@{host}\n"
    assert "no key may log in" in ssh.stderr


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


def test_the_config_that_check_prints_allows_the_refused_jobs(site):
    site.configure(permissions={"*": {"privileged": True, "hostPaths": ["/a"], "claims": ["c"]}})
    site.submit("j", isPrivileged=True, volumes="/a/b(hostpath):/b,c(pvc):/c")
    site.configure(permissions={"*": {"claims": ["c"]}})
    lines = report_refusals(site.installed.config)
    assert lines[:2] == ["1 of the newest 1 jobs would be refused:", "  VC team lacks privileged: j"]
    site.configure(**yaml.safe_load("\n".join(lines[lines.index("job-manager:") :]))["job-manager"])
    assert report_refusals(site.installed.config) == []


def test_check_passes_once_there_is_a_node_and_finds_each_fault(site):
    assert findings(site, 1)["nodes"]["status"] == "failed"
    with SimulatedNodes(lab.current().kubeconfig, 1, gpus=8, labels={"pool": site.name}):
        wait_until(lambda: "with 8 GPUs" in site.process("check").stdout, "the node", 30)
        assert {each["status"] for each in site.json("check")} == {"ok"}
        site.configure(namespace=f"{site.name}-absent")
        assert "must exist" in findings(site, 1)["pods"]["remedy"]
        site.configure(templates={"blocks": {"labels": "{{ nothing }}"}})
        assert "nothing" in findings(site, 1)["templates"]["message"]
        site.configure(templates={"blocks": {"container": "colour: red"}})
        assert "colour" in findings(site, 1)["pods"]["message"]


def test_check_names_the_rights_that_an_account_lacks(site, tmp_path, monkeypatch):
    account = f"/api/v1/namespaces/{site.name}/serviceaccounts/default"
    token = Api(lab.current().kubeconfig).request("POST", f"{account}/token", {"spec": {}})["status"]["token"]
    kubeconfig = yaml.safe_load(lab.current().kubeconfig.read_text())
    kubeconfig["users"][0]["user"] = {"token": token}
    (tmp_path / "kubeconfig").write_text(yaml.safe_dump(kubeconfig))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
    assert "list, watch nodes in the whole cluster" in findings(site, 1)["rights"]["message"]
    site.submit("j")
    assert site.json("show", "j")["pods"] is None


def test_orphans_are_deleted_only_on_request_and_hand_back_frees_the_rest(own_site):
    site = own_site(nodes=1)
    daemon = site.start()
    for job_id in ("kept", "lost"):
        site.wait(site.submit(job_id), "running")
    assert "stop every replica" in site.cli("hand-back").stderr
    daemon.stop()
    site.sql("DELETE FROM jobs WHERE jobId = 'lost'")
    listed = json.loads(site.cli("orphans", "--json").stdout)
    assert {(each["job"], each["kind"]) for each in listed} == {("lost", "Pod"), ("lost", "Secret")}
    assert "deletionTimestamp" not in site.pod("lost")["metadata"]

    assert site.cli("orphans", "--delete").returncode == 0
    site.wait_until_cleared("lost")
    assert site.pod("kept")["metadata"]["finalizers"]
    assert "Released 1 pods" in site.cli("hand-back").stdout
    assert not {"finalizers", "deletionTimestamp"} & site.pod("kept")["metadata"].keys()
