"""Trouble with MySQL ends no job and spends no retry; a wrong database deletes no pod."""

import signal

import pytest

from tests.steps import (
    GANG,
    MYSQL_OUTAGE,
    catch_up,
    causes,
    ends_unharmed,
    expire_lease,
    finish,
    kill,
    logged,
    running,
    uids,
)


def lease_has_run_out(site):
    return site.sql("SELECT 1 FROM manager_lease WHERE expiresAt < NOW(6)")


@pytest.mark.parametrize("fault", ["cut", "silence", "read-only"])
def test_an_outage_longer_than_the_lease_is_reported_once_and_harms_no_job(own_site, wire_for, fault):
    site = own_site(nodes=1, manager={"recovery": {"nodeLostSeconds": 1, "forceDeleteSeconds": 1}})
    site.sql("SET time_zone = '+00:00'")
    wire, arguments = wire_for(site)
    site.start(*arguments)
    ending, lasting = running(site, 2)
    before, read_only = uids(site), f"ALTER DATABASE `{site.config.database}` READ ONLY = %s"
    try:
        site.sql(read_only, 1) if fault == "read-only" else getattr(wire, fault)()
        finish(site, ending)
        logged(site, MYSQL_OUTAGE)
        site.until(lambda: lease_has_run_out(site))
        assert uids(site) == before
    finally:
        site.sql(read_only, 0)
        wire.mend()
    site.wait(ending, "finished", attempt=1)
    assert site.status(lasting) == "running"
    ends_unharmed(site, lasting)
    assert site.log.count(MYSQL_OUTAGE) <= 1 + site.log.count("MySQL is back")


def waiting_for_a_lock(site):
    """The transactions that do."""
    sql = "SELECT ENGINE_TRANSACTION_ID AS id FROM performance_schema.data_locks"
    rows = site.sql(f"{sql} WHERE OBJECT_SCHEMA = %s AND LOCK_STATUS = 'WAITING'", site.config.database)
    return {row["id"] for row in rows}


def test_a_row_that_the_portal_keeps_locked_holds_up_no_other(site):
    locked, waits = running(site), set()
    with site.connect(autocommit=False) as portal:
        portal.query(f"UPDATE jobs SET priority = 150 WHERE jobId = '{locked}'")
        finish(site, locked)
        site.until(lambda: waits.update(waiting_for_a_lock(site)) or len(waits) > 1, "a wait to time out")
        catch_up(site)
        portal.commit()
    assert site.wait(locked, "finished")["priority"] == 150
    assert causes(site, locked) == ["finished"]
    assert MYSQL_OUTAGE not in site.log


def test_a_write_that_loses_a_deadlock_is_made_again(site):
    job = running(site)
    site.sql("CREATE TABLE ballast (n INT)")
    with site.connect(autocommit=False) as portal:
        # MySQL rolls back the lighter transaction.
        portal.query("INSERT INTO ballast VALUES " + ", ".join(["(0)"] * 100))
        # This locks the index alone, so the daemon gets the row and then waits.
        portal.query("SELECT id FROM jobs FORCE INDEX (jobStatus) WHERE jobStatus = 'running' FOR SHARE")
        finish(site, job)
        site.until(lambda: waiting_for_a_lock(site))
        portal.query(f"UPDATE jobs SET priority = 150 WHERE jobId = '{job}'")
        portal.commit()
    assert site.wait(job, "finished")["priority"] == 150
    assert causes(site, job) == ["finished"]
    assert MYSQL_OUTAGE not in site.log


def test_a_kill_that_commits_just_as_the_job_ends_is_not_overwritten(site):
    job = running(site)
    with site.connect(autocommit=False) as portal:
        portal.query(f"UPDATE jobs SET jobStatus = 'killing' WHERE jobId = '{job}'")
        finish(site, job)
        site.until(lambda: waiting_for_a_lock(site))
        portal.commit()
    site.wait(job, "killed")
    assert causes(site, job) == ["killed"]


def test_an_empty_database_deletes_nothing_and_the_right_one_takes_the_jobs_back(own_site):
    site = own_site(nodes=1)
    first = site.start()
    job, gang = running(site), running(site, **GANG)
    before = {each["metadata"]["uid"] for each in site.objects()}
    first.stop()
    site.sql("CREATE TABLE aside AS SELECT * FROM jobs")
    site.sql("DELETE FROM jobs")
    second = site.start()
    logged(site, "`jobmanager orphans --delete`")
    catch_up(site)
    assert {each["metadata"]["uid"] for each in site.objects()} == before and len(uids(site)) == 4
    second.stop()
    site.sql("INSERT INTO jobs SELECT * FROM aside")
    site.start()
    ends_unharmed(site, job)
    ends_unharmed(site, gang, f"{gang}-ps0")


def test_a_database_restored_from_a_backup_takes_up_the_pods_that_run(own_site):
    site = own_site(nodes=1)
    first = site.start()
    retried = running(site)
    site.set_vc("later", gpus=0)
    queued = site.submit(vc="later", **GANG, resourcegpu=1)
    site.until(lambda: site.status(queued) == "queued")
    site.sql("CREATE TABLE backup AS SELECT * FROM jobs")
    site.set_vc("later", gpus=2)
    site.api.request("DELETE", site.path("pods", retried))
    site.wait(retried, "running", attempt=2)
    site.wait(queued, "running")
    before = uids(site)
    first.stop(signal.SIGKILL)
    site.sql("REPLACE INTO jobs SELECT * FROM backup")
    expire_lease(site)
    site.start()
    site.wait(retried, "running", attempt=2)
    site.wait(queued, "running", attempt=1)
    catch_up(site)
    assert uids(site) == before
    kill(site, retried, queued)


def test_a_job_that_is_deleted_and_submitted_again_runs(site):
    job = site.submit(vc="unknown")
    site.until(lambda: site.detail(job))
    site.sql("DELETE FROM jobs WHERE jobId = %s", job)
    ends_unharmed(site, site.submit(job))
