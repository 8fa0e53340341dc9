"""One pod on a simulated node, and the statuses that a kubelet reports for it."""

import threading
import time
from datetime import UTC, datetime
from http import HTTPStatus

from lab.api import Api, Json
from lab.common import LOOPBACK
from lab.simulated.log_server import NoLog
from lab.simulated.logs import Log

NEVER_STARTED = {
    "exitCode": 137,
    "reason": "ContainerStatusUnknown",
    "message": "The container could not be located when the pod was terminated",
}


def timestamp(moment: datetime | None = None, pattern: str = "%Y-%m-%dT%H:%M:%SZ") -> str:
    return (moment or datetime.now(UTC)).astimezone(UTC).strftime(pattern)


class Pod:
    """The API server's copy is the truth, so a status that a test patched in is respected."""

    def __init__(self, api: Api, manifest: Json, address: str, *, held: bool) -> None:
        metadata = manifest["metadata"]
        self.manifest = manifest
        self.uid: str = metadata["uid"]
        self.node: str = manifest["spec"]["nodeName"]
        self.path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}"
        self.logs = {container["name"]: Log() for container in manifest["spec"]["containers"]}
        self.held = held
        self.stop_delay: float | None = None
        self.lock = threading.RLock()
        self._api = api
        self._address = address
        self._observing = threading.Lock()
        self._stopping_since: float | None = None

    @property
    def pending(self) -> bool:
        return bool(self.manifest["status"]["phase"] == "Pending")

    @property
    def ended(self) -> bool:
        return self.manifest["status"]["phase"] in ("Succeeded", "Failed")

    @property
    def deleted(self) -> bool:
        return "deletionTimestamp" in self.manifest["metadata"]

    def observe(self, manifest: Json) -> None:
        with self._observing:
            # The watch can lag behind the answers to our own writes.
            if int(manifest["metadata"]["resourceVersion"]) > int(
                self.manifest["metadata"]["resourceVersion"]
            ):
                self.manifest = manifest
        if self.ended:
            self.close_logs()

    def close_logs(self) -> None:
        for log in self.logs.values():
            log.close()

    def log(self, container: str | None) -> Log:
        return self.logs[container or next(iter(self.logs))]

    def readable_log(self, container: str) -> Log:
        state = self._states().get(container, {})
        subject = f'container "{container}" in pod "{self.manifest["metadata"]["name"]}"'
        if "running" not in state and "terminated" not in state:
            reason = state.get("waiting", {}).get("reason", "ContainerCreating")
            raise NoLog(HTTPStatus.BAD_REQUEST, f"{subject} is waiting to start: {reason}")
        if state.get("terminated", {}).get("reason") == NEVER_STARTED["reason"]:
            raise NoLog(HTTPStatus.BAD_REQUEST, f"{subject} is terminated")
        return self.logs[container]

    def start(self) -> None:
        self._report({name: {"running": {"startedAt": timestamp()}} for name in self.logs})

    def finish(self, exit_code: int, reason: str | None = None, message: str | None = None) -> None:
        now, before = timestamp(), self._states()
        reason = reason or ("Error" if exit_code else "Completed")
        outcome = {"exitCode": exit_code, "reason": reason, "message": message, "finishedAt": now}
        self.close_logs()  # first, so that whoever sees the end can read the last line
        self._report(
            {
                name: {"terminated": outcome | before.get(name, {}).get("running", {"startedAt": now})}
                for name in self.logs
            }
        )

    def stop(self, default_delay: float) -> float | None:
        """Carry on with a deletion. Return the seconds until there is more to do, if any."""
        if not self.ended:
            self._stopping_since = self._stopping_since or time.monotonic()
            delay = default_delay if self.stop_delay is None else self.stop_delay
            grace = self.manifest["metadata"]["deletionGracePeriodSeconds"]
            remaining: float = self._stopping_since + min(delay, grace) - time.monotonic()
            if self.pending:
                self._report({name: {"terminated": NEVER_STARTED} for name in self.logs})
            elif remaining > 0:
                return remaining
            else:
                self.finish(143 if delay <= grace else 137)
        if self.manifest["metadata"]["deletionGracePeriodSeconds"]:
            self._api.delete_now(self.path, self.uid)
        return None

    def mark_ready(self) -> None:
        """The control plane marks a dead node's pods unready; a node that comes back puts that right."""
        if self.manifest["status"]["phase"] == "Running":
            self._report(self._states())

    def _states(self) -> dict[str, Json]:
        return {
            entry["name"]: entry["state"] for entry in self.manifest["status"].get("containerStatuses", [])
        }

    def _report(self, states: dict[str, Json]) -> None:
        now, spec = timestamp(), self.manifest["spec"]
        running = any("running" in state for state in states.values())
        failed = any(state.get("terminated", {}).get("exitCode") for state in states.values())
        started = self.manifest["status"].get("startTime", now)
        completed = {"terminated": {"exitCode": 0, "reason": "Completed", "finishedAt": started}}
        address = LOOPBACK if spec.get("hostNetwork") else self._address
        status = {
            "phase": "Running" if running else "Failed" if failed else "Succeeded",
            "startTime": started,
            "hostIP": LOOPBACK,
            "hostIPs": [{"ip": LOOPBACK}],
            "podIP": address,
            "podIPs": [{"ip": address}],
            "conditions": [
                *(
                    {"type": kind, "status": str(running), "lastTransitionTime": now}
                    for kind in ("Ready", "ContainersReady")
                ),
                {"type": "Initialized", "status": "True", "lastTransitionTime": started},
            ],
            "initContainerStatuses": [
                self._entry(each, completed) for each in spec.get("initContainers", [])
            ],
            "containerStatuses": [self._entry(each, states[each["name"]]) for each in spec["containers"]],
        }
        # Conditions that others set, such as DisruptionTarget, stay.
        ours = ("Ready", "ContainersReady", "Initialized")
        status["conditions"] += [
            each for each in self.manifest["status"].get("conditions", []) if each["type"] not in ours
        ]
        patch = {"metadata": {"uid": self.uid}, "status": status}
        self.observe(self._api.request("PATCH", f"{self.path}/status", patch))

    def _entry(self, container: Json, state: Json) -> Json:
        return {
            "name": container["name"],
            "image": container["image"],
            "imageID": "",
            "containerID": f"simulated://{self.uid}-{container['name']}",
            "ready": "running" in state,
            "started": "running" in state,
            "restartCount": 0,
            "state": state,
        }
