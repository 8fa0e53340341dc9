"""Restarts, and two daemons of which one leads."""

import signal
import threading
from dataclasses import replace

import pytest

from jobmanager.model.errors import TryAgain
from jobmanager.model.job import Status
from jobmanager.store.database import Database
from jobmanager.store.feed import JobFeed
from jobmanager.store.handler import DataHandler
from jobmanager.store.lease import Lease
from tests.integration.faults.proxies import status
from tests.steps import bound, catch_up, ends_unharmed, expire_lease, finish, kill, logged, running, uids

LEADS, DEPOSED = "leading, with", "no longer leading"


def stand_by(site):
    return site.start(wait_for="starts for cluster")


def rows(site):
    return [site.sql(f"SELECT * FROM {table}") for table in ("jobs", "job_attempts", "job_logs")]


def test_a_restart_keeps_pending_and_running_pods_and_outcomes_that_were_collected(own_site):
    site = own_site(nodes=1)
    daemon = site.start()
    started, collected = running(site, 2)
    site.nodes.hold = True
    pending = site.submit()
    bound(site, pending)
    daemon.stop(signal.SIGKILL)
    finish(site, collected)
    site.api.delete_now(site.path("pods", collected))
    before = uids(site)
    expire_lease(site)
    site.start()
    site.wait(collected, "finished", attempt=1)
    site.wait_until_cleared(collected)
    assert uids(site) == before and len(before) == 2
    site.nodes.release(site.namespace, pending)
    for job in (started, pending):
        ends_unharmed(site, job)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "terminated"])
def test_the_standby_takes_over(own_site, how):
    site = own_site(nodes=1)
    leader, standby = site.start(), stand_by(site)
    job = running(site)
    site.sql("CREATE TABLE given_up (at DATETIME(6))")
    site.sql(
        "CREATE TRIGGER noted AFTER UPDATE ON manager_lease FOR EACH ROW"
        " INSERT INTO given_up SELECT NOW(6) FROM DUAL WHERE NEW.expiresAt <= NOW(6)"
    )
    assert leader.stop(how) == (0 if how == signal.SIGTERM else -how)
    logged(site, LEADS, standby)
    # That is what spares the standby the wait.
    assert bool(site.sql("SELECT * FROM given_up")) == (how == signal.SIGTERM)
    ends_unharmed(site, job)


def test_the_standbys_summary_counts_the_nodes_gpus(own_site):
    site = own_site(nodes=1, gpus=8)
    site.start()
    running(site, resourcegpu=2)
    talkative = "from jobmanager import cli; from jobmanager.loop import daemon; daemon.SUMMARY_EVERY = 0.2"
    standby = site.start(wait_for="starts for cluster", program=("-c", f"{talkative}; cli.main()"))
    logged(site, "summary: 1 running; 2 of 8 GPUs in use; standing by", standby)


def test_a_leader_frozen_in_a_create_changes_nothing_when_it_thaws(own_site, gate_for):
    def rule(request):
        if request.creates("pods"):
            leader.process.send_signal(signal.SIGSTOP)
            frozen.set()
            let_through.wait()

    site, frozen, let_through = own_site(nodes=1), threading.Event(), threading.Event()
    gate = gate_for(site)
    leader, gate.rule = site.start(env=gate.env), rule
    job = site.submit()
    site.until(frozen.is_set)
    stand_by(site)
    ends_unharmed(site, job)
    before, pods = rows(site), site.api.get(site.path("pods"))["metadata"]["resourceVersion"]
    let_through.set()
    leader.process.send_signal(signal.SIGCONT)
    watch = site.api.open("GET", f"{site.path('pods')}?watch=1&resourceVersion={pods}", preload_content=False)
    assert any(line.startswith(b'{"type":"DELETED"') for line in watch), "the late pod came and went"
    watch.close()
    logged(site, DEPOSED, leader)
    site.wait_until_cleared(job)
    assert rows(site) == before


def test_a_leader_that_was_cut_off_harms_no_later_attempt(own_site, wire_for):
    site = own_site(nodes=1)
    wire, arguments = wire_for(site)
    leader = site.start(*arguments)
    job = running(site)
    wire.silence()
    # What it decides about this is held up on the wire, and arrives when the next attempt runs.
    site.api.request("DELETE", site.path("pods", job))
    standby = stand_by(site)
    site.wait(job, "running", attempt=2)
    before = site.row(job)["revision"], site.attempts(job), uids(site)
    wire.mend()
    logged(site, DEPOSED, leader)
    standby.stop()
    catch_up(site)
    assert (site.row(job)["revision"], site.attempts(job), uids(site)) == before
    kill(site, job)


def test_a_write_under_an_old_epoch_changes_no_row(own_site):
    site = own_site(nodes=0)
    database = Database(site.config)
    old, new = Lease(database), Lease(database)
    old.keep(compete=True)
    expire_lease(site)
    new.keep(compete=True)
    [job] = JobFeed(database, site.config).look_up([site.submit()]).values()
    before, queued = rows(site), replace(job, status=Status.QUEUED)
    with pytest.raises(TryAgain):
        DataHandler(database, old).update(job, queued)
    DataHandler(database, old).save_job_log(job.row_id, "stale")
    assert rows(site) == before
    DataHandler(database, new).update(job, queued)
    assert site.status(job.id) == "queued"
    database.close()


def test_a_leader_that_cannot_see_the_cluster_makes_way(start):
    site, gate = start()
    job, standby = running(site), stand_by(site)
    gate.rule = lambda request: status(503, "ServiceUnavailable")
    gate.end(site.until(lambda: gate.watches("pods"))[0])
    logged(site, LEADS, standby)
    ends_unharmed(site, job)
