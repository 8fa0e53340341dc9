"""A picture of a replay: utilisation over time, and waits by job size."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jobmanager.model.policy import HOUR
from jobmanager.simulation.replay import Cluster
from jobmanager.simulation.trace import Run

_COLOURS = ("#0072b2", "#999999", "#e69f00")
_STEPS = 120

Results = Mapping[str, Sequence[Run]]


def draw(results: Results, cluster: Cluster, title: str, path: Path) -> None:
    figure = Figure(figsize=(12, 7.5), layout="constrained")
    axes = figure.subplot_mosaic([["use", "use"], ["Mean", "Worst"]])
    _utilisation(axes["use"], results, cluster)
    for measure in ("Mean", "Worst"):
        _waits(axes[measure], results, measure)
    for each in axes.values():
        each.spines[["top", "right"]].set_visible(False)
    figure.suptitle(title, parse_math=False)
    figure.legend(
        *axes["Mean"].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
    )
    figure.savefig(path, dpi=110)


def _utilisation(axes: Axes, results: Results, cluster: Cluster) -> None:
    first = min(run.job.submission_time for runs in results.values() for run in runs)
    last = max(first + 1, *(run.end for runs in results.values() for run in runs))
    edges = np.linspace(first, last, _STEPS + 1)
    unit, seconds = ("Days", 24 * HOUR) if last - first > 72 * HOUR else ("Hours", HOUR)
    for layer, (runs, colour) in enumerate(zip(results.values(), _COLOURS, strict=True)):
        starts, ends, gpus = np.array([(run.start, run.end, run.job.num_gpu) for run in runs]).T
        work = [(np.clip(edge, starts, ends) - starts) @ gpus for edge in edges]
        busy = 100 * np.diff(work) / np.diff(edges) / (cluster.nodes * cluster.gpus_per_node)
        axes.plot(((edges[1:] + edges[:-1]) / 2 - first) / seconds, busy, color=colour, zorder=9 - layer)
    axes.set(title="Utilisation", xlabel=f"{unit} since the first job", ylabel="GPUs busy (%)", ylim=(0, 102))


def _waits(axes: Axes, results: Results, measure: str) -> None:
    sizes = sorted({_size_class(run) for runs in results.values() for run in runs})
    for index, ((name, runs), colour) in enumerate(zip(results.items(), _COLOURS, strict=True)):
        waits = defaultdict(list)
        for run in runs:
            waits[_size_class(run)].append(run.wait / HOUR)
        hours = [fmean(each) if measure == "Mean" else max(each) for each in (waits[s] or [0] for s in sizes)]
        axes.bar(np.arange(len(sizes)) + (index - 1) * 0.27, hours, 0.27, label=name, color=colour)
    axes.set_xticks(range(len(sizes)), [str(size) for size in sizes])
    axes.set(title=f"{measure} wait by job size", xlabel="GPUs, rounded up to a power of two", ylabel="Hours")


def _size_class(run: Run) -> int:
    return run.job.num_gpu and 1 << (run.job.num_gpu - 1).bit_length()
