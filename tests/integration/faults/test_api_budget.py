"""How much the daemon asks of the API server, and who goes first. A slow machine only makes these easier."""

import time

from tests.integration.faults.proxies import status
from tests.steps import ends_unharmed, finish, running


def test_a_throttled_request_waits_as_long_as_it_is_told(site, gate):
    def rule(request):
        if not request.creates("pods"):
            return None
        asked_at.append(time.monotonic())
        return throttled if len(asked_at) == 1 else None

    throttled = status(429, "TooManyRequests") | {"details": {"retryAfterSeconds": 3}}
    asked_at, gate.rule = [], rule
    ends_unharmed(site, site.submit())
    assert asked_at[1] - asked_at[0] >= 3


def test_requests_keep_to_the_configured_rate(start):
    site, gate = start(api={"requestsPerSecond": 10})
    began, asked = time.monotonic(), len(gate.requests)
    running(site, 25)
    sent = len(gate.requests) - asked
    # A second's worth may go at once, and a few were already on their way.
    assert 50 <= sent <= 10 * (time.monotonic() - began + 2)


def test_log_reads_keep_to_their_budget_but_an_ending_job_does_not_wait(start):
    def reads():
        return [request.path.split("/")[-2] for request in gate.requests if request.path.endswith("/log")]

    site, gate = start(api={"logReadsPerSecond": 0.2})
    began = time.monotonic()
    jobs = running(site, 20)
    site.until(reads)
    assert len(reads()) <= 0.2 * (time.monotonic() - began + 1)
    finish(site, jobs[-1])
    site.wait(jobs[-1], "finished")
    assert jobs[-1] in reads()
    assert len(set(reads())) < len(jobs) / 2


def test_a_kill_and_another_users_job_go_ahead_of_a_burst(start):
    def launched():
        return [request.body["metadata"]["name"] for request in gate.requests if request.creates("pods")]

    def rule(request):
        if request.creates("pods"):
            time.sleep(0.3)
        elif request.method == "DELETE" and request.path.endswith(f"/pods/{doomed}"):
            before_the_kill.append(len(launched()))

    site, gate = start(api={"workers": 1})
    doomed = running(site)
    before_the_kill, gate.rule = [], rule
    burst = [site.submit() for _ in range(30)]
    site.until(lambda: burst[0] in launched())
    site.set_status(doomed, "killing")
    other = site.submit(user="bob@example.com")
    site.wait(other, "running")
    site.until(lambda: before_the_kill)
    assert before_the_kill[0] < len(burst)
    assert launched().index(other) < len(burst)
