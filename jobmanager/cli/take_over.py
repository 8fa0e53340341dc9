"""Keeps a change of namespace from running the old manager's jobs twice."""

from jobmanager.cli import cluster
from jobmanager.cli.session import Session
from jobmanager.cluster.records import Reader
from jobmanager.model.config import Config
from jobmanager.model.names import label_value

# DLWorkspace's own manager uses no other.
OLD_NAMESPACE = "default"


def obstacle_to_take_over(config: Config) -> str | None:
    if config.manager.namespace == OLD_NAMESPACE:
        return None
    with Session(config) as session:
        inherited = session.reports.launched_by_another()
    if not inherited:
        return None
    reader = Reader(label_value(config.cluster_id), OLD_NAMESPACE)
    pods = cluster.list_all(cluster.connect(config), "Pod", labels="run")
    if not (unseen := sorted(inherited.intersection(reader.pod(pod).job_id for pod in pods))):
        return None
    return (
        f"{len(unseen)} job(s), such as {unseen[0]}, run in namespace {OLD_NAMESPACE} and would run twice: "
        f"set job-manager.namespace to {OLD_NAMESPACE}, or let them end first"
    )
