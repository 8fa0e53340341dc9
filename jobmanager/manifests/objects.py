"""What all of a job's objects have in common."""

from typing import Any

from jobmanager.model import names
from jobmanager.model.config import Config
from jobmanager.model.job import Job

Manifest = dict[str, Any]


def owned(config: Config, job: Job, manifest: Manifest) -> Manifest:
    """Puts the object in the job's namespace, under the labels by which it is found and deleted."""
    metadata = manifest["metadata"]
    labels = {name: str(value) for name, value in metadata.get("labels", {}).items()}
    ours = {
        "namespace": job.progress.namespace or config.manager.namespace,
        "labels": labels | labels_of(config, job),
    }
    return manifest | {"metadata": metadata | ours}


def core_object(config: Config, job: Job, kind: str, name: str, **body: Any) -> Manifest:
    return owned(config, job, {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **body})


def role_selector(config: Config, job: Job, role: str) -> dict[str, str]:
    return labels_of(config, job) | {"jobRole": role}


def labels_of(config: Config, job: Job) -> dict[str, str]:
    """A trial's pods are also its sweep's, to whoever selects by `run`."""
    return names.owner_labels(config.cluster_id, job.id, job.attempt) | {
        "run": job.progress.trial_of or job.id
    }
