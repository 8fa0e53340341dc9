"""One run: users, faults, a calm in which all must settle, and the verdict."""

import contextlib
import time
from random import Random

import pymysql

from lab.api import UNAVAILABLE
from tests.chaos.checker import Checker
from tests.chaos.faults import TARGETS, Faults, Replica
from tests.chaos.jobs import QUOTAS, scripts
from tests.chaos.kubelet import Kubelet
from tests.harness import USERS, Site

SETTINGS = {
    # No job may end for the cluster's faults, so that each has exactly one right outcome.
    "recovery": {"maxFailures": 1000, "nodeLostSeconds": 5, "forceDeleteSeconds": 2, "badNodeSeconds": 20},
    "pods": {"gracePeriodSeconds": 3},
    "api": {"timeoutSeconds": 5, "watchSeconds": 10},
}
ACTIVE = ("unapproved", "queued", "scheduling", "running")
# The portal's rules: from which statuses, to which.
MOVES = {
    "kill": ((*ACTIVE, "pausing", "paused"), "killing"),
    "pause": (ACTIVE, "pausing"),
    "resume": (("paused",), "unapproved"),
}


def soak(directory, jobs, seconds, seed, spare=(), patience=90.0, broken=False):
    """Return the counts, and each rule's violations."""
    mix = scripts(Random(seed), jobs, seconds, list(USERS))
    program = ("-m", "tests.chaos.broken" if broken else "jobmanager")
    with Site(directory, nodes=4, gpus=8, manager=SETTINGS) as site, contextlib.ExitStack() as stack:
        for vc, gpus in QUOTAS.items():
            site.set_vc(vc, gpus)
        kubelet = Kubelet(site, mix)
        checker = Checker(site, mix, kubelet.notice)
        replicas = [stack.enter_context(contextlib.closing(Replica(site, program))) for _ in range(2)]
        site.until(lambda: "leading" in site.log, "a leader")
        began = time.monotonic()
        faults = Faults(
            site, replicas, kubelet, seed, seconds, [each for each in TARGETS if each not in spare]
        )
        try:
            _play_users(site, mix)
        finally:
            faults.stop()
        _settle(site, checker, patience)
        counts, violations = checker.verdict()
        violations["no traceback in a daemon's log"] = [
            str(each.log_path) for each in site.daemons if "Traceback" in each.log
        ]
        totals = {"seconds": round(time.monotonic() - began), "leaders": site.log.count("leading, with")}
        return {**counts, **faults.counts, **totals}, violations


def _play_users(site, mix):
    began = time.monotonic()
    for moment, move, script in sorted(
        ((*each, job) for job in mix for each in job.moves), key=lambda m: m[0]
    ):
        time.sleep(max(began + moment - time.monotonic(), 0))
        site.until(lambda move=move, script=script: _try(site, move, script), "MySQL", 120)


def _try(site, move, script):
    try:
        if move == "submit":
            site.submit(script.id, script.user, script.vc, **script.params)
        else:
            _move(site, move, script.id)
    except pymysql.IntegrityError:
        # An earlier try got through.
        return True
    except pymysql.OperationalError:
        return False
    return True


def _move(site, move, pattern):
    allowed, status = MOVES[move]
    site.sql(
        "UPDATE jobs SET jobStatus = %s WHERE jobId LIKE %s AND jobStatus IN %s", status, pattern, allowed
    )


def _settle(site, checker, patience):
    """However slow the machine, wait for as long as jobs move; but not for jobs that go round for ever."""
    moves, began = None, time.monotonic()
    moved_at = began
    while time.monotonic() < min(moved_at + patience, began + 10 * patience):
        with contextlib.suppress(*UNAVAILABLE, pymysql.OperationalError):
            _move(site, "resume", "job-%")
            undone, moves_now = checker.progress()
            if not undone:
                return
            if moves_now != moves:
                moves, moved_at = moves_now, time.monotonic()
        time.sleep(1)
