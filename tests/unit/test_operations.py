import re
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from click.testing import CliRunner

from jobmanager.cli import main
from jobmanager.lifecycle.plan import Write
from jobmanager.loop.journal import Outages
from jobmanager.model.cluster import Pod
from jobmanager.model.job import Job, Progress, Status
from jobmanager.model.resources import Resources
from jobmanager.model.schema import Invalid
from jobmanager.operations.events import MAX_BACKLOG, Events
from jobmanager.operations.health import Health
from jobmanager.operations.idle import idle_gpus
from jobmanager.operations.notifier import limit_warnings
from jobmanager.operations.reload import READ_ONLY_AT_START
from jobmanager.settings import load_config

MANUAL = (Path(__file__).parents[2] / "docs/operating.md").read_text()


@pytest.fixture
def read(tmp_path):
    def with_section(manager):
        config = {"clusterId": "c", "storage-mount-path": "/s", "mysql": {"hostname": "h", "username": "u"}}
        (tmp_path / "config.yaml").write_text(yaml.safe_dump(config | {"job-manager": manager}))
        return load_config(tmp_path / "config.yaml")

    return with_section


def a_job(status=Status.RUNNING, **facts):
    return Job(row_id=1, id="j", user="alice", vc="v", status=status, **facts)


@pytest.mark.parametrize(
    ("peaks", "idle"),
    [
        ({"a": [0, 0.5], "b": [0, 0]}, 4),
        ({"a": [0, 0], "b": [0, 1]}, 0),
        ({"a": [0, 0], "b": [0]}, 0),
        ({"a": [0, 0]}, 0),
        ({"a": [0, 0], "b": [0, float("nan")]}, 0),
        ({"a": [0, 0], "b": [0, -1]}, 0),
    ],
)
def test_a_job_is_idle_only_if_every_gpu_is_known_to_be(peaks, idle):
    pods = [
        Pod(kind="Pod", namespace="n", name=name, uid=name, node="x", requests=Resources(gpus, 0, 0))
        for name, gpus in {"a": 2, "b": 2, "ps": 0}.items()
    ]
    assert idle_gpus(pods, {("n", name): values for name, values in peaks.items()}, below=1) == idle


@pytest.mark.parametrize(
    ("limit", "ran", "warned"),
    [(3600, 2699, False), (3600, 2700, True), (600, 299, False), (600, 300, True), (None, 10**6, False)],
)
def test_the_warning_of_a_time_limit(limit, ran, warned):
    spec = SimpleNamespace(params=SimpleNamespace(time_limit=limit))
    job = a_job(spec=spec, progress=Progress(started_at=1000))
    assert bool(list(limit_warnings([job], 900, now=1000 + ran))) == warned


@pytest.mark.parametrize(
    ("silent_for", "mysql_failed_ago", "alive", "ready"),
    [(1, 999, True, True), (15, 999, True, False), (61, 999, False, False), (200, 15, True, False)],
)
def test_only_a_wedged_loop_is_unhealthy(monkeypatch, silent_for, mysql_failed_ago, alive, ready):
    daemon = SimpleNamespace(observers=[], outages=Outages(), cache=SimpleNamespace(stale={}))
    health = Health(daemon)
    assert health.why_not_ready() == ["starting"]
    daemon.observers[0](0.001)
    later = time.monotonic() + silent_for
    daemon.database = SimpleNamespace(failed_at=later - mysql_failed_ago)
    monkeypatch.setattr("jobmanager.operations.health.time", SimpleNamespace(monotonic=lambda: later))
    assert (not health.why_dead(), not health.why_not_ready()) == (alive, ready)


def test_a_burst_drops_events_and_does_not_wait(read):
    daemon = SimpleNamespace(listeners=[], config=read({})[0], api=SimpleNamespace(now=time.time))
    events = Events(daemon)
    for _ in range(1000):
        daemon.listeners[0](a_job(Status.QUEUED), Write(a_job(Status.SCHEDULING)))
    assert events.dropped == 1000 - MAX_BACKLOG


@pytest.mark.parametrize(
    "url",
    ["hooks.example.com/s3cret", "file:///s3cret", "http://a:s3cret@h/", "http://h:s3cret", "http://[s3cret"],
)
def test_a_bad_url_is_named_but_not_shown(read, url):
    with pytest.raises(Invalid, match=r"job-manager\.notifier\.webhook-url") as caught:
        read({"notifier": {"webhook-url": url}})
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(("name", "status"), [("smtp-url", 0), ("webhook_url", 1)])
def test_the_check_refuses_unknown_keys_but_not_dlworkspaces(read, tmp_path, name, status):
    read({"launcher": "python", "notifier": {name: "http://h"}})
    done = CliRunner().invoke(main, ["run", "--check-config", "--config", str(tmp_path / "config.yaml")])
    assert done.exit_code == status and f"job-manager.notifier.{name} is not known" in done.output


def test_the_manual_is_in_step(read):
    [example] = re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)
    settings = read(yaml.safe_load(example)["job-manager"])[0].manager.idle_gpus
    assert settings.limit_of("Vision").pause_after == 60 and settings.limit_of("other") is None
    assert all(f"`{key.removeprefix('job-manager.')}`" in MANUAL for key in READ_ONLY_AT_START)
