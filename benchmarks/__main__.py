"""`make bench`: the daemon against real MySQL, API server and scheduler, on simulated nodes."""

import json
import tempfile
from pathlib import Path

import click
from matplotlib.figure import Figure

from benchmarks import measures
from benchmarks.rig import GPUS_PER_NODE, Rig

PARTS = ("empty", "burst", "gangs", "settled", "loaded", "history", "churn")


def run(running, parts, samples, churn):
    """Yield each situation with its figures. The other sizes are in proportion to the jobs running."""
    nodes = running // GPUS_PER_NODE + 10
    with tempfile.TemporaryDirectory() as scratch, Rig(scratch, nodes, GPUS_PER_NODE) as rig:
        if "burst" in parts:
            yield "empty", measures.burst(rig, running // 5)
        if "gangs" in parts:
            yield "empty", measures.gangs(rig, (8, 64, 256))
            yield "empty", measures.gang_speed(rig, 256, 5)
        rig.start_counted()
        if "empty" in parts:
            yield "empty", measures.latencies(rig, samples)
            yield "empty", measures.endpoints(rig, 10)
            yield "empty", measures.job_types(rig)
            yield "empty", measures.takeovers(rig)
        if not {"settled", "loaded", "history", "churn"}.intersection(parts):
            return
        jobs = measures.fill(rig, running, 2 * running)
        if "settled" in parts:
            yield "loaded", measures.settled(rig, running, 30)
        if "loaded" in parts:
            yield from _loaded(rig, "loaded", jobs, samples)
        if "history" in parts:
            yield "with history", measures.history(rig, 200 * running)
            rig.await_quiet(15)
            yield from _loaded(rig, "with history", jobs, samples)
        if "churn" in parts:
            yield "loaded", measures.churn(rig, churn or 4 * running)


def _loaded(rig, situation, jobs, samples):
    yield situation, measures.idle(rig, 30)
    yield situation, measures.latencies(rig, samples)
    yield situation, measures.handovers(rig, jobs, samples // 4)
    yield situation, measures.restart(rig)


def table(results):
    columns = list(dict.fromkeys(column for row in results.values() for column in row))
    lines = [["measure", *columns], ["---"] * (len(columns) + 1)]
    lines += [
        [name, *(f"{row[each]:.4g}" if each in row else "" for each in columns)]
        for name, row in results.items()
    ]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def plot(results, path):
    medians = {name.partition(",")[0]: row for name, row in results.items() if "median" in name}
    figure = Figure(figsize=(9, 1 + 1.4 * len(medians)), layout="constrained")
    for axes, (name, row) in zip(
        figure.subplots(len(medians), sharex=True, squeeze=False).flat, medians.items(), strict=True
    ):
        axes.bar_label(axes.barh(list(row), list(row.values())), fmt="%.0f", padding=3)
        axes.set_title(f"{name}: median, in ms", loc="left")
        axes.invert_yaxis()
    figure.savefig(path)


@click.command()
@click.option("--running", multiple=True, default=(500, 5000), show_default=True, help="Jobs running.")
@click.option("--part", "parts", multiple=True, default=PARTS, type=click.Choice(PARTS))
@click.option("--samples", default=100, show_default=True, help="Jobs for each latency.")
@click.option("--churn", default=0, help="Short jobs to run; by default four times --running.")
@click.option("--out", default=Path("build/bench"), show_default=True, type=click.Path(path_type=Path))
def main(running, parts, samples, churn, out):
    out.mkdir(parents=True, exist_ok=True)
    results = {}
    for size in running:
        for situation, figures in run(size, parts, samples, churn):
            for name, value in figures.items():
                print(f"{size}, {situation}: {name}: {value:.4g}", flush=True)
                results.setdefault(name, {})[f"{size}, {situation}"] = value
            (out / "results.json").write_text(json.dumps(results, indent=1))
    (out / "table.md").write_text(table(results))
    if any("median" in name for name in results):
        plot(results, out / "latencies.png")
    print(f"\n{table(results)}\nThe table and the plot are in {out}.")


if __name__ == "__main__":
    main()
