"""Changes to the cluster that only a person may decide on."""

from collections import defaultdict
from collections.abc import Iterator

import click

from jobmanager.cli import cluster, output
from jobmanager.cli.common import note
from jobmanager.cli.session import Session, with_session
from jobmanager.cluster.api import Api
from jobmanager.cluster.cache import OWNED_KINDS
from jobmanager.cluster.records import Reader
from jobmanager.cluster.writes import Cluster
from jobmanager.model.cluster import Owned, Pod
from jobmanager.model.config import Config
from jobmanager.model.names import CLUSTER_LABEL, label_value
from jobmanager.model.schema import Invalid


@click.command()
@click.option("--delete", is_flag=True, help="Delete them. Make sure first that this is the right database.")
@output.json_option
@with_session
def orphans(session: Session, delete: bool, as_json: bool) -> None:
    """List the objects that this manager made for jobs which have no row."""
    api = cluster.connect(session.config)
    by_job: defaultdict[str, list[Owned]] = defaultdict(list)
    for each in _our_objects(api, session.config):
        by_job[each.job_id or ""].append(each)
    # Rows are read last: a job has its row before any object, so a new one is never mistaken.
    rowless = sorted(by_job.keys() - session.reports.ids_among(by_job) - {""})
    found = [each for job_id in rowless for each in by_job[job_id]]
    rows = [(each.job_id, each.kind, each.namespace, each.name) for each in found]
    if as_json:
        output.print_json([dict(zip(("job", "kind", "namespace", "name"), row, strict=True)) for row in rows])
    else:
        output.show(output.table(("JOB", "KIND", "NAMESPACE", "OBJECT"), rows))
    if delete:
        writes = Cluster(api)
        for each in found:
            writes.delete(each)
            if isinstance(each, Pod) and each.held:
                writes.release(each)
        note(f"Deleted {len(found)} objects of {len(rowless)} jobs.")


@click.command("hand-back")
@with_session
def hand_back(session: Session) -> None:
    """Take this manager's finalizer off its pods, so that DLWorkspace's own can delete them."""
    if leader := session.reports.leader():
        raise Invalid(f"the daemon {leader} is running, and needs the finalizers; stop every replica first")
    api = cluster.connect(session.config)
    held = [pod for pod in _our_pods(api, session.config) if pod.held]
    for pod in held:
        Cluster(api).release(pod)
    click.echo(f"Released {len(held)} pods. They keep running.")


def _our_pods(api: Api, config: Config) -> list[Pod]:
    reader, labels = _ours(config)
    return list(map(reader.pod, cluster.list_all(api, "Pod", labels=labels)))


def _our_objects(api: Api, config: Config) -> Iterator[Owned]:
    """Pods come last, so that a Deployment has gone before its replicas do."""
    (reader, labels), pods = _ours(config), _our_pods(api, config)
    known = sorted({config.manager.namespace, *(pod.namespace for pod in pods)})
    for namespace in [None] if config.manager.user_namespaces.enabled else known:
        for kind in OWNED_KINDS:
            yield from (reader.owned(kind, item) for item in cluster.list_all(api, kind, namespace, labels))
    yield from pods


def _ours(config: Config) -> tuple[Reader, str]:
    value = label_value(config.cluster_id)
    return Reader(value, config.manager.namespace), f"{CLUSTER_LABEL}={value}"
