"""Which recent jobs the permissions would refuse, for `check` and for a dry run."""

from collections import defaultdict
from contextlib import suppress
from typing import Any

import yaml

from jobmanager.cli.common import printable
from jobmanager.cli.session import Session
from jobmanager.model.config import Config, Permissions
from jobmanager.model.schema import Invalid, schema_of
from jobmanager.store.rows import decode_params
from jobmanager.workloads import read_spec
from jobmanager.workloads.permissions import refusals

RECENT_JOBS = 1000
JOBS_NAMED = 3


def report_refusals(config: Config) -> list[str]:
    """Lines on the recent jobs that the permissions would refuse, and the config that allows them."""
    with Session(config) as session:
        rows = session.reports.newest_params(RECENT_JOBS)
    refused: defaultdict[tuple[str, str, bool | str], dict[str, None]] = defaultdict(dict)
    for row in rows:
        user, vc = row["userName"], row["vcName"].strip()
        with suppress(Invalid):
            spec = read_spec(decode_params(row["jobParams"]), row["jobId"], user, vc, config)
            for refusal in refusals(spec.params, user, vc, config):
                refused[vc.lower(), refusal.permission, refusal.value][row["jobId"]] = None
    if not refused:
        return []
    count = len({job_id for job_ids in refused.values() for job_id in job_ids})
    lines = [f"{count} of the newest {len(rows)} jobs would be refused:"]
    allowed: dict[str, dict[str, Any]] = {}
    for (vc, permission, value), job_ids in refused.items():
        more = f" and {len(job_ids) - JOBS_NAMED} more" if len(job_ids) > JOBS_NAMED else ""
        what = permission if value is True else f"{permission} {value}"
        lines.append(f"  VC {vc} lacks {what}: {', '.join(list(job_ids)[:JOBS_NAMED])}{more}")
        # A VC's own entry replaces the one named `*`, so it must repeat what that allows.
        entry = allowed.setdefault(vc, _as_config(config.permissions_of(vc)))
        entry[permission] = True if value is True else [*entry.get(permission, ()), value]
    section = yaml.safe_dump({"job-manager": {"permissions": allowed}}, allow_unicode=True)
    lines += ["If you trust these VCs with the nodes, this config allows them:", *section.splitlines()]
    return [printable(line).replace("\n", " ") for line in lines]


def _as_config(permissions: Permissions) -> dict[str, Any]:
    granted = {
        field.data_key: getattr(permissions, name) for name, field in schema_of(Permissions).fields.items()
    }
    return {str(name): value is True or list(value) for name, value in granted.items() if value}
