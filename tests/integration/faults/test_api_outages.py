"""Trouble with the API server ends no job and spends no retry."""

import threading
import time

import pytest

from tests.integration.faults.proxies import status
from tests.steps import API_OUTAGE, catch_up, causes, ends_unharmed, finish, kill, logged, running, uids

IMPATIENT = {"api": {"timeoutSeconds": 3, "watchSeconds": 2}}


def too_slow(request):
    time.sleep(4)


@pytest.mark.parametrize(
    "rule",
    [lambda request: status(500, "InternalError"), lambda request: status(429, "TooManyRequests"), too_slow],
    ids=["failing", "throttling", "slow"],
)
def test_an_outage_is_reported_once_and_harms_no_job(start, rule):
    site, gate = start(**IMPATIENT)
    ending, lasting = running(site, 2)
    before = uids(site, lasting)
    gate.rule = rule
    new = site.submit()
    finish(site, ending)
    logged(site, API_OUTAGE)
    gate.mend()
    site.wait(new, "running")
    assert uids(site, lasting) == before
    assert site.log.count(API_OUTAGE) <= 1 + site.log.count("Kubernetes is back")
    site.wait(ending, "finished", attempt=1)
    for job in (lasting, new):
        ends_unharmed(site, job)


def test_a_server_that_can_read_but_not_store_is_no_jobs_fault(site, gate):
    def rule(request):
        if request.method == "GET" or "dryRun" in request.query or request.creates("events"):
            return None
        refused.append(request)
        return status(500, "InternalError", "etcdserver: mvcc: database space exceeded")

    refused, gate.rule = [], rule
    job = site.submit()
    site.until(lambda: len(refused) > 3)
    gate.mend()
    ends_unharmed(site, job)


def test_a_rotated_token_is_picked_up(site, gate):
    lasting = running(site)
    gate.token, asked = "rotated-" + gate.token, len(gate.requests)
    new = site.submit()
    site.until(lambda: any(request.creates("secrets") for request in gate.requests[asked:]))
    gate.token_file.write_text(gate.token)
    for job in (lasting, new):
        ends_unharmed(site, job)
    assert gate.token not in site.log


def test_a_watch_that_falls_silent_is_replaced(start):
    def rule(request):
        if request.watches("pods") and not silenced:
            request.muted = True
            silenced.append(request)

    site, gate = start(**IMPATIENT)
    old = running(site)
    silenced, gate.rule = [], rule
    site.until(lambda: silenced)
    finish(site, old)
    # Its pod is not in the cache, and must not be thought lost.
    new = site.submit()
    site.wait(old, "finished", attempt=1)
    ends_unharmed(site, new)


@pytest.mark.parametrize("told_by", ["status", "event"])
def test_an_expired_watch_is_made_good_by_one_list(site, gate, told_by):
    succeeding, removed = running(site, 2)
    [watch] = site.until(lambda: gate.watches("pods"))
    watch.muted = True
    finish(site, succeeding)
    site.api.request("PATCH", site.path("pods", removed), {"metadata": {"finalizers": None}})
    site.api.delete_now(site.path("pods", removed))
    expired, asked = status(410, "Expired", "too old resource version"), len(gate.requests)
    answers = [expired] if told_by == "status" else []
    gate.rule = lambda request: answers.pop() if request.watches("pods") and answers else None
    gate.end(watch, None if answers else {"type": "ERROR", "object": expired})
    site.wait(succeeding, "finished", attempt=1)
    site.wait(removed, "running", attempt=2)
    assert causes(site, removed) == ["pod-lost"]
    lists = [each for each in gate.requests[asked:] if each.lists("pods") and "continue" not in each.query]
    assert len(lists) == 1


def test_a_pod_whose_create_takes_effect_after_a_kill_is_removed(start):
    def rule(request):
        if request.creates("pods"):
            in_flight.append(request)
            let_through.wait()

    site, gate = start(api={"timeoutSeconds": 3})
    job = running(site)
    in_flight, let_through, gate.rule = [], threading.Event(), rule
    site.api.request("DELETE", site.path("pods", job))
    site.until(lambda: in_flight)
    site.set_status(job, "killing")
    site.wait(job, "killed")
    site.wait_until_cleared(job)
    asked = len(gate.requests)
    let_through.set()
    site.until(
        lambda: any(each.method == "DELETE" and "/pods/" in each.path for each in gate.requests[asked:])
    )
    site.wait_until_cleared(job)
    catch_up(site)
    assert site.status(job) == "killed"


@pytest.mark.parametrize(
    "answer",
    [
        (401, "Unauthorized", "the server has asked for the client to provide credentials ( pods/log j)"),
        (403, "Forbidden", 'pods "j" is forbidden: User "m" cannot get resource "pods/log"'),
    ],
    ids=["by the kubelet", "by RBAC"],
)
def test_logs_that_are_denied_hold_up_no_end(site, gate, answer):
    gate.rule = lambda request: status(*answer) if request.path.endswith("/log") else None
    ending, doomed = running(site, 2)
    ends_unharmed(site, ending)
    kill(site, doomed)
    assert site.log.count("are denied, and rows will lack them") == 1
