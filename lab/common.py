"""Where the lab keeps its files, and the few things that all its parts do."""

import hashlib
import os
import shlex
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import click

HOME = Path(os.environ.get("LAB_HOME") or "~/.cache/jobmanager-lab").expanduser().resolve()
PROGRAMS = HOME / "programs"
RUN = HOME / "run"
LOOPBACK = "127.0.0.1"
# Namespaces and cgroups are machine-wide, so their names must differ from one home to the next.
LAB_ID = "lab-" + hashlib.sha256(bytes(HOME)).hexdigest()[:6]


class LabError(click.ClickException):
    """A failure whose message says all that the user needs."""


def say(message: str) -> None:
    click.echo(f"lab: {message}", err=True)


def program(name: str) -> Path:
    return PROGRAMS / "bin" / name


def call(*command: str | Path) -> None:
    """Run a command quietly; its output is shown only if it fails."""
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise LabError(f"`{shlex.join(map(str, command))}` failed:\n{(done.stdout + done.stderr)[-2000:]}")


def wait_until(condition: Callable[[], object], what: str, seconds: float = 180) -> None:
    deadline = time.monotonic() + seconds
    pause = 0.005
    while not condition():
        if time.monotonic() > deadline:
            raise LabError(f"waited {seconds:g} s for {what}")
        time.sleep(pause)
        pause = min(pause * 2, 0.25)


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])
