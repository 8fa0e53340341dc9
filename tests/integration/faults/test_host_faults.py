"""The daemon's own machine: its disks and its clock."""

import os
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from lab.simulated import pods
from tests.steps import catch_up, causes, ends_unharmed, logged, running

FULL_DISK = Path("/dev/full")
needs_a_full_disk = pytest.mark.skipif(not FULL_DISK.exists(), reason="this system has no /dev/full")


def after(statement):
    """A daemon that runs this first."""
    return ("-c", f"import os, time; {statement}; from jobmanager.cli import main; main()")


def drafts(site, job):
    """Where its manifests will be written, whether or not midnight comes first."""
    for days in (0, 1):
        directory = site.storage / f"jobfiles/{datetime.now(UTC) + timedelta(days):%y%m%d}/{job}"
        directory.mkdir(parents=True)
        yield directory / f"{job}.draft"


@needs_a_full_disk
def test_full_and_then_hung_storage_holds_up_no_job(own_site):
    site = own_site(nodes=1)
    daemon = site.start()
    for draft in drafts(site, "full"):
        draft.symlink_to(FULL_DISK)
    for draft in drafts(site, "hung"):
        os.mkfifo(draft)
    ends_unharmed(site, site.submit("full"))
    logged(site, "No space left on device")
    ends_unharmed(site, site.submit("hung"))
    catch_up(site)
    assert daemon.stop() == 0


@needs_a_full_disk
def test_a_full_disk_under_the_daemons_own_log_holds_up_no_job(own_site):
    site = own_site(nodes=1)
    program = after(f"full = os.open('{FULL_DISK}', os.O_WRONLY); os.dup2(full, 1); os.dup2(full, 2)")
    site.start(program=program, wait_for=None)
    catch_up(site)


def test_clocks_and_time_zones_that_disagree_change_no_outcome(own_site, monkeypatch):
    behind, stamp = timedelta(minutes=10), pods.timestamp
    monkeypatch.setattr(pods, "timestamp", lambda: stamp(datetime.now(UTC) - behind))
    site = own_site(nodes=1, manager={"recovery": {"backoffSeconds": 1}})
    site.sql("SET time_zone = '+08:00'")
    ahead = (
        "real = time.time; time.time = lambda: real() + 600; time.time_ns = lambda: int(time.time() * 1e9)"
    )
    site.start(program=after(ahead), env={"TZ": "XXX+11"})
    patient, retried = running(site, maxTimeSec=300), running(site)
    limited = site.submit(maxTimeSec=2)
    site.api.request("DELETE", site.path("pods", retried))
    assert "exceed pre-defined 2s" in site.wait(limited, "killed")["errorMsg"]
    [attempt] = site.attempts(limited)
    assert (attempt["endedAt"] - attempt["startedAt"]).total_seconds() >= 2
    assert abs(attempt["endedAt"].replace(tzinfo=UTC).timestamp() - time.time()) < 300
    site.wait(retried, "running", attempt=2)
    assert causes(site, retried) == ["deleted"]
    ends_unharmed(site, patient)
