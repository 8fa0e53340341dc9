"""The command line."""

import pkgutil
from typing import Any

import click

from jobmanager.cli.common import expected_faults

# Loaded on use: the Kubernetes client alone takes longer to import than `list` takes to run.
COMMANDS = {
    "run": "run:run",
    "check": "check:check",
    "db": "db:db",
    "vc": "vc:vc",
    "user": "user:user",
    "submit": "submit:submit",
    "render": "submit:render",
    "list": "listing:list_jobs",
    "show": "show:show",
    "logs": "logs:logs",
    "kill": "control:kill",
    "pause": "control:pause",
    "resume": "control:resume",
    "approve": "control:approve",
    "scale": "control:scale",
    "expose": "expose:expose",
    "quota": "quota:quota",
    "usage": "history:usage",
    "trace": "history:trace",
    "simulate": "simulate:simulate",
    "orphans": "cleanup:orphans",
    "hand-back": "cleanup:hand_back",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return pkgutil.resolve_name(f"{__name__}.{COMMANDS[cmd_name]}") if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        with expected_faults():
            return super().invoke(ctx)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="jobmanager")
def main() -> None:
    """Shares a Kubernetes GPU cluster among teams."""
