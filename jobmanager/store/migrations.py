"""The schema. Steps only add, so DLWorkspace's portal and its own manager keep working.

DDL commits at once, so each step is one statement that is harmless to repeat. Append steps; never edit one.
"""

import time
from collections.abc import Callable

import pymysql
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from jobmanager.model.config import Config
from jobmanager.model.errors import TryAgain
from jobmanager.store.database import Database

# The column or index is there already.
ALREADY_DONE = {1060, 1061}
NOW = "DATETIME NOT NULL DEFAULT CURRENT_TIMESTAMP"


def _portal_table(name: str, columns: str) -> tuple[str, str]:
    body = f"id INT NOT NULL AUTO_INCREMENT PRIMARY KEY, {columns}"
    return f"table {name}", f"CREATE TABLE IF NOT EXISTS {name} ({body}) DEFAULT CHARSET = utf8"


def _table(name: str, columns: str) -> tuple[str, str]:
    return f"table {name}", f"CREATE TABLE IF NOT EXISTS {name} ({columns}) DEFAULT CHARSET = utf8mb4"


def _column(table: str, name: str, definition: str) -> tuple[str, str]:
    return f"column {table}.{name}", f"ALTER TABLE {table} ADD COLUMN {name} {definition}"


STEPS: tuple[tuple[str, str], ...] = (
    _portal_table(
        "jobs",
        f"""jobId VARCHAR(50) NOT NULL, familyToken VARCHAR(50) NOT NULL, isParent INT NOT NULL,
        jobName VARCHAR(1024) NOT NULL, userName VARCHAR(255) NOT NULL, vcName VARCHAR(255) NOT NULL,
        jobStatus VARCHAR(255) NOT NULL DEFAULT 'unapproved', jobStatusDetail LONGTEXT NULL,
        jobType VARCHAR(255) NOT NULL, jobDescriptionPath TEXT NULL, jobDescription LONGTEXT NULL,
        jobTime {NOW}, endpoints LONGTEXT NULL, errorMsg LONGTEXT NULL, jobParams LONGTEXT NOT NULL,
        jobMeta LONGTEXT NULL, jobLog LONGTEXT NULL, jobLogCursor LONGTEXT NULL, retries INT NULL DEFAULT 0,
        lastUpdated {NOW}, priority INT NOT NULL DEFAULT 100, insight LONGTEXT NULL,
        repairMessage LONGTEXT NULL,
        UNIQUE (jobId), INDEX (userName), INDEX (vcName), INDEX (jobTime), INDEX (jobStatus)""",
    ),
    _portal_table("clusterstatus", f"status LONGTEXT NOT NULL, time {NOW}, INDEX (time)"),
    _portal_table(
        "vc",
        f"""vcName VARCHAR(255) NOT NULL UNIQUE, parent VARCHAR(255) NULL, quota VARCHAR(255) NOT NULL,
        metadata TEXT NOT NULL, resourceQuota TEXT NOT NULL, resourceMetadata TEXT NOT NULL, time {NOW},
        FOREIGN KEY (parent) REFERENCES vc (vcName)""",
    ),
    _portal_table(
        "identity",
        f"""identityName VARCHAR(255) NOT NULL UNIQUE, uid INT NOT NULL, gid INT NOT NULL,
        `groups` MEDIUMTEXT NOT NULL, public_key TEXT NOT NULL, private_key TEXT NOT NULL, time {NOW}""",
    ),
    # What the tables of older DLWorkspace releases lack.
    _column("jobs", "priority", "INT NOT NULL DEFAULT 100"),
    _column("jobs", "lastUpdated", NOW),
    _column("vc", "resourceQuota", "TEXT NULL"),
    _column("vc", "resourceMetadata", "TEXT NULL"),
    _column("identity", "public_key", "TEXT NULL"),
    _column("identity", "private_key", "TEXT NULL"),
    # TIMESTAMP, not DATETIME: it must not depend on the time zone of whoever writes the row.
    _column(
        "jobs",
        "changedAt",
        "TIMESTAMP(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6) ON UPDATE CURRENT_TIMESTAMP(6)",
    ),
    ("index jobs.changedAt", "ALTER TABLE jobs ADD INDEX changedAt (changedAt)"),
    _column("jobs", "attempt", "INT NOT NULL DEFAULT 0"),
    _column("jobs", "revision", "INT NOT NULL DEFAULT 0"),
    _column("jobs", "managerState", "MEDIUMTEXT NULL"),
    _table(
        "job_attempts",
        """jobRow INT NOT NULL, attempt INT NOT NULL, userName VARCHAR(255) NOT NULL,
        vcName VARCHAR(255) NOT NULL, gpus INT NOT NULL, nodes MEDIUMTEXT NOT NULL,
        admittedAt DATETIME(3) NOT NULL, startedAt DATETIME(3) NULL, endedAt DATETIME(3) NOT NULL,
        cause VARCHAR(64) NOT NULL, blame VARCHAR(16) NOT NULL, message TEXT NOT NULL,
        faultyNode VARCHAR(253) NULL, PRIMARY KEY (jobRow, attempt), INDEX (endedAt)""",
    ),
    _table(
        "job_logs",
        """jobRow INT NOT NULL, attempt INT NOT NULL, pod VARCHAR(128) NOT NULL, podUid VARCHAR(64) NOT NULL,
        tail MEDIUMBLOB NOT NULL, stamp VARCHAR(40) NOT NULL, ties INT NOT NULL, reach VARCHAR(16) NOT NULL,
        PRIMARY KEY (jobRow, attempt, pod)""",
    ),
    _table(
        "manager_lease",
        """id INT NOT NULL PRIMARY KEY, holder VARCHAR(255) NOT NULL, epoch BIGINT NOT NULL,
        expiresAt DATETIME(6) NOT NULL""",
    ),
    ("the lease's row", "INSERT IGNORE INTO manager_lease VALUES (1, '', 0, '2000-01-01')"),
    _table(
        "notice_receivers",
        """receiver VARCHAR(32) NOT NULL PRIMARY KEY, addedAt DATETIME(3) NOT NULL,
        toldUpTo DATETIME(3) NOT NULL""",
    ),
    _table(
        "job_notices",
        """jobRow INT NOT NULL, attempt INT NOT NULL, kind VARCHAR(16) NOT NULL, occasion BIGINT NOT NULL,
        receiver VARCHAR(32) NOT NULL, PRIMARY KEY (jobRow, attempt, kind, occasion, receiver)""",
    ),
    ("index jobs.owner", "ALTER TABLE jobs ADD INDEX owner (userName, vcName)"),
)

