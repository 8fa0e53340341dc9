"""`jobmanager run`: the daemon."""

import logging
import signal
from importlib.metadata import version

import click
from tenacity import Retrying, retry_if_exception, wait_fixed

from jobmanager.cli.check import report_refusals
from jobmanager.cli.common import with_config
from jobmanager.loop.daemon import Daemon
from jobmanager.loop.journal import Outages, start_logging
from jobmanager.model.config import Config
from jobmanager.model.errors import Outage
from jobmanager.store.migrations import pending_steps

log = logging.getLogger(__name__)


@click.command()
@click.option("--dry-run", is_flag=True, help="Say what would be done, and write nothing.")
@with_config
def run(config: Config, dry_run: bool) -> None:
    """Run the daemon. SIGTERM stops it, and leaves jobs running."""
    start_logging(config.manager.log_format)
    signal.signal(signal.SIGTERM, lambda *_: click.get_current_context().exit(0))
    daemon = Daemon(config, dry_run)
    _require_schema(config)
    mode = " as a dry run" if dry_run else ""
    log.info("jobmanager %s starts for cluster %s%s", version("jobmanager"), config.cluster_id, mode)
    for line in report_refusals(config) if dry_run else ():
        log.warning("%s", line)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: daemon.stop())
    daemon.run()


def _require_schema(config: Config) -> None:
    outages = Outages()

    def is_outage(error: BaseException) -> bool:
        if isinstance(error, Outage):
            outages.note(error)
        return isinstance(error, Outage)

    if Retrying(retry=retry_if_exception(is_outage), wait=wait_fixed(1))(pending_steps, config):
        raise click.ClickException(f"database {config.database} is not migrated: run `jobmanager db migrate`")
