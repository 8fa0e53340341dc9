import pytest

from tests.integration.cli.terminal import ALICE, Terminal


@pytest.fixture(scope="module")
def migrated(new_site):
    return Terminal(new_site(nodes=0))


@pytest.fixture
def site(migrated):
    migrated.configure()
    for table in ("jobs", "vc", "identity", "job_attempts", "job_logs"):
        migrated.sql(f"DELETE FROM {table}")
    migrated.run("vc", "set", "team", "--gpus", 8)
    migrated.run("user", "add", ALICE, "--uid", 20001)
    return migrated
