"""What a replay came to."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from jobmanager.model.policy import HOUR
from jobmanager.simulation.replay import Cluster
from jobmanager.simulation.trace import Run


class Figures(NamedTuple):
    jobs: int
    mean_wait_hours: float
    max_wait_hours: float
    utilisation: float  # of all GPUs, from the first submission to the last end


def figures_of(runs: Sequence[Run], cluster: Cluster) -> Figures:
    waits = [run.wait / HOUR for run in runs]
    span = max(run.end for run in runs) - min(run.job.submission_time for run in runs)
    work = sum(run.job.num_gpu * run.job.duration for run in runs)
    capacity = span * cluster.nodes * cluster.gpus_per_node
    return Figures(len(runs), fmean(waits), max(waits), work / capacity if capacity else 0.0)
