"""A user's own namespace: made on first use, and mended before each launch."""

from jobmanager.cluster.api import Json, Refused, path_of
from jobmanager.cluster.writes import Cluster
from jobmanager.model.config import Config
from jobmanager.model.errors import TryAgain

OWNER_ANNOTATION = "jobmanager/user"
PART_NAME = "jobmanager"
RBAC = "rbac.authorization.k8s.io"


def prepare_namespace(cluster: Cluster, config: Config, namespace: str, user: str) -> None:
    """Raises Refused if the namespace is somebody else's."""
    settings, own = config.manager, config.manager.user_namespaces
    wanted = {"metadata": {"name": namespace, "annotations": {OWNER_ANNOTATION: user}}}
    found = cluster.find("Namespace", None, namespace) or _create(cluster, "Namespace", None, wanted)
    if (found["metadata"].get("annotations") or {}).get(OWNER_ANNOTATION, "").casefold() != user.casefold():
        raise Refused(409, "AlreadyExists", f"namespace {namespace} exists already, and is not this user's")
    if found["metadata"].get("deletionTimestamp"):
        raise TryAgain(f"namespace {namespace} is being deleted")

    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": own.role},
        "subjects": [{"apiGroup": RBAC, "kind": "User", "name": user}],
    }
    # A binding's role cannot be changed, so one that differs is made anew.
    if (found_binding := cluster.find("RoleBinding", namespace, PART_NAME)) and not _has(
        found_binding, binding
    ):
        cluster.api.call("DELETE", path_of("RoleBinding", namespace, PART_NAME))
        found_binding = None
    if found_binding is None:
        _create(cluster, "RoleBinding", namespace, {"metadata": {"name": PART_NAME}, **binding})
    if own.quota:
        _keep(cluster, "ResourceQuota", namespace, PART_NAME, {"spec": {"hard": dict(own.quota)}})
    for name in dict.fromkeys((*settings.pods.pull_secrets, *own.copied_secrets)):
        if original := cluster.find("Secret", settings.namespace, name):
            _keep(cluster, "Secret", namespace, name, {part: original.get(part) for part in ("type", "data")})


def _keep(cluster: Cluster, kind: str, namespace: str, name: str, content: Json) -> None:
    if (found := cluster.find(kind, namespace, name)) is None:
        _create(cluster, kind, namespace, {"metadata": {"name": name}, **content})
    elif not _has(found, content):
        cluster.api.call("PATCH", path_of(kind, namespace, name), content)


def _has(found: Json, content: Json) -> bool:
    return all(found.get(part) == value for part, value in content.items())


def _create(cluster: Cluster, kind: str, namespace: str | None, manifest: Json) -> Json:
    try:
        return cluster.api.call("POST", path_of(kind, namespace), manifest)
    except Refused as error:
        if error.status == 409:
            raise TryAgain(f"another launch is making {kind} {manifest['metadata']['name']}") from None
        raise
