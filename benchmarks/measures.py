"""Each function measures one thing, and returns its figures by name."""

import random
import signal
import statistics
import time
from collections import Counter

from benchmarks import bare
from benchmarks.rig import portal_params
from tests.harness import USERS, encode

OPEN = ("unapproved", "queued", "scheduling", "running", "killing")
GANG = {"jobtrainingtype": "PSDistJob"}
LISTINGS = {
    "everything": "",
    "by status": "--status failed --status error",
    "by user and VC": "--user user1@example.com --vc vc1",
    "by a user and a VC with no job in common": "--user user1@example.com --vc vc2",
}
chance = random.Random(0)


def _percentiles(name, seconds):
    figures = {"median": statistics.median(seconds)}
    if len(seconds) >= 100:
        figures["99th percentile"] = statistics.quantiles(seconds, n=100, method="inclusive")[-1]
    figures[f"worst of {len(seconds)}"] = max(seconds)
    return {f"{name}, {figure} (ms)": 1000 * value for figure, value in figures.items()}


def _kill_all(rig):
    rig.sql("UPDATE jobs SET jobStatus = 'killing' WHERE jobStatus IN %s", OPEN)
    rig.await_count(OPEN, 0)
    rig.wait_until_cleared()
    rig.await_calm_servers()


def _cpu_seconds(rig):
    return Counter(daemon=rig.cpu_seconds()) + rig.others_cpu_seconds()


def latencies(rig, samples):
    launches, ends, kills = [], [], []
    for number in range(samples):
        # At a random point of the daemon's polling cycle.
        time.sleep(chance.uniform(0.1, 0.2))
        began = time.time()
        [job] = rig.insert(1, resourcegpu=1)
        launches.append(rig.until(lambda job=job: rig.created.get(job)) - began)
        rig.wait(job, "running")
        time.sleep(chance.uniform(0.1, 0.2))
        began = time.time()
        if number % 2:
            rig.set_status(job, "killing")
            kills.append(rig.until(lambda job=job: rig.deleted.get(job)) - began)
            rig.wait(job, "killed")
        else:
            rig.nodes.finish(rig.namespace, job)
            rig.wait(job, "finished")
            ends.append(rig.changed_at(job) - began)
    return (
        _percentiles("row to pod", launches)
        | _percentiles("pod ended to row", ends)
        | _percentiles("killing to delete", kills)
    )


def handovers(rig, running, samples):
    """From a pod's end to the pod of the job that takes its GPU."""
    seconds = []
    for _ in range(samples):
        time.sleep(chance.uniform(0.3, 0.4))
        before, began = len(rig.created), time.time()
        rig.nodes.finish(rig.namespace, running.pop())
        rig.until(lambda before=before: len(rig.created) > before)
        seconds.append(max(rig.created.values()) - began)
    return _percentiles("GPU freed to next pod", seconds)


