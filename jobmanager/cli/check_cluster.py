"""The part of `check` that asks Kubernetes."""

from collections import Counter
from collections.abc import Iterator, Mapping

from jobmanager.cli import cluster
from jobmanager.cli.findings import Finding, failed, ok, warning
from jobmanager.cluster import records
from jobmanager.cluster.api import Api, path_of
from jobmanager.manifests import Manifests
from jobmanager.model.cluster import Node
from jobmanager.model.config import Config, barring
from jobmanager.model.vc import Vc

REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
# What the daemon does, by resource: across the cluster, and in its namespace.
CLUSTER_RIGHTS = {"nodes": "list watch", "pods": "list watch"}
NAMESPACE_RIGHTS = {
    "pods": "get create patch delete",
    "pods/log": "get",
    "pods/exec": "get create",
    "events": "list watch create",
    "services": "get list watch create delete",
    "secrets": "get list watch create delete",
    "configmaps": "get list watch create patch delete",
    "deployments.apps": "get list watch create patch delete",
}


def check_cluster(config: Config, vcs: list[Vc], samples: Mapping[str, Manifests]) -> Iterator[Finding]:
    try:
        api = cluster.connect(config)
        version = api.call("GET", "/version").get("gitVersion")
        yield ok("cluster", f"Kubernetes {version} at {api.configuration.host}")
        if lacking := list(_lacking_rights(api, config.manager.namespace)):
            remedy = "Grant these to the daemon's account, with a ClusterRole and a Role."
            yield failed("rights", f"this account may not {'; '.join(lacking)}", remedy)
            return
        yield ok("rights", "this account has all that the daemon needs")
        yield from check_nodes(config, list(map(records.node, cluster.list_all(api, "Node"))), vcs)
    except cluster.NO_CLUSTER as fault:
        yield failed("cluster", str(fault), "Check KUBECONFIG, or the pod's service account.")
        return
    if samples:
        yield _check_admission(api, config, samples)


def _lacking_rights(api: Api, own_namespace: str) -> Iterator[str]:
    for namespace, rights in (("", CLUSTER_RIGHTS), (own_namespace, NAMESPACE_RIGHTS)):
        for resource, verbs in rights.items():
            if denied := [verb for verb in verbs.split() if not _may(api, verb, resource, namespace)]:
                yield f"{', '.join(denied)} {resource} in {namespace or 'the whole cluster'}"


def _may(api: Api, verb: str, resource: str, namespace: str) -> bool:
    resource, _, part = resource.partition("/")
    resource, _, group = resource.partition(".")
    asked = {"verb": verb, "resource": resource, "subresource": part, "group": group, "namespace": namespace}
    return bool(api.call("POST", REVIEWS, {"spec": {"resourceAttributes": asked}})["status"]["allowed"])


def check_nodes(config: Config, nodes: list[Node], vcs: list[Vc]) -> Iterator[Finding]:
    obstacles = [(node, _obstacle(node, config)) for node in nodes]
    usable = [node for node, obstacle in obstacles if not obstacle]
    counts = Counter(obstacle for _, obstacle in obstacles if obstacle)
    gpus = sum(node.allocatable.gpu for node in usable)
    facts = [f"{len(usable)} of {len(nodes)} can run jobs, with {gpus} GPUs"]
    message = "; ".join(facts + [f"{count} {obstacle}" for obstacle, count in counts.items()])
    if not usable:
        remedy = "Use `kubectl label node`, or change nodeSelector or tolerations under job-manager.pods."
        # A cluster that autoscales may have no node until a pod asks for one.
        yield (failed if config.manager.scheduling.places_pods else warning)("nodes", message, remedy)
        return
    yield ok("nodes", message) if gpus else warning("nodes", message, "Is NVIDIA's device plugin running?")
    skus = {node.labels.get("sku", "") for node in usable}
    for vc in vcs:
        if not vc.by_gpu_type and (absent := sorted(vc.quota.keys() - skus)):
            remedy = f"The nodes' SKUs are {sorted(skus)}; see `jobmanager vc set --help`."
            yield warning(
                "nodes", f"VC {vc.name} has quota for SKUs that no usable node has: {absent}", remedy
            )


def _obstacle(node: Node, config: Config) -> str | None:
    for name, value in config.manager.pods.node_selector:
        if node.labels.get(name, "") != value:
            return f"without the label {name}={value}"
    if node.cordoned or not node.ready:
        return "cordoned" if node.cordoned else "not Ready"
    return next(
        (f"with the taint {key}" for key in barring(node.taints, config.manager.pods.tolerations)), None
    )


def _check_admission(api: Api, config: Config, samples: Mapping[str, Manifests]) -> Finding:
    namespace = config.manager.namespace
    for job_type, manifests in samples.items():
        for manifest in manifests.services + manifests.pods:
            query = {"dryRun": "All", "fieldValidation": "Strict"}
            try:
                api.call("POST", path_of(manifest["kind"], namespace), manifest, query)
            except cluster.NO_CLUSTER as fault:
                remedy = (
                    f"Namespace {namespace} must exist, and admit the pods that `jobmanager render` prints."
                )
                return failed("pods", f"a sample {job_type} was refused: {fault}", remedy)
    return ok("pods", f"namespace {namespace} accepts the samples, in a dry run")
