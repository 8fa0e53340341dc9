"""A site with instruments: a watch of its own that times pods, and the daemon's counts, CPU and memory."""

import json
import signal
import threading
import time
from collections import Counter
from itertools import cycle

import psutil

from tests.harness import IMAGE, Site, encode

GPUS_PER_NODE = 8
SERVERS = {"mysqld": "MySQL", "kube-apiserver": "Kubernetes", "etcd": "Kubernetes"}
SERVERS |= {"kube-scheduler": "Kubernetes", "kube-controller": "Kubernetes"}


def portal_params(job, user, vc):
    """As the portal stores them: no two rows are alike."""
    alias = user.partition("@")[0]
    return {
        "jobId": job,
        "jobName": job,
        "familyToken": job,
        "isParent": 1,
        "userName": user,
        "vcName": vc,
        "jobType": "training",
        "jobtrainingtype": "RegularJob",
        "userId": "20001",
        "resourcegpu": 0,
        "image": IMAGE,
        "cmd": f"python train.py --name {job}",
        "cpurequest": "100m",
        "jobPath": f"{alias}/jobs/260101/{job}",
        "workPath": alias,
        "dataPath": "",
        "preemptionAllowed": False,
        "hostNetwork": False,
        "isPrivileged": False,
        "mountpoints": [],
        "envs": [{"name": "RUN", "value": job}],
        "plugins": {"blobfuse": [], "imagePull": []},
    }


class Rig(Site):
    def __enter__(self):
        super().__enter__()
        # By pod name, when the watch first showed it in each state.
        self.created, self.started, self.deleted = {}, {}, {}
        self._names = iter(range(10**9))
        version = self.api.get(self.path("pods"))["metadata"]["resourceVersion"]
        threading.Thread(target=self._watch, args=(version,), daemon=True).start()
        return self

    def _watch(self, version):
        while True:
            path = f"{self.path('pods')}?watch=1&resourceVersion={version}"
            for line in self.api.open("GET", path, preload_content=False, timeout=None):
                now, event = time.time(), json.loads(line)
                assert event["type"] != "ERROR", f"the benchmark's own watch fell behind: {event}"
                metadata = event["object"]["metadata"]
                version = metadata["resourceVersion"]
                self.created.setdefault(metadata["name"], now)
                if event["object"]["status"]["phase"] == "Running":
                    self.started.setdefault(metadata["name"], now)
                if "deletionTimestamp" in metadata:
                    self.deleted.setdefault(metadata["name"], now)

    def start_counted(self, wait_for="leading", **env):
        self._counts = self.directory / "counts.json"
        env = {"BENCH_COUNTS": str(self._counts), **env}
        self.daemon = self.start(program=("-m", "benchmarks.counted"), env=env, wait_for=wait_for)
        self.process = psutil.Process(self.daemon.process.pid)

    def counts(self):
        self._counts.unlink(missing_ok=True)
        self.daemon.process.send_signal(signal.SIGUSR1)
        self.until(self._counts.exists, "the daemon's counts")
        return Counter(json.loads(self._counts.read_text()))

    def cpu_seconds(self):
        return sum(self.process.cpu_times()[:2])

    def others_cpu_seconds(self):
        """Of the servers, and of this process, which plays the nodes."""
        seconds = Counter({"simulated nodes": time.process_time()})
        for process in psutil.process_iter(["name", "cpu_times"]):
            for program, server in SERVERS.items():
                if process.info["name"].startswith(program):
                    seconds[server] += sum(process.info["cpu_times"][:2])
        return seconds

    def mebibytes(self):
        return self.process.memory_info().rss / 2**20

    def new_id(self):
        return f"b{next(self._names)}"

    def insert(self, count, vc="platform", users=("alice@example.com",), **params):
        """Insert rows in one statement, and return their ids."""
        jobs = [self.new_id() for _ in range(count)]
        rows = [
            (job, job, 1, job, user, vc, "training", encode(portal_params(job, user, vc) | params))
            for job, user in zip(jobs, cycle(users))
        ]
        columns = "jobId, familyToken, isParent, jobName, userName, vcName, jobType, jobParams"
        self.sql(f"INSERT INTO jobs ({columns}) VALUES {', '.join(['%s'] * count)}", *rows)
        return jobs

    def count(self, *statuses):
        return self.sql("SELECT COUNT(*) AS jobs FROM jobs WHERE jobStatus IN %s", statuses)[0]["jobs"]

    def await_count(self, statuses, wanted, seconds=1200):
        deadline, told_at = time.monotonic() + seconds, time.monotonic()
        while (have := self.count(*statuses)) != wanted:
            assert time.monotonic() < deadline, (
                f"{have} jobs are {statuses}, not {wanted}\n{self.log[-3000:]}"
            )
            if time.monotonic() > told_at + 15:
                told_at = time.monotonic()
                print(f"  ... {have} jobs are {'/'.join(statuses)}; waiting for {wanted}", flush=True)
            time.sleep(0.5)

    def await_quiet(self, calm=5):
        """Until no row has changed for a while."""
        latest = "SELECT MAX(changedAt) < NOW(6) - INTERVAL %s SECOND AS quiet FROM jobs"
        self.until(lambda: time.sleep(0.5) or self.sql(latest, calm)[0]["quiet"] != 0, "quiet", 600)

    def await_calm_servers(self):
        """Until they have finished with whatever came before."""

        def calm():
            before = self.others_cpu_seconds().total()
            time.sleep(1)
            return self.others_cpu_seconds().total() - before < 0.3

        self.until(calm, "calm servers", 600)

    def changed_at(self, job):
        return float(
            self.sql("SELECT UNIX_TIMESTAMP(changedAt) AS at FROM jobs WHERE jobId = %s", job)[0]["at"]
        )
