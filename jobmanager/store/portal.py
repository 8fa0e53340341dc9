"""What the command line writes: the same rows as the portal, but never over someone else's change."""

from collections.abc import Collection, Mapping
from typing import Any

import pymysql

from jobmanager.model.errors import TryAgain
from jobmanager.model.job import Status
from jobmanager.model.schema import Invalid
from jobmanager.store.database import Database, Row
from jobmanager.store.rows import storable

DUPLICATE = 1062
# A value too long for its column, or with characters that the column cannot hold.
DOES_NOT_FIT = {1366, 1406, 3988}


class Portal:
    """Table and column names come from the code, never from a user."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def insert(self, table: str, columns: Mapping[str, Any]) -> None:
        names = ", ".join(f"`{name}`" for name in columns)
        self._write(f"INSERT INTO {table} ({names}) VALUES %s", [tuple(columns.values())])

    def replace(self, table: str, read: Row, columns: Mapping[str, Any]) -> None:
        """Raises TryAgain if any of those columns is no longer as it was read."""
        assignments = ", ".join(f"`{name}` = %s" for name in columns)
        guards = " AND ".join(f"CAST(`{name}` AS BINARY) <=> CAST(%s AS BINARY)" for name in columns)
        arguments = [*columns.values(), read["id"], *(read[name] for name in columns)]
        if not self._write(f"UPDATE {table} SET {assignments} WHERE id = %s AND {guards}", arguments):
            raise TryAgain(f"someone else keeps changing that row of {table}; try again")

    def move(self, job_row: int, sources: Collection[Status], to: Status, reason: str | None = None) -> bool:
        return bool(
            self._write(
                """UPDATE jobs SET jobStatus = %s, errorMsg = COALESCE(%s, errorMsg)
                WHERE id = %s AND TRIM(jobStatus) IN %s""",
                [to.value, reason and storable(reason), job_row, [status.value for status in sources]],
            )
        )

    def _write(self, sql: str, arguments: list[Any]) -> int:
        try:
            return self._database.execute(sql, arguments)
        except pymysql.DatabaseError as error:
            if error.args[0] == DUPLICATE:
                raise Invalid(f"that name is taken: {error.args[1]}") from None
            if error.args[0] in DOES_NOT_FIT:
                raise Invalid(f"the database cannot hold that: {error.args[1]}") from None
            raise
