"""`jobmanager db`: the tables."""

import click

from jobmanager.cli.common import with_config
from jobmanager.model.config import Config
from jobmanager.store import migrations


@click.group()
def db() -> None:
    """Manage the database."""


@db.command()
@with_config
def migrate(config: Config) -> None:
    """Create the tables, or add ours to DLWorkspace's. Safe to repeat and to interrupt."""
    migrations.migrate(config, click.echo)
    click.echo(f"{config.database} is up to date")
