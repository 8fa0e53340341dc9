"""Health, reloading, Events and notifications, with a running daemon."""

import contextlib
import json
import signal
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
import urllib3

from lab.common import LOOPBACK, free_port


@contextlib.contextmanager
def receiver():
    """Keeps what is posted while its `status` is 200, and holds requests while `awake` is clear."""
    inbox = SimpleNamespace(posts=[], refused=0, status=200, awake=threading.Event(), held=0)
    inbox.awake.set()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if not inbox.awake.is_set():
                inbox.held += 1
                inbox.awake.wait()
                return
            status = 400 if "poison" in str(body) else inbox.status
            if status == 200:
                inbox.posts.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
            inbox.refused += status != 200
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((LOOPBACK, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        inbox.url = f"http://{LOOPBACK}:{server.server_port}"
        try:
            yield inbox
        finally:
            inbox.awake.set()
            server.shutdown()


def told(inbox, job):
    """Less the repeats, which at-least-once allows."""
    messages = {post.body["id"]: post.body for post in inbox.posts if post.body["jobId"] == job}
    return [(message["event"], message["attempt"]) for message in messages.values()]


@contextlib.contextmanager
def door(login):
    """A way to MySQL that hangs up on everyone while it is shut."""
    state = SimpleNamespace(open=False)

    def pump(source, sink):
        with contextlib.suppress(OSError):
            while (data := source.recv(65536)) and state.open:
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
        source.close()

    def admit(listener):
        with contextlib.suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection((login["hostname"], login["port"]))
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=pump, args=pair, daemon=True).start()

    with socket.create_server((LOOPBACK, 0)) as listener:
        state.port = listener.getsockname()[1]
        threading.Thread(target=admit, args=[listener], daemon=True).start()
        yield state


def get(site, path):
    response = urllib3.request("GET", f"http://{LOOPBACK}:{site.config.manager.http_port}{path}", timeout=30)
    return response.status, response.data.decode()


@pytest.fixture(scope="module")
def site(new_site, tmp_path_factory):
    templates = {"directory": str(tmp_path_factory.mktemp("templates"))}
    site = new_site(nodes=1, manager={"httpPort": free_port(), "templates": templates})
    site.start()
    return site


def reloaded(site, change, outcome="config reloaded"):
    before = site.log.count(outcome)
    change()
    site.until(lambda: site.log.count(outcome) > before, outcome)


def test_an_outage_of_mysql_fails_readiness_but_not_liveness(own_site):
    site = own_site(nodes=0, manager={"httpPort": free_port()})
    with door(site.lab.mysql) as way:
        site.configure(config={"mysql": {"hostname": LOOPBACK, "port": way.port}})
        daemon = site.start(wait_for="MySQL is unavailable")
        site.until(lambda: get(site, "/readyz") == (503, "MySQL is unavailable\n"))
        assert get(site, "/healthz") == (200, "ok\n")
        daemon.stop()

        way.open = True
        site.start()
        site.until(lambda: get(site, "/readyz") == (200, "ok\n"))
        way.open = False
        site.until(lambda: get(site, "/readyz") == (503, "MySQL is unavailable\n"))
        assert get(site, "/healthz") == (200, "ok\n")
        assert 'jobmanager_service_failing{service="MySQL"} 1.0' in get(site, "/metrics")[1]
        assert 'jobmanager_request_failures_total{service="MySQL"} 0.0' not in get(site, "/metrics")[1]


def test_a_port_in_use_is_named(site):
    second = site.cli("run")
    assert second.returncode == 1 and "job-manager.httpPort: cannot listen" in second.stderr


def test_transitions_are_events(site):
    job = site.submit()
    site.wait(job, "running")
    site.nodes.finish(site.namespace, job, 3)
    path = f"/api/v1/namespaces/{site.namespace}/events?fieldSelector=source=jobmanager"

    def events():
        items = site.api.get(f"{path},involvedObject.name={job}")["items"]
        return {each["reason"]: each for each in items}

    site.until(lambda: "Failed" in events())
    types = {reason: event["type"] for reason, event in events().items()}
    assert types.items() >= {"Scheduling": "Normal", "Running": "Normal", "Failed": "Warning"}.items()
    assert "code 3" in events()["Failed"]["message"]


def test_maintenance_lets_running_jobs_drain(site):
    draining = site.submit()
    site.wait(draining, "running")
    reloaded(site, lambda: site.configure({"admitJobs": False}), "no job is admitted")
    waiting = site.submit()
    site.until(lambda: "maintenance" in site.detail(waiting))
    site.nodes.finish(site.namespace, draining)
    site.wait(draining, "finished")
    assert site.status(waiting) == "queued"
    reloaded(site, lambda: site.configure({"admitJobs": True}))
    site.wait(waiting, "running")


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("backoffSeconds: 0.1", "backoffSeconds: soon", "recovery.backoffSeconds: 'soon' is not a number"),
        ("namespace: t", "namespace: u", "a change to job-manager.namespace needs a restart"),
    ],
)
def test_a_bad_config_is_refused_and_the_old_one_stays(site, old, new, complaint):
    good, hang_up = site.config_path.read_text(), lambda: site.daemons[0].process.send_signal(signal.SIGHUP)
    site.config_path.write_text(good.replace(old, new))
    reloaded(site, hang_up, complaint)
    assert "jobmanager_config_refused 1.0" in get(site, "/metrics")[1]
    site.wait(site.submit(), "running")
    site.config_path.write_text(good)
    reloaded(site, hang_up)
    assert "jobmanager_config_refused 0.0" in get(site, "/metrics")[1]