LEDGER = """CREATE TABLE IF NOT EXISTS manager_migrations (
    step INT NOT NULL PRIMARY KEY, appliedAt TIMESTAMP(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6))"""


def pending_steps(config: Config) -> int:
    server = Database(config, select=False)
    try:
        return len(_pending(server))
    finally:
        server.close()


def migrate(config: Config, report: Callable[[str], None] = lambda step: None) -> None:
    server = Database(config, select=False)
    database = Database(config, timeout=None)
    try:
        # Looked up first: an account may own the database, yet lack the right to create one.
        if not server.query("SHOW DATABASES WHERE `Database` = %s", [server.name]):
            server.execute(f"CREATE DATABASE IF NOT EXISTS `{server.name}` DEFAULT CHARACTER SET utf8")
        database.execute(LEDGER)
        for number in _pending(server):
            what, statement = STEPS[number - 1]
            began = time.monotonic()
            _apply(database, statement)
            database.execute("INSERT IGNORE INTO manager_migrations (step) VALUES (%s)", [number])
            report(f"step {number}: {what} ({time.monotonic() - began:.1f} s)")
    finally:
        server.close()
        database.close()


def _pending(server: Database) -> list[int]:
    exists = server.query(
        "SELECT 1 FROM information_schema.tables WHERE table_schema = %s AND table_name = %s",
        [server.name, "manager_migrations"],
    )
    rows = server.query(f"SELECT step FROM `{server.name}`.manager_migrations") if exists else []
    return sorted(set(range(1, len(STEPS) + 1)) - {row["step"] for row in rows})


# An ALTER that waits for an open transaction blocks the portal's reads, so it gives way and comes back.
@retry(retry=retry_if_exception_type(TryAgain), wait=wait_fixed(2), stop=stop_after_delay(300), reraise=True)
def _apply(database: Database, statement: str) -> None:
    try:
        database.execute(statement)
    except pymysql.OperationalError as error:
        if error.args[0] not in ALREADY_DONE:
            raise
