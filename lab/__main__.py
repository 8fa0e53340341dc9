"""The command line: `python -m lab`."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import click

from lab import images, lifecycle
from lab.common import PROGRAMS, RUN, LabError, say
from lab.lifecycle import Request
from lab.services import Service
from lab.state import Lab

EXISTING_FILE = click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path)
DESCRIPTIONS = {
    "real": "real MySQL and Kubernetes, {} real nodes; their GPUs are only a number",
    "simulated": "real MySQL, API server and scheduler, {} SIMULATED nodes: NO CONTAINER RUNS"
    " (real nodes need root on Linux)",
    "external": "real MySQL, and the cluster that you named ({} nodes)",
}


def lab_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--kubeconfig", type=EXISTING_FILE, help="Use this cluster, and start only MySQL."),
        click.option("--simulated", is_flag=True, help="Simulate the nodes, even as root."),
        click.option("--nodes", type=click.IntRange(0, 200), default=2, show_default=True),
    ):
        command = option(command)
    return command


def describe(lab: Lab) -> str:
    return DESCRIPTIONS[lab.mode].format(len(lab.nodes))


def running_lab() -> Lab:
    if lab := lifecycle.find():
        return lab
    raise LabError("the lab is down; `python -m lab up` starts it")


@click.group()
def main() -> None:
    """Real MySQL and real Kubernetes on this machine."""
    for number in lifecycle.STOP_SIGNALS:
        signal.signal(number, lambda received, _: sys.exit(128 + received))


@main.command()
@lab_options
def up(nodes: int, simulated: bool, kubeconfig: Path | None) -> None:
    """Start the lab and leave it up."""
    with lifecycle.use(Request(nodes, simulated, kubeconfig), keep=True) as lab:
        say(describe(lab))


@main.command()
def down() -> None:
    """Stop the lab and delete its data. Downloads and images are kept."""
    lifecycle.down()


@main.command()
def status() -> None:
    """Show what runs. Exits with 1 if the lab is down."""
    lab = running_lab()
    click.echo(describe(lab))
    for service in Service.all():
        click.echo(f"{service.name:16} {'running' if service.running else 'stopped':8} {service.log}")


@main.command(context_settings={"allow_interspersed_args": False})
@lab_options
@click.argument("command", nargs=-1, required=True)
def run(nodes: int, simulated: bool, kubeconfig: Path | None, command: tuple[str, ...]) -> None:
    """Run COMMAND in the lab that is up, or else in one that lasts as long as COMMAND."""
    with lifecycle.use(Request(nodes, simulated, kubeconfig), keep=False) as lab:
        say(describe(lab))
        environment = os.environ | {
            "KUBECONFIG": str(lab.kubeconfig),
            "LAB_STATE": str(lifecycle.STATE),
            "MYSQL_HOME": str(RUN),
            "PATH": f"{PROGRAMS / 'bin'}{os.pathsep}{os.environ['PATH']}",
        }
        try:
            child = subprocess.Popen(command, env=environment)
        except OSError as error:
            raise LabError(f"cannot run {command[0]}: {error.strerror}") from error

        def forward(number: int, _: object) -> None:
            # A terminal has sent Ctrl-C to the command already; a second would cut its clean-up short.
            if number != signal.SIGINT or not sys.stdin.isatty():
                child.send_signal(number)

        for number in lifecycle.STOP_SIGNALS:
            signal.signal(number, forward)
        code = child.wait()
    sys.exit(code if code >= 0 else 128 - code)


@main.command()
@click.argument("archives", nargs=-1, type=EXISTING_FILE)
def load(archives: tuple[Path, ...]) -> None:
    """Import image ARCHIVES into every node; without any, the lab's own images, built if missing."""
    lab = running_lab()
    if lab.mode != "real":
        raise LabError(f"only real nodes hold images, and this lab is {lab.mode}")
    lifecycle.load_images(lab, list(archives) or images.build_missing())


if __name__ == "__main__":
    main(prog_name="python -m lab")