def test_a_changed_template_is_taken_up_unless_it_is_broken(site, tmp_path):
    def write(text):
        (tmp_path / "draft").write_text(text)
        (tmp_path / "draft").replace(f"{site.config.manager.templates.directory}/regular.yaml.j2")

    def launches_with_the_label():
        site.wait(job := site.submit(), "running")
        return site.pod(job)["metadata"]["labels"].get("edition") == "second"

    write('{% extends "base.yaml.j2" %}{% block labels %}edition: second{% endblock %}')
    site.until(launches_with_the_label)
    reloaded(site, lambda: write("{% block %}"), "the old one stays")
    assert launches_with_the_label()
    reloaded(site, lambda: write('{% extends "base.yaml.j2" %}'))


def test_both_receivers_hear_of_a_jobs_life(own_site, tmp_path):
    (tmp_path / "token").write_text("sesame\r\n")
    with receiver() as hook, receiver() as alerts:
        notifier = {
            "cluster": "research",
            "alert-manager-url": f"{alerts.url}/alert-manager/",
            "webhook-url": f"{hook.url}/jobs",
            "webhook-token-file": str(tmp_path / "token"),
        }
        site = own_site(nodes=1, manager={"notifier": notifier})
        site.submit("history", columns={"jobStatus": "finished", "lastUpdated": "2020-01-01"})
        site.start()
        site.until(lambda: len(site.sql("SELECT * FROM notice_receivers")) == 2)
        poison = site.submit(jobName="poison", jobtrainingtype="NoSuchType")
        borrower = site.submit(resourcegpu=4, preemptionAllowed=True)
        site.wait(borrower, "running")
        owner = site.submit(resourcegpu=4, maxTimeSec=3600)
        site.wait(owner, "running")
        site.configure({"notifier": {"limit-warning-minutes": 60}})
        # Half of the limit has passed, which is the earliest that anyone is warned.
        site.sql(
            "UPDATE jobs SET managerState = JSON_SET(managerState, '$.started_at', UNIX_TIMESTAMP() - 1801),"
            " revision = revision + 1 WHERE jobId = %s",
            owner,
        )
        site.until(lambda: ("time-limit", 1) in told(hook, owner) and "job-time-limit" in str(alerts.posts))
        site.nodes.finish(site.namespace, owner, 7)
        site.wait(borrower, "running", attempt=2)
        site.set_status(borrower, "pausing")
        site.until(lambda: len(hook.posts) == len(alerts.posts) == 7, "all notices")

    assert told(hook, borrower) == [("running", 1), ("preempted", 1), ("running", 2), ("paused", 2)]
    assert told(hook, owner) == [("running", 1), ("time-limit", 1), ("failed", 1)]
    assert f"job={poison} the webhook refused the notice `error` (400)" in site.log
    [failure] = [post for post in hook.posts if post.body["event"] == "failed"]
    assert "code 7" in failure.body["reason"] and failure.headers["Authorization"] == "Bearer sesame"
    [alert] = [post for post in alerts.posts if post.body[0]["labels"].get("job_state") == "failed"]
    assert alert.path == "/alert-manager/api/v2/alerts" and "Authorization" not in alert.headers
    wanted = {"alertname": "job-state-changed", "type": "user_alert", "cluster": "research"}
    wanted |= {"job_name": owner, "user_email": "alice@example.com"}
    assert alert.body[0]["labels"].items() >= wanted.items()


def test_notices_outlast_a_dead_receiver_and_a_crash(own_site):
    with receiver() as hook, receiver() as alerts:
        notifier = {"webhook-url": f"{hook.url}/secret-path", "alert-manager-url": alerts.url}
        site = own_site(nodes=1, manager={"notifier": notifier})
        first = site.start()
        site.until(lambda: len(site.sql("SELECT * FROM notice_receivers")) == 2)
        site.wait(early := site.submit(), "running")
        site.until(lambda: len(site.sql("SELECT * FROM job_notices")) == 2)

        hook.status = 503
        alerts.awake.clear()
        site.wait(late := site.submit(), "running")
        site.until(lambda: "notifying the webhook fails: it answers 503" in first.log and alerts.held)
        site.nodes.finish(site.namespace, late)
        site.wait(late, "finished")
        first.stop(signal.SIGKILL)

        hook.status = 200
        alerts.awake.set()
        site.start()
        site.until(lambda: len(hook.posts) >= 3 and len(alerts.posts) >= 3)
    assert told(hook, late) == [("running", 1), ("finished", 1)]
    assert [post.body["jobId"] for post in hook.posts].count(early) == 1
    assert "secret-path" not in site.log
