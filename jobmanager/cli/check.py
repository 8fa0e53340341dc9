"""Tests an installation, and says how to mend it. Writes no row and no Kubernetes object."""

import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
import yaml

from jobmanager.cli import output
from jobmanager.cli.check_cluster import check_cluster
from jobmanager.cli.common import config_option, printable
from jobmanager.cli.findings import Finding, failed, ok, warning
from jobmanager.cli.jobfile import sample_job
from jobmanager.cli.session import Session
from jobmanager.manifests import Manifests, Renderer
from jobmanager.model.config import Config, Permissions
from jobmanager.model.errors import Outage
from jobmanager.model.job import Identity
from jobmanager.model.schema import Invalid, schema_of
from jobmanager.model.vc import Vc, parse_vc
from jobmanager.operations.reload import load_strictly
from jobmanager.store.migrations import pending_steps
from jobmanager.store.rows import decode_params
from jobmanager.workloads import WORKLOADS, read_spec
from jobmanager.workloads.permissions import refusals

RECENT_JOBS = 1000
JOBS_NAMED = 3


@click.command()
@output.json_option
@config_option()
def check(config_file: Path, as_json: bool) -> None:
    """Test the config, database, cluster, storage and templates. Exits with 1 if any fails."""
    findings = []
    for finding in _findings(config_file):
        findings.append(finding)
        if not as_json:
            status = click.style(f"{finding.status:8}", fg=output.COLOURS[finding.status])
            text = "\n".join(filter(None, (finding.message, finding.remedy)))
            click.echo(f"{status}{finding.subject:12}" + printable(text).replace("\n", "\n" + " " * 20))
    if as_json:
        output.print_json([finding._asdict() for finding in findings])
    sys.exit(int(any(finding.status == "failed" for finding in findings)))


def _findings(path: Path) -> Iterator[Finding]:
    try:
        config, doubts = load_strictly(path)
    except Invalid as fault:
        yield failed("config", str(fault), "config.example.yaml explains every key.")
        return
    yield from [warning("config", doubt) for doubt in doubts] or [ok("config", str(path))]
    vcs: list[Vc] = []
    try:
        yield from _check_database(config, vcs)
    except Outage as outage:
        remedy = f"Check the `mysql` section, and that the account has all rights on {config.database}."
        yield failed("database", str(outage), remedy)
    yield _check_storage(config)
    try:
        samples = _render_samples(config)
        yield ok("templates", f"rendered a sample {', '.join(samples)}")
    except Invalid as fault:
        samples = {}
        yield failed("templates", str(fault), "Mend job-manager.templates; `jobmanager render` tries it.")
    yield from check_cluster(config, vcs, samples)


def _check_database(config: Config, vcs: list[Vc]) -> Iterator[Finding]:
    """Adds the VCs that it reads to `vcs`."""
    pending = pending_steps(config)
    yield ok("database", f"{config.mysql.username}@{config.mysql.hostname}:{config.mysql.port} answers")
    if pending:
        yield failed("schema", f"{config.database} lacks {pending} steps", "Run `jobmanager db migrate`.")
        # A database of DLWorkspace's has jobs already; an empty server has no table to read.
        with suppress(Outage):
            yield _check_permissions(config)
        return
    yield ok("schema", f"{config.database} is up to date")
    with Session(config) as session:
        vcs.extend(map(parse_vc, session.reports.vcs()))
        users, leader = session.reports.identities(), session.reports.leader()
    for subject, count, command in (("VCs", len(vcs), "vc set"), ("users", len(users), "user add")):
        yield ok(subject, str(count)) if count else warning(subject, "none", f"Run `jobmanager {command}`.")
    for vc in vcs:
        if vc.problem:
            yield warning(
                "VCs", f"{vc.name}: {vc.problem}", "Its jobs wait. Mend it with `jobmanager vc set`."
            )
    yield _check_permissions(config)
    yield ok("daemon", f"{leader} leads" if leader else "none is running; `jobmanager run` starts one")


def _check_permissions(config: Config) -> Finding:
    if lines := report_refusals(config):
        return warning("permissions", "\n".join(lines))
    return ok("permissions", "they allow all that recent jobs asked for")


def _check_storage(config: Config) -> Finding:
    root = Path(config.storage_path)
    if not os.path.isdir(root):  # noqa: PTH112  # Path.is_dir raises where it may not look
        return failed("storage", f"{root} is not a directory", "Mount the share, or mend storage-mount-path.")
    manifests = root / "jobfiles"
    if not os.access(manifests if os.access(manifests, os.F_OK) else root, os.W_OK | os.X_OK):
        remedy = f"Jobs run, but their manifests are not saved. Let uid {os.getuid()} write there."
        return warning("storage", f"{manifests} cannot be written", remedy)
    claim = config.manager.pods.storage_claim
    source = f"claim {claim}" if claim else "the same path on their node, which all nodes must share"
    source = f"{config.nfs.server}:{config.nfs.path}" if config.nfs.server else source
    return ok("storage", f"{root} can be written; pods mount {source}")


def _render_samples(config: Config) -> dict[str, Manifests]:
    renderer, samples = Renderer(config), {}
    for workload in WORKLOADS.values():
        try:
            job = sample_job(config, workload.name)
        except Invalid:
            continue  # It needs parameters of its own. Its template has been compiled all the same.
        samples[workload.name] = renderer.render(job, Identity(name=job.user, uid=1000, gid=1000))
    return samples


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
