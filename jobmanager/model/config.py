"""The config file's schema. Top-level keys are DLWorkspace's; ours are in its `job-manager` section."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from jobmanager.model.cluster import Taint
from jobmanager.model.frameworks import Frameworks
from jobmanager.model.mounts import Mount, as_absolute_path
from jobmanager.model.operations import Operations
from jobmanager.model.params import (
    ANY_TEXT,
    LABEL_NAME,
    LABEL_VALUE,
    PULL_POLICIES,
    VARIABLE_NAME,
    Pairs,
    pairs,
)
from jobmanager.model.policy import Policy
from jobmanager.model.schema import (
    DNS_LABEL,
    Many,
    Named,
    Read,
    flag,
    integer,
    key,
    matching,
    nested,
    number,
    one_of,
    text,
)
from jobmanager.model.vc import vc_key


@dataclass(frozen=True, kw_only=True)
class MySQL:
    hostname: str = key("hostname", text())
    port: int = key("port", integer(1, 65535), 3306)
    username: str = key("username", text())
    password: str = key("password", text(secret=True), "")
    password_file: str = key("passwordFile", text(), "")
    ca_file: str = key("caFile", text(), "")


@dataclass(frozen=True, kw_only=True)
class Nfs:
    server: str = key("server", text(), "")
    path: str = key("path", Read(as_absolute_path), "/")


@dataclass(frozen=True, kw_only=True)
class Toleration:
    label: str = key("key", text(), "")
    operator: str = key("operator", one_of("Equal", "Exists"), "Equal")
    value: str = key("value", text(), "")
    effect: str = key("effect", one_of("NoSchedule", "PreferNoSchedule", "NoExecute"), "")

    def covers(self, taint: Taint) -> bool:
        same_value = self.operator == "Exists" or self.value == taint.value
        return same_value and self.label in ("", taint.key) and self.effect in ("", taint.effect)


def barring(taints: Iterable[Taint], tolerations: Sequence[Toleration]) -> list[str]:
    """The keys of the taints that keep a pod off their node."""
    binding = (taint for taint in taints if taint.effect != "PreferNoSchedule")
    return [taint.key for taint in binding if not any(each.covers(taint) for each in tolerations)]


@dataclass(frozen=True, kw_only=True)
class Permissions:
    privileged: bool = key("privileged", flag(), False)
    host_network: bool = key("hostNetwork", flag(), False)
    host_ipc: bool = key("hostIPC", flag(), False)
    host_paths: tuple[str, ...] = key("hostPaths", Many(Read(as_absolute_path)), ())
    nfs_paths: tuple[str, ...] = key("nfsPaths", Many(matching(r".+:/.*", "server:/path")), ())
    claims: tuple[str, ...] = key("claims", Many(text()), ())
    config_maps: tuple[str, ...] = key("configMaps", Many(text()), ())
    others_storage: bool = key("othersStorage", flag(), False)
    pull_policy: bool = key("pullPolicy", flag(), False)
    capabilities: tuple[str, ...] = key("capabilities", Many(text()), ())
    service_account_token: bool = key("serviceAccountToken", flag(), False)


@dataclass(frozen=True, kw_only=True)
class Pods:
    node_selector: Pairs = key("nodeSelector", pairs(LABEL_NAME, LABEL_VALUE), (("worker", "active"),))
    pull_policy: str = key("imagePullPolicy", one_of(*PULL_POLICIES), "Always")
    pull_secrets: tuple[str, ...] = key("imagePullSecrets", Many(text(), blank=True), ("regcred",))
    tolerations: tuple[Toleration, ...] = key(
        "tolerations",
        Many(nested(Toleration), blank=True),
        (Toleration(label="nvidia.com/gpu", operator="Exists"),),
    )
    runtime_class: str = key("runtimeClassName", text(), "")
    priority_class: str = key("priorityClassName", text(), "")
    extra_resources: Mapping[str, Mapping[str, int]] = key(
        "extraResources", Named(Named(integer(1, 10**6))), {}
    )
    storage_claim: str = key("storageClaim", text(), "")
    ssh_image: str = key("sshImage", text(), "")
    grace_period: int = key("gracePeriodSeconds", integer(1, 86400), 30)

    def may_use(self, node_labels: Mapping[str, str]) -> bool:
        return all(node_labels.get(label, "") == value for label, value in self.node_selector)


@dataclass(frozen=True, kw_only=True)
class Templates:
    directory: str = key("directory", text(), "")
    blocks: Mapping[str, str] = key("blocks", Named(text(65536)), {})


@dataclass(frozen=True, kw_only=True)
class Recovery:
    max_failures: int = key("maxFailures", integer(1, 1000), 5)
    backoff: float = key("backoffSeconds", number(), 2.0)
    healthy_after: float = key("healthyAfterSeconds", number(), 600.0)
    node_lost: float = key("nodeLostSeconds", number(), 300.0)
    force_delete: float = key("forceDeleteSeconds", number(), 60.0)
    pull_failure: float = key("pullFailureSeconds", number(), 45.0)
    unschedulable: float = key("unschedulableSeconds", number(), 15.0)
    start_timeout: float = key("startTimeoutSeconds", number(), 1800.0)
    bad_node_jobs: int = key("badNodeJobs", integer(1, 1000), 3)
    bad_node_time: float = key("badNodeSeconds", number(), 1800.0)
    bad_node_share: float = key("badNodeShare", number(0, 1), 0.1)


@dataclass(frozen=True, kw_only=True)
class Api:
    requests_per_second: float = key("requestsPerSecond", number(1), 500.0)
    workers: int = key("workers", integer(1, 256), 8)
    log_reads_per_second: float = key("logReadsPerSecond", number(0.1), 5.0)
    timeout: float = key("timeoutSeconds", number(1), 15.0)
    watch_timeout: int = key("watchSeconds", integer(1, 3600), 45)


@dataclass(frozen=True, kw_only=True)
class UserNamespaces:
    enabled: bool = key("enabled", flag(), False)
    prefix: str = key("prefix", matching(r"[a-z][-a-z0-9]{0,19}", "the start of a name"), "user-")
    role: str = key("clusterRole", text(), "jobmanager-user")
    copied_secrets: tuple[str, ...] = key("copySecrets", Many(text()), ())
    quota: Mapping[str, str] = key("resourceQuota", Named(text()), {})


@dataclass(frozen=True, kw_only=True)
class Manager(Operations):
    namespace: str = key("namespace", matching(DNS_LABEL, "a namespace's name"), "default")
    log_format: str = key("logFormat", one_of("text", "json"), "text")
    admitting: bool = key("admitJobs", flag(), True)
    user_namespaces: UserNamespaces = key("userNamespaces", nested(UserNamespaces), UserNamespaces())
    frameworks: Frameworks = key("frameworks", nested(Frameworks), Frameworks())
    pods: Pods = key("pods", nested(Pods), Pods())
    permissions: Mapping[str, Permissions] = key("permissions", Named(nested(Permissions)), {})
    templates: Templates = key("templates", nested(Templates), Templates())
    recovery: Recovery = key("recovery", nested(Recovery), Recovery())
    api: Api = key("api", nested(Api), Api())
    scheduling: Policy = key("scheduling", nested(Policy), Policy())


@dataclass(frozen=True, kw_only=True)
class Config:
    cluster_id: str = key("clusterId", matching(r"[-\w.]{1,52}", "1 to 52 letters, digits, '-', '_' or '.'"))
    mysql: MySQL = key("mysql", nested(MySQL))
    storage_path: str = key("storage-mount-path", Read(as_absolute_path))
    nfs: Nfs = key("cluster_nfs", nested(Nfs), Nfs())
    system_mounts: tuple[Mount, ...] = key("system_mountpoints", Many(nested(Mount)), ())
    vcs_without_shared_storage: tuple[str, ...] = key("vc_without_shared_storage", Many(text()), ())
    infiniband_mounts: tuple[Mount, ...] = key("infiniband_mounts", Many(nested(Mount)), ())
    distributed_env: Pairs = key("distributed_system_envs", pairs(VARIABLE_NAME, ANY_TEXT), ())
    vcs_with_own_nodes: Mapping[str, bool] | None = key("vc_node_hard_assignment", Named(flag()), None)
    blobfuse: bool = key("enable_blobfuse", flag(), False)
    registry_secrets: bool = key("enable_custom_registry_secrets", flag(), False)
    local_fast_storage: str = key("local_fast_storage", Read(as_absolute_path), "")
    master_token: str = key("master_token", text(secret=True, aliases=["user_sign_token"]), "")
    manager: Manager = key("job-manager", nested(Manager), Manager())

    @property
    def database(self) -> str:
        return f"DLWSCluster-{self.cluster_id}"

    def permissions_of(self, vc: str) -> Permissions:
        """A VC's own entry, else the one named `*`, else none."""
        by_vc = {vc_key(name): allowed for name, allowed in self.manager.permissions.items()}
        return by_vc.get(vc_key(vc)) or by_vc.get("*") or Permissions()
