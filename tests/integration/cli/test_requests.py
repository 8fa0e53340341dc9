"""The commands that add a job or ask for a change to one."""

import json
import re
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

import lab
from jobmanager.manifests import JUPYTER_TOKEN
from jobmanager.model.job import Status
from jobmanager.model.names import runtime_secret_name
from jobmanager.store.rows import decode_params
from lab.api import Api
from lab.simulated import SimulatedNodes
from tests.integration.cli.terminal import ALICE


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
