"""Judges a run by a trigger's record of the rows and a watch of its own, with none of the daemon's code."""

import contextlib
import json
import threading
import time
from collections import Counter, defaultdict

from lab.api import UNAVAILABLE
from tests.chaos.jobs import QUOTAS

RULES = LOST, KILL, TWICE, AGAIN, QUOTA, LEFT, OUTCOME = (
    "no job lost or stuck",
    "no kill ignored",
    "no two attempts at once",
    "no finished job run again",
    "no quota exceeded",
    "no object left over",
    "no outcome that the pods do not bear out",
)
ENDED = ("finished", "failed", "killed", "error")
# These may overtake a success: the attempt was ended before the pod was.
OVERTAKING = ("paused", "preempted", "node-lost", "deleted")


class Checker:
    def __init__(self, site, scripts, on_pod):
        self._site, self._scripts, self._on_pod = site, {each.id: each for each in scripts}, on_pod
        self._found = {rule: {} for rule in RULES}
        # The pods that run now, by uid; by job, the attempts that ran and the codes that they exited with.
        self._running, self._ran, self._exits = {}, defaultdict(set), defaultdict(dict)
        self._started, self._closed = set(), False
        site.sql("CREATE TABLE moves (id SERIAL, jobId TEXT, old TEXT, new TEXT, attempt INT)")
        site.sql(
            "CREATE TRIGGER moved AFTER UPDATE ON jobs FOR EACH ROW INSERT INTO moves"
            " SELECT NULL, NEW.jobId, OLD.jobStatus, NEW.jobStatus, NEW.attempt"
            " FROM DUAL WHERE OLD.jobStatus <> NEW.jobStatus"
        )
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def progress(self):
        """What is not done yet, and how much has happened."""
        jobs = self._site.sql("SELECT jobId, jobStatus FROM jobs WHERE jobStatus NOT IN %s", ENDED)
        [row] = self._site.sql("SELECT COUNT(*) AS moves FROM moves")
        return jobs or self._leftovers(), row["moves"]

    def verdict(self):
        assert self._watcher.is_alive(), "the checker's watch has died"
        self._closed, site = True, self._site
        self._watcher.join()
        rows = {row["jobId"]: row for row in site.sql("SELECT jobId, jobStatus, errorMsg FROM jobs")}
        moves = site.sql("SELECT * FROM moves ORDER BY id")
        attempts = site.sql("SELECT jobId, a.attempt, cause FROM job_attempts a JOIN jobs j ON j.id = jobRow")
        causes = {(each["jobId"], each["attempt"]): each["cause"] for each in attempts}
        for move in moves:
            self._check_move(**move)
        killed = {move["jobId"] for move in moves if move["new"] == "killing"}
        for job, script in self._scripts.items():
            self._check_end(script, rows.get(job, {"jobStatus": "gone"}), job in killed, causes)
        for each in self._leftovers():
            self._found[LEFT][each["metadata"]["uid"]] = each["metadata"]["name"]
        counts = Counter(f"jobs {row['jobStatus']}" for row in rows.values())
        counts.update(f"attempts ended as {cause}" for cause in causes.values())
        counts.update(f"users' {move['new']}" for move in moves if move["new"] in ("killing", "pausing"))
        counts.update({"pods started": len(self._started), "changes of status": len(moves)})
        return counts, {rule: list(cases.values()) for rule, cases in self._found.items()}

    def _note(self, rule, job, what):
        self._found[rule].setdefault(job, f"{job}: {what}")

    def _check_move(self, id, jobId, old, new, attempt):
        if old == "killing" and new != "killed":
            self._note(KILL, jobId, f"killing became {new}")
        if old in ENDED:
            self._note(AGAIN, jobId, f"{old} became {new}")
        if new in ENDED and max(self._ran[jobId], default=0) > attempt:
            self._note(AGAIN, jobId, f"ran after attempt {attempt} was {new}")

    def _check_end(self, script, row, killed, causes):
        job, status, exits = script.id, row["jobStatus"], self._exits[script.id]
        if status not in ENDED:
            self._note(KILL if status == "killing" else LOST, job, f"is still {status}")
        elif status != ("killed" if killed else "failed" if script.exit_code else "finished"):
            self._note(OUTCOME, job, f"is {status}: {row['errorMsg']}")
        elif not killed and script.exit_code not in exits.values():
            self._note(OUTCOME, job, f"is {status}, but no pod exited with {script.exit_code}")
        for attempt, code in exits.items():
            # A gang's attempt may also have been ended for the loss of another pod.
            overtaken = causes.get((job, attempt)) in OVERTAKING or script.decider != job
            if code == 0 and max(self._ran[job]) > attempt and not overtaken:
                self._note(AGAIN, job, f"ran after attempt {attempt} had succeeded")

    def _leftovers(self):
        site = self._site
        found = [
            each
            for kind in ("pods", "secrets", "services")
            for each in site.api.get(site.path(kind))["items"]
        ]
        return found + site.objects(kinds=["configmaps", "deployments"])

    def _watch(self):
        api, path, version = self._site.api, self._site.path("pods"), None
        while not self._closed:
            with contextlib.suppress(*UNAVAILABLE):
                if version is None:
                    listed = api.get(path)
                    self._running, version = {}, listed["metadata"]["resourceVersion"]
                    for pod in listed["items"]:
                        self._see(pod, gone=False)
                target = f"{path}?watch=1&timeoutSeconds=2&resourceVersion={version}"
                for event in map(json.loads, api.open("GET", target, preload_content=False)):
                    version = event["object"]["metadata"].get("resourceVersion")
                    if event["type"] != "ERROR":
                        self._see(event["object"], gone=event["type"] == "DELETED")
                continue
            time.sleep(0.2)

    def _see(self, pod, gone):
        metadata, phase = pod["metadata"], pod["status"]["phase"]
        script = self._scripts[metadata["labels"]["jobId"]]
        job, attempt = script.id, int(metadata["labels"]["jobmanager/attempt"])
        self._on_pod(pod)
        ended = (pod["status"].get("containerStatuses") or [{"state": {}}])[0]["state"].get("terminated")
        if ended and metadata["name"] == script.decider and ended["exitCode"] == script.exit_code:
            self._ran[job].add(attempt)
            self._exits[job][attempt] = ended["exitCode"]
        if gone or phase != "Running":
            self._running.pop(metadata["uid"], None)
            return
        gpus = int(pod["spec"]["containers"][0]["resources"].get("limits", {}).get("nvidia.com/gpu", 0))
        charged = 0 if script.params["preemptionAllowed"] else gpus
        self._running[metadata["uid"]] = job, attempt, script.vc, charged
        self._started.add(metadata["uid"])
        self._ran[job].add(attempt)
        if len(attempts := {each[1] for each in self._running.values() if each[0] == job}) > 1:
            self._note(TWICE, job, f"attempts {sorted(attempts)} ran together")
        used = sum(each[3] for each in self._running.values() if each[2] == script.vc)
        if charged and used > QUOTAS[script.vc]:
            users = sorted((each[0], each[3]) for each in self._running.values() if each[2] == script.vc)
            self._note(QUOTA, job, f"at {time.strftime('%X')} {script.vc} used {used} GPUs: {users}")
