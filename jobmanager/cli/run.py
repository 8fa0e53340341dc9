"""`jobmanager run`: the daemon."""

import logging
import signal
from importlib.metadata import version
from pathlib import Path

import click
from tenacity import Retrying, retry_if_exception, wait_fixed

from jobmanager import operations
from jobmanager.cli.common import config_option, note
from jobmanager.cli.refusals import report_refusals
from jobmanager.cli.take_over import obstacle_to_take_over
from jobmanager.loop.daemon import Daemon
from jobmanager.loop.journal import start_logging
from jobmanager.manifests import Renderer
from jobmanager.model.errors import Outage
from jobmanager.operations.reload import Reloader
from jobmanager.settings import load_config, load_strictly
from jobmanager.store.migrations import pending_steps

log = logging.getLogger(__name__)


@click.command()
@click.option("--dry-run", is_flag=True, help="Say what would be done, and write nothing.")
@click.option("--check-config", is_flag=True, help="Only test the config and the templates, with no server.")
@config_option()
def run(config_file: Path, dry_run: bool, check_config: bool) -> None:
    """Run the daemon. SIGHUP reloads the config. SIGTERM stops it, and leaves jobs running."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    config, warnings = (load_strictly if check_config else load_config)(config_file)
    for warning in warnings:
        note(f"Warning: {warning}")
    if check_config:
        Renderer(config)
        return
    start_logging(config.manager.log_format)
    signal.signal(signal.SIGTERM, lambda *_: click.get_current_context().exit(0))
    daemon = Daemon(config, dry_run)
    reloader = Reloader(daemon, config_file)
    signal.signal(signal.SIGHUP, lambda *_: reloader.request())
    operations.attach(daemon, reloader)
    _require_readiness(daemon)
    mode = " as a dry run" if dry_run else ""
    log.info("jobmanager %s starts for cluster %s%s", version("jobmanager"), config.cluster_id, mode)
    for line in report_refusals(config) if dry_run else ():
        log.warning("%s", line)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: daemon.stop())
    daemon.run()


def _require_readiness(daemon: Daemon) -> None:
    def is_outage(error: BaseException) -> bool:
        if isinstance(error, Outage):
            daemon.outages.note(error)
        return isinstance(error, Outage)

    config, patiently = daemon.config, Retrying(retry=retry_if_exception(is_outage), wait=wait_fixed(1))
    if patiently(pending_steps, config):
        raise click.ClickException(f"database {config.database} is not migrated: run `jobmanager db migrate`")
    if obstacle := patiently(obstacle_to_take_over, config):
        raise click.ClickException(obstacle)
