"""Where a pod may run, and what it takes there."""

from jobmanager.manifests.objects import Manifest, role_selector
from jobmanager.model.config import Config
from jobmanager.model.job import Job
from jobmanager.model.resources import GPU
from jobmanager.model.roles import Role, Spec

NODE_TROUBLE = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def node_selector(job: Job, spec: Spec) -> dict[str, str]:
    return dict(spec.node_selector) | {name: value for name, value in job.progress.pool_selector if value}


def affinity(config: Config, job: Job, role: Role, index: int) -> Manifest | None:
    node = role.node_of(index)
    fields = [_node_name("In", node)] if node else []
    # Terms are alternatives, and "empty or absent" takes two.
    alternatives: list[list[Manifest]] = [[]]
    for label in (name for name, value in job.progress.pool_selector if not value):
        ways: list[Manifest] = [
            {"key": label, "operator": "DoesNotExist"},
            {"key": label, "operator": "In", "values": [""]},
        ]
        alternatives = [[*expressions, way] for expressions in alternatives for way in ways]
    rules: Manifest = {}
    if fields or alternatives[0]:
        terms = [
            {
                name: rule
                for name, rule in (("matchFields", fields), ("matchExpressions", expressions))
                if rule
            }
            for expressions in alternatives
        ]
        rules["nodeAffinity"] = {
            "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}
        }
    # Only a preference: the node that failed the job may be the one node that it fits.
    if job.progress.avoid_nodes and not node:
        elsewhere = {"matchFields": [_node_name("NotIn", name) for name in job.progress.avoid_nodes]}
        rules.setdefault("nodeAffinity", {})[PREFERRED] = [{"weight": 100, "preference": elsewhere}]
    if role.spread and not node:
        siblings = {
            "labelSelector": {"matchLabels": role_selector(config, job, role.name)},
            "topologyKey": "kubernetes.io/hostname",
        }
        apart = [{"weight": 5, "podAffinityTerm": siblings}]
        rules["podAntiAffinity"] = {PREFERRED: apart}
    return rules or None


def _node_name(operator: str, name: str) -> Manifest:
    return {"key": "metadata.name", "operator": operator, "values": [name]}


def tolerations(config: Config) -> list[Manifest]:
    configured = (
        {"key": each.label, "operator": each.operator, "value": each.value, "effect": each.effect}
        for each in config.manager.pods.tolerations
    )
    # Longer than the manager's own wait, so that it is the manager that gives a node up.
    seconds = int(config.manager.recovery.node_lost) + 60
    patience = {"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds}
    return [
        *({name: value for name, value in each.items() if value} for each in configured),
        *({"key": taint, **patience} for taint in NODE_TROUBLE),
    ]


def resources(config: Config, job: Job, role: Role) -> Manifest:
    own = role.requests.minus(role.sidecars)
    # A request of 0 is written out, since Kubernetes takes an absent one to equal the limit.
    requests = {"cpu": f"{own.cpu}m", "memory": str(own.memory)}
    limits = {}
    if role.cpu_limit:
        limits["cpu"] = f"{role.cpu_limit}m"
    if role.memory_limit:
        limits["memory"] = str(role.memory_limit)
    if role.requests.gpu:
        extra = config.manager.pods.extra_resources.get(job.progress.sku or "", {})
        limits |= {name: str(count) for name, count in {**extra, GPU: role.requests.gpu}.items()}
    return {"requests": requests, "limits": limits}
