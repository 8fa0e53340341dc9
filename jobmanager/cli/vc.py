"""`jobmanager vc`: the teams, and their quotas."""

import json
from collections.abc import Callable
from typing import Any

import click

from jobmanager.cli.common import note, printable
from jobmanager.cli.session import Session, checked_name, retry_lost_races, row_named, with_session
from jobmanager.model.params import LABEL_VALUE
from jobmanager.model.resources import quantity
from jobmanager.model.schema import Invalid, as_integer, as_text, shown
from jobmanager.model.vc import parse_vc

VC_COLUMNS = ("quota", "metadata", "resourceQuota", "resourceMetadata")

# The column, then the keys that lead to a value in its JSON.
Place = tuple[str, ...]


def _count(written: str) -> int:
    return as_integer(written, 0, 2**31 - 1)


def _amount(written: str) -> str | float:
    amount = quantity(written)
    return float(amount) if written[-1].isdigit() else written


def _setting(
    flag: str, metavar: str, read: Callable[[str], object], place: Place, help: str
) -> Callable[[Any], Any]:
    """An option whose value is the changes that it asks for. `SKU` in `place` stands for the node label."""

    def change(written: str) -> tuple[Place, object]:
        sku, _, value = (part.strip() for part in written.rpartition("="))
        if not LABEL_VALUE.fullmatch(sku) or (sku and "SKU" not in place):
            raise ValueError(f"{shown(written)} is not {metavar}")
        steps = tuple(sku if step == "SKU" else step for step in place)
        return steps, None if value.lower() == "none" else read(value)

    return click.option(flag, metavar=metavar, type=change, multiple=True, help=help)


def _policy(written: str) -> str:
    if written.upper() not in ("RF", "FIFO"):
        raise ValueError(f"{shown(written)} is not RF or FIFO")
    return written.upper()


@click.group()
def vc() -> None:
    """Manage virtual clusters (VCs): the teams, and their quotas."""


@vc.command("set")
@click.argument("name")
@_setting("--gpus", "[SKU=]N", _count, ("resourceQuota", "gpu", "SKU"), "The GPU quota.")
@_setting("--cpu", "[SKU=]CORES", _amount, ("resourceQuota", "cpu", "SKU"), "No limit if never set.")
@_setting("--memory", "[SKU=]SIZE", _amount, ("resourceQuota", "memory", "SKU"), "No limit if never set.")
@_setting(
    "--gpu-type", "[SKU=]TYPE", as_text, ("resourceMetadata", "gpu", "SKU", "gpu_type"), "Such as A100."
)
@_setting("--user-quota", "N", _count, ("metadata", "user_quota"), "GPUs that a user gets without approval.")
@_setting(
    "--policy",
    "RF|FIFO",
    _policy,
    ("metadata", "admin", "scheduling_policy"),
    "Whether a job that does not fit is skipped (RF), or holds up the rest.",
)
@_setting(
    "--time-limit",
    "SECONDS",
    lambda written: as_integer(written, 1, 2**31 - 1),
    ("metadata", "admin", "job_max_time_second"),
    "Given to each job as it is submitted.",
)
@with_session
@retry_lost_races
def set_vc(session: Session, name: str, **settings: tuple[tuple[Place, object], ...]) -> None:
    """Create a VC, or change the settings that are given. The value `none` removes one.

    SKU is the nodes' `sku` label; leave it out for nodes that have none. Repeat an option for each SKU.
    """
    row = row_named(session.reports.vcs(), "vcName", name)
    documents = {column: _json_object(row[column] if row else None) for column in VC_COLUMNS}
    changes = [change for given in settings.values() for change in given]
    for place, value in changes:
        _put(documents, place, value)
    touched = {place[0] for place, _ in changes}
    columns = {column: json.dumps(documents[column]) for column in (touched if row else VC_COLUMNS)}
    if row and parse_vc(row).by_gpu_type and "resourceQuota" in touched and not settings["gpus"]:
        raise Invalid(f"VC {name} has its GPUs in the old `quota` column, which this hides; give --gpus too")
    if not row:
        session.portal.insert("vc", {"vcName": checked_name(name), **columns})
    elif columns:
        session.portal.replace("vc", row, columns)
    click.echo(printable(f"VC {name}: quota {json.dumps(documents['resourceQuota'])}"))
    if problem := parse_vc((row or {}) | columns).problem:
        note(f"Warning: its jobs wait until this is mended: {problem}")


def _json_object(stored: str | None) -> dict[str, Any]:
    """What cannot be read counts as empty, so that a broken row can be set afresh."""
    try:
        return dict(json.loads(stored or "{}"))
    except (ValueError, TypeError, RecursionError):
        return {}


def _put(document: dict[str, Any], place: Place, value: object) -> None:
    for step in place[:-1]:
        if not isinstance(document.get(step), dict):
            document[step] = {}
        document = document[step]
    document[place[-1]] = value
    if value is None:
        del document[place[-1]]
