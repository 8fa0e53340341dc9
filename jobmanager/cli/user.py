"""`jobmanager user`: the accounts that jobs run as."""

from pathlib import Path

import click
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_ssh_public_key

from jobmanager.cli.common import note
from jobmanager.cli.jobfile import sample_job
from jobmanager.cli.session import Session, checked_name, retry_lost_races, row_named, with_session
from jobmanager.model.names import alias_of
from jobmanager.model.schema import Invalid
from jobmanager.store.database import Row

ACCOUNT_ID = click.IntRange(1, 2**31 - 1)
MAX_KEY_FILE_BYTES = 60_000


@click.group()
def user() -> None:
    """Manage users."""


@user.command("add")
@click.argument("name")
@click.option(
    "--uid", type=ACCOUNT_ID, help="Runs the user's jobs and owns their files. A new user needs one."
)
@click.option("--gid", type=ACCOUNT_ID, help="For a new user, the uid if absent.")
@click.option(
    "--public-key",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="OpenSSH public keys that may log in to the user's jobs.",
)
@with_session
@retry_lost_races
def add_user(session: Session, name: str, uid: int | None, gid: int | None, public_key: Path | None) -> None:
    """Add a user, such as alice@example.com, or change the values that are given."""
    name = checked_name(name)
    sample_job(session.config, user=name)
    everyone = session.reports.identities()
    row = row_named(everyone, "identityName", name)
    given = {"uid": uid, "gid": gid, "public_key": public_key and _public_keys(public_key)}
    columns: Row = {column: value for column, value in given.items() if value}
    if not row:
        if not uid:
            raise Invalid("a new user needs --uid")
        row = {"identityName": name, "gid": uid, "groups": "[]", "public_key": "", "private_key": ""}
        session.portal.insert("identity", row | columns)
    elif columns:
        session.portal.replace("identity", row, columns)
    row |= columns
    click.echo(f"user {name}: account {alias_of(name)}, uid {row['uid']}, gid {row['gid']}")
    for other in everyone:
        same_files = other["uid"] == row["uid"] or alias_of(other["identityName"]) == alias_of(name)
        if same_files and other["id"] != row.get("id"):
            note(f"Warning: {other['identityName']} has the same uid or account name, so they share files")


def _public_keys(path: Path) -> str:
    if path.stat().st_size > MAX_KEY_FILE_BYTES:
        raise Invalid(f"{path}: is larger than {MAX_KEY_FILE_BYTES:,} bytes")
    try:
        lines = map(str.strip, path.read_text("utf-8-sig").splitlines())
        keys = [line for line in lines if line and not line.startswith("#")]
        for key in keys or [""]:
            load_ssh_public_key(key.encode())
    except (OSError, ValueError, UnsupportedAlgorithm):
        raise Invalid(f"{path}: does not hold OpenSSH public keys, as id_ed25519.pub does") from None
    return "\n".join(keys)
