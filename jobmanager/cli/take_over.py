"""Keeps a change of namespace from running the old manager's jobs twice."""

from jobmanager.cli import cluster
from jobmanager.cli.session import Session
from jobmanager.cluster.records import Reader
from jobmanager.model.config import Config
from jobmanager.model.job import LAUNCHED, STOPPING
from jobmanager.model.names import CLUSTER_LABEL, label_value

# DLWorkspace's own manager uses no other.
OLD_NAMESPACE = "default"


def obstacle_to_take_over(config: Config) -> str | None:
    if config.manager.namespace == OLD_NAMESPACE:
        return None
    with Session(config) as session:
        active = session.reports.ids_in(LAUNCHED | STOPPING)
    if not active:
        return None
    reader = Reader(label_value(config.cluster_id), OLD_NAMESPACE)
    pods = cluster.list_all(cluster.connect(config), "Pod", OLD_NAMESPACE, f"run,!{CLUSTER_LABEL}")
    if not (unseen := sorted(active.intersection(reader.pod(pod).job_id for pod in pods))):
        return None
    return (
        f"{len(unseen)} job(s), such as {unseen[0]}, run in namespace {OLD_NAMESPACE} and would run twice: "
        f"set job-manager.namespace to {OLD_NAMESPACE} until the old manager's jobs have ended"
    )
