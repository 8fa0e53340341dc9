"""Tests an installation, and says how to mend it. Writes no row and no Kubernetes object."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import click

from jobmanager.cli import output
from jobmanager.cli.check_cluster import check_cluster
from jobmanager.cli.cluster import NO_CLUSTER
from jobmanager.cli.common import config_option, printable
from jobmanager.cli.findings import Finding, failed, ok, warning
from jobmanager.cli.jobfile import sample_job
from jobmanager.cli.refusals import report_refusals
from jobmanager.cli.session import Session
from jobmanager.cli.take_over import obstacle_to_take_over
from jobmanager.manifests import Manifests, Renderer
from jobmanager.model.config import Config
from jobmanager.model.errors import Outage
from jobmanager.model.job import Identity
from jobmanager.model.schema import Invalid
from jobmanager.model.vc import Vc, parse_vc
from jobmanager.settings import load_strictly
from jobmanager.store.migrations import pending_steps
from jobmanager.workloads import WORKLOADS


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
    # A server that does not answer has been reported above.
    with suppress(*NO_CLUSTER):
        if obstacle := obstacle_to_take_over(config):
            yield failed("take-over", obstacle)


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
        problem = f"{root} is not a directory that uid {os.getuid()} can reach"
        return failed("storage", problem, "Mount the share, or mend storage-mount-path.")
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
