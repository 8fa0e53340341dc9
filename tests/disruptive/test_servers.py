"""The lab's own servers and nodes are killed and frozen, so nothing else may run beside these tests."""

import contextlib

import pytest

import lab
from tests.steps import (
    API_OUTAGE,
    MYSQL_OUTAGE,
    causes,
    ends_unharmed,
    finish,
    kill,
    logged,
    node_of,
    running,
    uids,
)


@contextlib.contextmanager
def harmed(site, server, how):
    harm, mend = (site.lab.stop, site.lab.start) if how == "killed" else (site.lab.freeze, site.lab.thaw)
    harm(server)
    try:
        yield
    finally:
        mend(server)


@pytest.mark.parametrize("how", ["killed", "frozen"])
def test_jobs_outlive_mysql(own_site, how):
    site = own_site(nodes=1)
    site.start()
    ending, lasting = running(site, 2)
    before = uids(site)
    with harmed(site, "mysql", how):
        finish(site, ending)
        logged(site, MYSQL_OUTAGE)
        assert uids(site) == before
    site.wait(ending, "finished", attempt=1)
    ends_unharmed(site, lasting)
    assert site.log.count(MYSQL_OUTAGE) == 1


def test_jobs_outlive_a_read_only_mysql_in_another_time_zone(own_site):
    site = own_site(nodes=1)
    [was] = site.sql("SELECT @@GLOBAL.time_zone AS zone")
    try:
        site.sql("SET GLOBAL time_zone = '+08:00', SESSION time_zone = '+08:00'")
        site.start()
        ending, lasting = running(site, 2, maxTimeSec=600)
        site.sql("SET GLOBAL super_read_only = ON")
        finish(site, ending)
        logged(site, MYSQL_OUTAGE)
    finally:
        site.sql("SET GLOBAL read_only = OFF, GLOBAL time_zone = %s", was["zone"])
    site.wait(ending, "finished", attempt=1)
    ends_unharmed(site, lasting)


@pytest.mark.parametrize("how", ["killed", "frozen"])
def test_jobs_outlive_the_api_server(own_site, how):
    if lab.current().mode == "external":
        pytest.skip("the API server is not the lab's to stop")
    site = own_site(nodes=1, manager={"api": {"timeoutSeconds": 3}})
    site.start()
    lasting, killed = running(site, 2)
    with harmed(site, "apiserver", how):
        new = site.submit()
        site.set_status(killed, "killing")
        logged(site, API_OUTAGE)
        assert (site.status(lasting), site.status(killed)) == ("running", "killing")
    site.wait(killed, "killed")
    for job in (new, lasting):
        ends_unharmed(site, job)


def test_a_job_outlives_the_reboot_of_its_real_node(own_site):
    site = own_site()
    site.start()
    job = running(site, cmd="sleep 600")
    with harmed(site, node_of(site, job), "killed"):
        pass
    assert site.wait(job, "running", attempt=2, seconds=120)["retries"] == 1
    assert causes(site, job) == ["node-failed"]
    kill(site, job)
