"""`make demo`: takes the examples from rows to results, in a database and namespace of its own."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import click
import pymysql
import urllib3
import yaml

from lab.api import Api
from lab.common import LabError, wait_until
from lab.state import Lab, current

EXAMPLES = Path(__file__).parents[1] / "examples"
JOBMANAGER = (sys.executable, "-m", "jobmanager")
VC = "research"
USERS = ("alice@example.com", "bob@example.com")
ENDED = ("finished", "failed", "killed", "error")
# The lab's images are only on its own nodes.
PUBLIC_IMAGE = "busybox:1"


class Example(NamedTuple):
    name: str
    status: str
    # What its log must hold, where containers run.
    output: str
    # The lab modes that can show it.
    modes: tuple[str, ...] = ("real",)
    # Exposed and fetched; the job is then killed.
    port: int | None = None


SHOWN = (
    Example("hello", "finished", "Hello from alice", ("real", "simulated", "external")),
    Example("hello-gpu", "finished", "given 2 GPUs", ("real", "simulated")),
    Example("failing", "failed", "The loss is NaN", ("real", "external")),
    Example("mpi", "finished", "2 ranks on 2 hosts: sum 3"),
    Example("web", "killed", "Listening on port 8000", port=8000),
)


def heading(text: str) -> None:
    click.secho(f"\n== {text}", bold=True)


def jobmanager(*arguments: str | Path) -> str:
    done = subprocess.run([*JOBMANAGER, *arguments], stdout=subprocess.PIPE, text=True)
    if done.returncode:
        raise LabError(f"`jobmanager {arguments[0]}` failed")
    return done.stdout


def jobs() -> dict[str, Any]:
    return {job["id"]: job for job in json.loads(jobmanager("list", "--json", "--limit", "10000"))}


@contextlib.contextmanager
def installation(lab: Lab) -> Iterator[Path]:
    """A config file, whose database, namespace and storage last as long as the block."""
    name = f"demo-{uuid.uuid4().hex[:6]}"
    storage, api = lab.storage / name, Api(lab.kubeconfig)
    pods = {"imagePullPolicy": "IfNotPresent", "imagePullSecrets": [], "gracePeriodSeconds": 5}
    config = {
        "clusterId": name,
        "mysql": dict(lab.mysql),
        "storage-mount-path": str(storage),
        "job-manager": {
            "namespace": name,
            "pods": pods | ({"nodeSelector": {}} if lab.mode == "external" else {}),
        },
    }
    with contextlib.ExitStack() as undo:
        storage.mkdir()
        undo.callback(shutil.rmtree, storage, ignore_errors=True)
        path = storage / "config.yaml"
        path.touch(mode=0o600)
        path.write_text(yaml.safe_dump(config))
        undo.callback(_drop_database, lab, f"DLWSCluster-{name}")
        api.request("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        undo.callback(_remove_namespace, api, f"/api/v1/namespaces/{name}")
        wait_until(lambda: api.answers(f"/api/v1/namespaces/{name}/serviceaccounts/default"), "the namespace")
        yield path


def _drop_database(lab: Lab, name: str) -> None:
    login = lab.mysql
    with pymysql.connect(
        host=login["hostname"], port=login["port"], user=login["username"], password=login["password"]
    ) as connection:
        connection.query(f"DROP DATABASE IF EXISTS `{name}`")


def _remove_namespace(api: Api, path: str) -> None:
    # With the daemon gone, nothing else would take its finalizer off the pods that are left.
    for pod in api.get(f"{path}/pods")["items"]:
        with contextlib.suppress(LabError):
            api.request("PATCH", f"{path}/pods/{pod['metadata']['name']}", {"metadata": {"finalizers": None}})
    api.request("DELETE", path)


@contextlib.contextmanager
def daemon() -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen([*JOBMANAGER, "run"]) as process:
        try:
            yield process
        finally:
            process.terminate()


def fill_database() -> None:
    jobmanager("db", "migrate")
    click.echo(jobmanager("vc", "set", VC, "--gpus", "8"), nl=False)
    for uid, user in enumerate(USERS, 20001):
        click.echo(jobmanager("user", "add", user, "--uid", str(uid)), nl=False)


def run_examples(lab: Lab, examples: list[Example], running: subprocess.Popen[bytes]) -> None:
    image = ("--set", f"image={PUBLIC_IMAGE}") if lab.mode == "external" else ()
    for place, example in enumerate(examples):
        owner = ("--user", USERS[place % len(USERS)], "--vc", VC)
        jobmanager(
            "submit", EXAMPLES / f"{example.name}.yaml", *owner, "--set", f"jobId={example.name}", *image
        )
    for example in examples:
        if example.port:
            _visit(example)

    def all_ended() -> bool:
        if running.poll() is not None:
            raise LabError("the daemon has stopped")
        return all(job["status"] in ENDED for job in jobs().values())

    wait_until(all_ended, "the jobs to end")


def _visit(example: Example) -> None:
    url = jobmanager("expose", example.name, str(example.port)).strip()
    # kube-proxy takes a moment to open the port.
    page = urllib3.request("GET", url, timeout=5, retries=urllib3.Retry(6, backoff_factor=0.2)).data.decode()
    click.secho(f"GET {url} -> {page.strip()}", bold=True)
    if f"Served by {example.name}" not in page:
        raise LabError(f"{url} is not the page of job {example.name}")
    jobmanager("kill", example.name, "--reason", "the demo has seen its page")


def surprises(lab: Lab, examples: list[Example]) -> list[str]:
    """Prints each job's log on the way."""
    found, ended = [], jobs()
    for example in examples:
        heading(f"jobmanager logs {example.name}")
        click.echo(log := jobmanager("logs", example.name, "--follow"), nl=False)
        if (status := ended[example.name]["status"]) != example.status:
            found.append(f"{example.name} is {status}, not {example.status}")
        elif lab.mode != "simulated" and example.output not in log:
            found.append(f"the log of {example.name} lacks {example.output!r}")
    return found


