"""A user's own namespace: made on first use, and mended before each launch."""

from jobmanager.cluster.api import Api, Json, Refused, path_of
from jobmanager.model.config import Manager
from jobmanager.model.errors import TryAgain

OWNER_ANNOTATION = "jobmanager/user"
PART_NAME = "jobmanager"
RBAC = "rbac.authorization.k8s.io"


def prepare_namespace(api: Api, settings: Manager, namespace: str, user: str) -> None:
    """Raises Refused if the namespace is somebody else's."""
    own = settings.user_namespaces
    wanted = {"metadata": {"name": namespace, "annotations": {OWNER_ANNOTATION: user}}}
    found = _read(api, "Namespace", None, namespace) or _create(api, "Namespace", None, wanted)
    if (found["metadata"].get("annotations") or {}).get(OWNER_ANNOTATION, "").casefold() != user.casefold():
        raise Refused(409, "AlreadyExists", f"namespace {namespace} exists already, and is not this user's")
    if found["metadata"].get("deletionTimestamp"):
        raise TryAgain(f"namespace {namespace} is being deleted")

    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": own.role},
        "subjects": [{"apiGroup": RBAC, "kind": "User", "name": user}],
    }
    # A binding's role cannot be changed, so one that differs is made anew.
    if (found_binding := _read(api, "RoleBinding", namespace, PART_NAME)) and not _has(
        found_binding, binding
    ):
        api.call("DELETE", path_of("RoleBinding", namespace, PART_NAME))
        found_binding = None
    if found_binding is None:
        _create(api, "RoleBinding", namespace, {"metadata": {"name": PART_NAME}, **binding})
    if own.quota:
        _keep(api, "ResourceQuota", namespace, PART_NAME, {"spec": {"hard": dict(own.quota)}})
    for name in dict.fromkeys((*settings.pods.pull_secrets, *own.copied_secrets)):
        if original := _read(api, "Secret", settings.namespace, name):
            _keep(api, "Secret", namespace, name, {part: original.get(part) for part in ("type", "data")})


def _keep(api: Api, kind: str, namespace: str, name: str, content: Json) -> None:
    if (found := _read(api, kind, namespace, name)) is None:
        _create(api, kind, namespace, {"metadata": {"name": name}, **content})
    elif not _has(found, content):
        api.call("PATCH", path_of(kind, namespace, name), content)


def _has(found: Json, content: Json) -> bool:
    return all(found.get(part) == value for part, value in content.items())


def _read(api: Api, kind: str, namespace: str | None, name: str) -> Json | None:
    try:
        return api.call("GET", path_of(kind, namespace, name))
    except Refused as error:
        if error.status != 404:
            raise
        return None


def _create(api: Api, kind: str, namespace: str | None, manifest: Json) -> Json:
    try:
        return api.call("POST", path_of(kind, namespace), manifest)
    except Refused as error:
        if error.status == 409:
            raise TryAgain(f"another launch is making {kind} {manifest['metadata']['name']}") from None
        raise