def burst(rig, jobs):
    yardstick, bare_to_running = bare.seconds_to_launch(rig, jobs)
    rig.start_counted()
    [doomed] = rig.insert(1)
    rig.wait(doomed, "running")
    cpu, began = _cpu_seconds(rig), time.time()
    batch = rig.insert(jobs)
    rig.until(lambda: sum(job in rig.created for job in batch) >= jobs // 3, "a third of the burst", 600)
    middle = time.time()
    [other] = rig.insert(1, users=["bob@example.com"])
    rig.set_status(doomed, "killing")
    rig.until(lambda: all(job in rig.created for job in [*batch, other]), "the burst", 600)
    seconds = max(rig.created[job] for job in batch) - began
    rig.await_count(["running"], jobs + 1)
    to_running, cpu = time.time() - began, _cpu_seconds(rig) - cpu
    figures = {
        "burst, bare client (pods/s)": jobs / yardstick,
        "burst, daemon (pods/s)": jobs / seconds,
        "burst, daemon / bare": yardstick / seconds,
        "burst until all pods run, bare client (pods/s)": jobs / bare_to_running,
        "burst until all rows say running, daemon (jobs/s)": jobs / to_running,
        **{f"burst, CPU per job, {who} (ms)": 1000 * used / jobs for who, used in cpu.items()},
        "in the burst, another user's row to pod (ms)": 1000 * (rig.created[other] - middle),
        "in the burst, killing to delete (ms)": 1000 * (rig.deleted[doomed] - middle),
    }
    _kill_all(rig)
    rig.daemon.stop()
    return figures


def gangs(rig, sizes):
    figures = {}
    rig.start_counted(BENCH_BYTES="1")
    for workers in sizes:
        before = rig.counts()
        _launch_gang(rig, workers)
        sent = rig.counts() - before
        figures[f"gang of {workers}, requests"] = sent["requests"]
        figures[f"gang of {workers}, KiB sent"] = sent["bytes"] / 1024
        _kill_all(rig)
    rig.daemon.stop()
    return figures


def gang_speed(rig, workers, runs):
    """A launch takes only seconds, so it is repeated, in turn with the bare client's."""
    ratios = []
    for _ in range(runs):
        yardstick, _ = bare.seconds_to_launch(rig, 1, **GANG, numpsworker=workers)
        rig.start_counted()
        ratios.append(yardstick / _launch_gang(rig, workers))
        _kill_all(rig)
        rig.daemon.stop()
    summaries = {"lowest": min, "middle": statistics.median, "highest": max}
    return {
        f"gang of {workers}, daemon / bare, {name} of {runs}": of(ratios) for name, of in summaries.items()
    }


def _launch_gang(rig, workers):
    """Wait until all pods know their peers, and return the seconds until all existed."""
    began = time.time()
    [job] = rig.insert(1, **GANG, numpsworker=workers)
    rig.wait(job, "running", seconds=600)
    rig.until(lambda: all("jobmanager/peers" in pod["metadata"]["annotations"] for pod in rig.pods(job)))
    return max(at for pod, at in rig.created.items() if pod.startswith(f"{job}-")) - began


def job_types(rig):
    """What one more pod costs, from launches of two sizes."""
    figures = {}
    for name, size in (
        ("RayJob", "numWorkers"),
        ("PaddleJob", "parallelism"),
        ("GraphScopeJob", "numWorkers"),
    ):
        requests = []
        for pods in (4, 16):
            before = rig.counts()
            [job] = rig.insert(1, jobtrainingtype=name, **{size: pods})
            rig.wait(job, "running")
            rig.await_quiet(1)
            requests.append((rig.counts() - before)["requests"])
            _kill_all(rig)
        figures[f"{name}, requests for each further pod"] = (requests[1] - requests[0]) / 12
    return figures


def takeovers(rig):
    figures = {}
    for how in (signal.SIGKILL, signal.SIGTERM):
        leader = rig.daemon
        rig.start_counted(wait_for="starts for")
        time.sleep(3)
        began = time.time()
        leader.process.send_signal(how)
        rig.until(lambda: "leading" in rig.daemon.log)
        figures[f"{how.name} to the standby leading (s)"] = time.time() - began
    rig.daemon.stop()
    began = time.time()
    rig.start_counted()
    return figures | {"start to leading (s)": time.time() - began}


def endpoints(rig, samples):
    [job] = rig.insert(1)
    rig.wait(job, "running")
    seconds = []
    for port in range(8000, 8000 + samples):
        time.sleep(chance.uniform(0.1, 0.2))
        version = rig.api.get(rig.path("services"))["metadata"]["resourceVersion"]
        path = f"{rig.path('services')}?watch=1&resourceVersion={version}"
        with rig.api.open("GET", path, preload_content=False) as watch:
            began = time.time()
            rig.add_endpoint(job, f"port-{port}", podPort=port)
            next(watch.stream())
            seconds.append(time.time() - began)
    _kill_all(rig)
    return _percentiles("endpoint row to Service", seconds)


def fill(rig, running, waiting):
    """Return the running jobs. The rest wait for their VC's quota."""
    rig.set_vc("full", gpus=running)
    jobs = []
    while len(jobs) < running:
        jobs += rig.insert(min(1000, running - len(jobs)), "full", list(USERS), resourcegpu=1)
    rig.await_count(["running"], running)
    for done in range(0, waiting, 500):
        rig.insert(min(500, waiting - done), "full", list(USERS), resourcegpu=1)
    rig.await_count(["queued"], waiting)
    rig.await_quiet(15)
    return jobs


def idle(rig, seconds):
    def events():
        return rig.counts()["events"]

    # Kubernetes Events are sent slowly, and may still tell of what came before.
    rig.until(lambda: events() == (time.sleep(2) or events()), "the last Events", 120)
    before, cpu = rig.counts(), rig.cpu_seconds()
    time.sleep(seconds)
    sent = rig.counts() - before
    return {
        "idle, requests a second": (sent["requests"] + sent["events"]) / seconds,
        "idle, log reads a second": sent["log reads"] / seconds,
        "idle, writes but the lease's": sent["row writes"],
        "idle, % of a core": 100 * (rig.cpu_seconds() - cpu) / seconds,
        "memory (MiB)": rig.mebibytes(),
    }


def settled(rig, running, seconds):
    """Idle again, once every job's log has been found silent twice."""
    time.sleep(min(2 * running / rig.config.manager.api.log_reads_per_second, 600))
    return {
        name.replace("idle", "long idle"): value
        for name, value in idle(rig, seconds).items()
        if "idle" in name
    }


def restart(rig):
    rig.daemon.stop()
    [job] = rig.insert(1)
    began = time.time()
    rig.start_counted()
    seconds = rig.until(lambda: rig.created.get(job)) - began
    rig.set_status(job, "killing")
    return {"restart to a new job's pod (s)": seconds}


def history(rig, rows):
    """Add ended jobs, as of long ago: those of 200 users in 10 VCs, one in 20 failed."""
    thousand = "(" + " UNION ALL ".join(f"SELECT {number} AS n" for number in range(1000)) + ")"
    params = encode(portal_params("old", "user0@example.com", "vc0"))
    for start in range(0, rows // 1000, 50):
        rig.sql(
            f"""INSERT INTO jobs (jobId, familyToken, isParent, jobName, userName, vcName, jobType, jobParams,
                jobStatus, changedAt)
            SELECT CONCAT('old-', LPAD(a.n * 1000 + b.n, 7, '0')), '', 1, 'old',
                CONCAT('user', b.n MOD 200, '@example.com'), CONCAT('vc', b.n MOD 10), 'training', %s,
                IF(a.n MOD 20, 'finished', 'failed'), NOW() - INTERVAL 30 DAY
            FROM {thousand} a, {thousand} b WHERE a.n >= %s AND a.n < %s ORDER BY a.n, b.n""",
            *(params, start, min(start + 50, rows // 1000)),
        )
    rig.await_calm_servers()
    figures = {}
    for name, flags in LISTINGS.items():
        began = time.time()
        assert rig.cli("list", *flags.split()).returncode == 0
        figures[f"`jobmanager list`, {name} (s)"] = time.time() - began
    return figures


def churn(rig, jobs):
    """Memory after each tenth of these jobs, which end as soon as they start."""
    figures, ended, began = {}, rig.count("finished"), time.time()
    rig.nodes.on_start = lambda nodes, pod: nodes.finish(rig.namespace, pod["metadata"]["name"])
    for tenth in range(1, 11):
        for _ in range(4):
            ended += len(rig.insert(jobs // 40))
            rig.await_count(["finished"], ended)
        figures[f"churn, memory after {10 * tenth}% (MiB)"] = rig.mebibytes()
        print(f"  ... {tenth * jobs // 10} jobs have come and gone", flush=True)
    rig.nodes.on_start = None
    return figures | {"churn (jobs/s)": jobs / (time.time() - began)}
