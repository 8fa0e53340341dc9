import json
from dataclasses import replace

import pytest

from jobmanager.model.endpoints import Answer
from jobmanager.model.job import Status
from tests.unit.core.builders import a_pod, after, decide, launched

SSH = {"id": "e", "podName": "j", "name": "ssh", "status": "pending", "username": "alice"}
OPEN = {"e": Answer("uid-j", 22, 30001)}


def with_entry(job, **keys):
    return replace(job, endpoints=json.dumps({"e": SSH | keys}))


def entry_of(job):
    return json.loads(job.endpoints)["e"]


def test_an_endpoint_runs_only_while_its_server_answers():
    job = with_entry(launched(5))
    assert entry_of(after(job, a_pod()))["status"] == "pending"
    running = after(job, a_pod(), answers=OPEN)
    assert (
        entry_of(running).items() >= (SSH | {"status": "running", "nodeName": "n1", "role-idx": "0"}).items()
    )
    assert entry_of(running)["endpointDescription"] == {"spec": {"ports": [{"port": 22, "nodePort": 30001}]}}
    assert after(running, a_pod(), answers=OPEN, now=2e9).endpoints == running.endpoints
    died = entry_of(
        after(running, a_pod(), answers={"e": Answer("uid-j", obstacle="waits: nothing listens")})
    )
    assert (died["status"], died["message"]) == ("pending", "waits: nothing listens")


def test_it_follows_its_job_and_remembers_its_port():
    running = after(with_entry(launched(5)), a_pod(), answers=OPEN)
    assert entry_of(after(running, a_pod(code=0)))["status"] == "stopped"
    assert entry_of(after(replace(running, status=Status.PAUSING)))["status"] == "stopped"
    requeued = after(running)
    assert entry_of(requeued)["status"] == "pending"
    [wanted] = decide(replace(launched(5), endpoints=requeued.endpoints), a_pod()).endpoints
    assert wanted.former_node_port == 30001


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"podName": "another-job"}, "podName"),
        ({"name": "port-0", "podPort": 70000}, "podPort"),
        ({"name": "web", "podPort": "http"}, "podPort"),
        ({"name": "web"}, "podPort"),
    ],
)
def test_a_bad_entry_says_what_is_wrong(keys, named):
    job = after(with_entry(launched(5), **keys), a_pod())
    assert job.status == "running"
    assert entry_of(job)["message"].startswith(f"endpoints: {named}")


@pytest.mark.parametrize("column", ["{", "[1]", '{"e": 5}', "W3t9XQ==", "[" * 100_000], ids=range(5))
def test_a_malformed_column_is_kept_and_named(column):
    job = after(replace(launched(5), endpoints=column), a_pod())
    assert (job.status, job.endpoints) == ("running", column)
    assert "endpoints: " in job.detail[0]["message"]
    assert after(job, a_pod(code=0)).endpoints == column
