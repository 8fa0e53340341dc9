"""`jobmanager simulate`: try a policy or a purchase on a trace of jobs."""

import importlib.util
import json
import math
import time
from dataclasses import replace
from pathlib import Path

import click
from rich.console import Console
from rich.progress import Progress
from rich.table import Column, Table

from jobmanager.cli.common import config_option, note, printable, read_config
from jobmanager.model.policy import Policy
from jobmanager.simulation.figures import Figures, figures_of
from jobmanager.simulation.queues import Baseline, Scheduler
from jobmanager.simulation.replay import Cluster, Queue, replay
from jobmanager.simulation.trace import Run, TraceError, TraceJob, read_trace, write_schedule

_OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)
_OURS, _FIFO, _SKIP = "jobmanager", "FIFO", "skip blocked"


@click.command()
@click.argument("trace", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--nodes", type=click.IntRange(1, 100_000), required=True, help="The size of the cluster.")
@click.option("--gpus-per-node", type=click.IntRange(1, 1024), default=8, show_default=True)
@click.option(
    "--time-limits",
    type=click.FloatRange(1, 1000),
    metavar="FACTOR",
    help="Give each job a time limit of FACTOR times its duration.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
@click.option("--schedule", type=_OUTPUT, metavar="OUT.csv", help="Write when and where each job ran.")
@click.option("--plot", type=_OUTPUT, metavar="OUT.png", help="Draw utilisation, and waits by job size.")
@config_option(required=False)
def simulate(
    trace: Path,
    nodes: int,
    gpus_per_node: int,
    time_limits: float | None,
    as_json: bool,
    schedule: Path | None,
    plot: Path | None,
    config_file: Path | None,
) -> None:
    """Replay a trace of jobs through the scheduler, beside FIFO and skipping blocked jobs.

    TRACE is a CSV file with the columns job_id, submission_time, duration (both in seconds) and num_gpu,
    and optionally user.
    """
    _check_options(trace, time_limits, schedule, plot)
    cluster = Cluster(nodes, gpus_per_node)
    policy = read_config(config_file).manager.scheduling if config_file else Policy()
    try:
        jobs = read_trace(trace)
    except (TraceError, OSError) as error:
        raise click.ClickException(printable(f"{trace}: {error}")) from None
    if not any(job.user for job in jobs):
        policy = replace(policy, user_gpu_limit=None)
    feasible = [job for job in jobs if _can_run(job, cluster, policy)]
    if not feasible:
        raise click.ClickException("every job is larger than the cluster or its user's limit")
    if left_out := len(jobs) - len(feasible):
        note(
            f"Warning: left out {left_out:,} of {len(jobs):,} jobs: larger than the cluster or a user's limit"
        )

    queues = {
        _OURS: Scheduler(cluster, policy, time_limits),
        _FIFO: Baseline(cluster, skips=False),
        _SKIP: Baseline(cluster, skips=True),
    }
    results = {name: _replay(name, feasible, queue) for name, queue in queues.items()}
    limits = f"time limits of {time_limits:g} x duration" if time_limits else "no time limits"
    title = f"{len(feasible):,} jobs on {nodes:,} nodes of {gpus_per_node} GPUs, {limits}"
    figures = {name: figures_of(runs, cluster) for name, runs in results.items()}
    if as_json:
        baselines = {"fifo": figures[_FIFO]._asdict(), "skip_blocked": figures[_SKIP]._asdict()}
        click.echo(
            json.dumps(figures[_OURS]._asdict() | {"left_out": left_out, "baselines": baselines}, indent=2)
        )
    else:
        click.echo(title)
        Console().print(_table(figures))
    try:
        if schedule:
            with schedule.open("w", encoding="utf-8", newline="") as file:
                write_schedule(results[_OURS], file)
        if plot:
            from jobmanager.simulation.plot import draw

            draw(results, cluster, f"{trace.name}: {title}", plot)
    except OSError as error:
        raise click.ClickException(printable(str(error))) from None


def _check_options(trace: Path, time_limits: float | None, schedule: Path | None, plot: Path | None) -> None:
    """Refuses before the replay what would otherwise fail after it."""
    if time_limits is not None and math.isnan(time_limits):
        raise click.UsageError("--time-limits must be a number")
    for path in filter(None, (schedule, plot)):
        if not path.parent.is_dir():
            raise click.UsageError(f"there is no directory {path.parent}")
        if path.exists() and path.samefile(trace):
            raise click.UsageError(f"{path} is the trace itself")
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise click.UsageError("--plot takes a name that ends in .png, .svg or .pdf")
    if plot and importlib.util.find_spec("matplotlib") is None:
        raise click.ClickException("--plot needs matplotlib: pip install 'jobmanager[plot]'")


def _can_run(job: TraceJob, cluster: Cluster, policy: Policy) -> bool:
    (pods, gpus), limit = cluster.pods_of(job), policy.gpu_limit_of(job.user)
    return pods <= cluster.nodes and (limit is None or pods * gpus <= limit)


def _replay(name: str, jobs: list[TraceJob], queue: Queue) -> list[Run]:
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(name, total=len(jobs))
        told_at = time.monotonic()

        def advance() -> None:
            nonlocal told_at
            progress.advance(task)
            # A log gets a line now and then in place of the bar.
            if not console.is_terminal and time.monotonic() > told_at + 10:
                told_at = time.monotonic()
                note(f"{name}: started {progress.tasks[0].completed:,.0f} of {len(jobs):,} jobs")

        return replay(jobs, queue, advance)


def _table(figures: dict[str, Figures]) -> Table:
    headings = ("mean wait (h)", "worst wait (h)", "utilisation")
    table = Table("policy", *(Column(heading, justify="right") for heading in headings), box=None)
    for name, each in figures.items():
        table.add_row(
            name, f"{each.mean_wait_hours:.2f}", f"{each.max_wait_hours:.1f}", f"{each.utilisation:.1%}"
        )
    return table
