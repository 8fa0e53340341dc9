"""A seeded soak on the lab's servers: `make chaos`. Exits 1 if the checker finds anything."""

import sys
import tempfile

import click

from tests.chaos.faults import TARGETS
from tests.chaos.soak import soak


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--jobs", default=1000)
@click.option("--seconds", default=220.0, help="For how long jobs arrive and faults strike.")
@click.option("--seed", default=1, help="Fixes the jobs and the order of the faults, but not the races.")
@click.option("--spare", multiple=True, type=click.Choice(TARGETS), help="Do these no harm.")
@click.option("--patience", default=90.0, help="Seconds without progress, after which a job is stuck.")
@click.option("--broken", is_flag=True, help="Run a daemon with planted bugs, to see the checker fail.")
def main(**options):
    directory = tempfile.mkdtemp(prefix="jobmanager-chaos-")
    print(f"the daemons' logs are in {directory}", flush=True)
    counts, violations = soak(directory, **options)
    for what, count in sorted(counts.items()):
        print(f"{count:7} {what}")
    for rule, cases in violations.items():
        print(f"{len(cases):7} violations of: {rule}", *cases[:5], sep="\n          ")
    sys.exit(any(violations.values()))


main()
