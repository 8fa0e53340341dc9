"""Changes to the cluster. Each is safe to repeat, and none can hit a newer object of the same name."""

import contextlib
import time
from collections.abc import Iterator

from jobmanager.cluster.api import Api, Json, Refused, Unanswered, path_of
from jobmanager.cluster.records import Reader
from jobmanager.model import names
from jobmanager.model.cluster import Owned
from jobmanager.model.errors import TryAgain

CREATE_TRIES = 3


class Cluster:
    def __init__(self, api: Api) -> None:
        self.api = api

    def create(self, manifest: Json) -> Json:
        """Create an object, or return the one that an earlier try made.

        Raises Refused if the fault is this object's, and Outage if it is not.
        """
        metadata = manifest["metadata"]
        kind, namespace, name = manifest["kind"], metadata.get("namespace"), metadata["name"]
        failures: list[Exception] = []
        for tries in range(CREATE_TRIES):
            time.sleep(0.1 * tries)
            try:
                return self.api.call("POST", path_of(kind, namespace), manifest)
            except Unanswered as error:
                if not self._fails_alone(manifest):
                    raise
                failures.append(error)
            except Refused as error:
                if error.status != 409:
                    raise
                if error.reason == "AlreadyExists" and (found := self.find(kind, namespace, name)):
                    return _if_same_attempt(found, manifest)
        if len(failures) < CREATE_TRIES:
            raise TryAgain(f"creating {kind} {name} met a conflict")
        raise Refused(500, "InternalError", str(failures[-1]).partition(": ")[2])

    def find(self, kind: str, namespace: str | None, name: str) -> Json | None:
        with _unless(404):
            return self.api.call("GET", path_of(kind, namespace, name))
        return None

    def replace_data(self, manifest: Json) -> None:
        """Create a ConfigMap, or bring the one that exists up to date."""
        if (found := self.create(manifest)).get("data") != manifest["data"]:
            metadata = found["metadata"]
            path = path_of(manifest["kind"], metadata["namespace"], metadata["name"])
            self.api.call("PATCH", path, {"metadata": {"uid": metadata["uid"]}, "data": manifest["data"]})

    def delete(self, target: Owned, force: bool = False) -> None:
        options: Json = {"preconditions": {"uid": target.uid}, "propagationPolicy": "Background"}
        with _unless(404, 409):
            self.api.call("DELETE", _path(target), options | ({"gracePeriodSeconds": 0} if force else {}))

    def release(self, pod: Owned) -> None:
        self._patch(pod, {"$deleteFromPrimitiveList/finalizers": [names.FINALIZER]})

    def annotate(self, pod: Owned, name: str, value: str) -> None:
        self._patch(pod, {"annotations": {name: value}})

    def scale(self, deployment: Owned, replicas: int) -> None:
        self._patch(deployment, {}, {"spec": {"replicas": replicas}})

    def _patch(self, target: Owned, metadata: Json, rest: Json | None = None) -> None:
        # A uid cannot change, so naming it makes the patch fail on any other object.
        with _unless(404, 409, 422):
            self.api.call(
                "PATCH", _path(target), {"metadata": {"uid": target.uid, **metadata}, **(rest or {})}
            )

    def _fails_alone(self, manifest: Json) -> bool:
        """Whether, in dry runs, the server answers for a trivial object of the kind but not for this one."""
        kind, namespace = manifest["kind"], manifest["metadata"].get("namespace")
        specs: dict[str, Json] = {
            "Pod": {"spec": {"containers": [{"name": "probe", "image": "probe"}]}},
            "Service": {"spec": {"clusterIP": "None"}},
        }
        trivial = {"metadata": {"generateName": "jobmanager-probe-"}, **specs.get(kind, {})}
        path = path_of(kind, namespace)
        # A dry run takes no node port, so it passes even when there is none left.
        takes_a_port = manifest.get("spec", {}).get("type") == "NodePort"
        return self._answers(path, trivial) and (takes_a_port or not self._answers(path, manifest))

    def _answers(self, path: str, manifest: Json) -> bool:
        try:
            with contextlib.suppress(Refused):
                self.api.call("POST", path, manifest, {"dryRun": "All"})
        except Unanswered:
            return False
        return True


def _if_same_attempt(found: Json, wanted: Json) -> Json:
    kind, metadata = wanted["kind"], wanted["metadata"]
    reader = Reader(metadata["labels"][names.CLUSTER_LABEL], metadata["namespace"])
    (job_id, attempt), ours = reader.owner(kind, found["metadata"]), reader.owner(kind, metadata)
    what = f"{kind} {metadata['name']}"
    if job_id != ours[0]:
        raise Refused(409, "AlreadyExists", f"{what} exists already, and is not this job's")
    if attempt != ours[1]:
        raise TryAgain(f"{what} of an earlier attempt is still there")
    return found


def _path(target: Owned) -> str:
    return path_of(target.kind, target.namespace, target.name)


@contextlib.contextmanager
def _unless(*harmless: int) -> Iterator[None]:
    try:
        yield
    except Refused as error:
        if error.status not in harmless:
            raise