@click.command()
@click.option("--keep", is_flag=True, help="Leave the daemon running afterwards, until Ctrl-C.")
def main(keep: bool) -> None:
    """Run the examples, and fail unless each ends as expected."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    lab = current()
    examples = [example for example in SHOWN if lab.mode in example.modes]
    with installation(lab) as config:
        os.environ["JOBMANAGER_CONFIG"] = str(config)
        os.environ.pop("JOBMANAGER_MYSQL_PASSWORD", None)
        heading("An empty database gets a team and two users")
        fill_database()
        heading(f"The daemon's log, as {len(examples)} jobs are submitted")
        with daemon() as running:
            run_examples(lab, examples, running)
            wrong = surprises(lab, examples)
            heading("jobmanager list")
            subprocess.run([*JOBMANAGER, "list"], check=True)
            if wrong:
                raise LabError("; ".join(wrong))
            click.secho(f"\nAll {len(examples)} jobs ended as expected.", fg="green")
            _say_what_was_not_shown(lab, examples)
            if keep:
                _play(config, running)


def _say_what_was_not_shown(lab: Lab, examples: list[Example]) -> None:
    if lab.mode == "simulated":
        click.secho("The nodes were simulated: NO CONTAINER RAN, and no job's command either.", fg="yellow")
    if left_out := [example.name for example in SHOWN if example not in examples]:
        click.echo(f"Left out, as they need the lab's real nodes (root on Linux): {', '.join(left_out)}.")


def _play(config: Path, running: subprocess.Popen[bytes]) -> None:
    heading("The daemon stays up until Ctrl-C. In another terminal, in this directory:")
    click.echo(
        f"export JOBMANAGER_CONFIG={config} PATH={Path(sys.executable).parent}:$PATH\n"
        "python -m lab run -- bash\n"
        f"jobmanager submit examples/hello.yaml --user {USERS[0]} --vc {VC} --wait\n"
    )
    with contextlib.suppress(KeyboardInterrupt):
        running.wait()


if __name__ == "__main__":
    main(prog_name="python -m lab.demo")
