import pytest

from jobmanager.store.migrations import STEPS, migrate, pending_steps
from tests.harness import encode


@pytest.fixture
def site(own_site):
    """With the tables of an older DLWorkspace release, and nothing of ours."""
    site = own_site(nodes=1)
    portal_tables = {"jobs", "vc", "identity", "clusterstatus"}
    for table in {name for row in site.sql("SHOW TABLES") for name in row.values()} - portal_tables:
        site.sql(f"DROP TABLE {table}")
    ours = ("changedAt", "attempt", "revision", "managerState", "priority", "lastUpdated")
    site.sql("ALTER TABLE jobs " + ", ".join(f"DROP COLUMN {column}" for column in ours))
    return site


def test_run_names_the_command_and_the_old_rows_survive_it(site):
    old = site.submit(jobName="图像", columns={"jobStatus": "finished", "jobLog": encode("old log")})
    waiting, before = site.submit(), site.row(old)
    refused = site.cli("run")
    assert (refused.returncode, "jobmanager db migrate" in refused.stderr) == (1, True)
    assert site.cli("db", "migrate").returncode == 0
    site.start()
    site.wait(waiting, "running")
    assert site.row(old).items() >= before.items()


def test_a_migration_can_be_interrupted_after_any_statement(site):
    def interrupt(step):
        raise KeyboardInterrupt

    for done in range(1, len(STEPS) + 1):
        with pytest.raises(KeyboardInterrupt):
            migrate(site.config, interrupt)
        # As if it had died between the change and the note of it.
        site.sql("DELETE FROM manager_migrations WHERE step = %s", done)
        with pytest.raises(KeyboardInterrupt):
            migrate(site.config, interrupt)
        assert pending_steps(site.config) == len(STEPS) - done
    migrate(site.config, interrupt)
