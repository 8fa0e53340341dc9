"""Holds what a job asks for against what the operator allows its VC."""

from collections.abc import Iterator
from typing import NamedTuple

from jobmanager.model.config import Config, Permissions
from jobmanager.model.mounts import Mount, is_within
from jobmanager.model.names import storage_roots
from jobmanager.model.params import Params

# These annotations switch off a container's confinement.
UNCONFINING = ("container.apparmor.security.", "container.seccomp.security.", "seccomp.security.")


class Refusal(NamedTuple):
    asked: str
    # The permission that would allow it, and the value to give it or add to its list.
    permission: str
    value: bool | str = True

    def explain(self, vc: str) -> str:
        setting = f"job-manager.permissions.{vc}.{self.permission}"
        return f"{self.asked} is not allowed in VC {vc}; an operator can allow it with {setting}"


def refusals(params: Params, user: str, vc: str, config: Config) -> Iterator[Refusal]:
    allowed = config.permissions_of(vc)
    if params.privileged and not allowed.privileged:
        yield Refusal("isPrivileged", "privileged")
    for name, _ in params.annotations:
        if name.startswith(UNCONFINING) and not allowed.privileged:
            yield Refusal(f"annotations: {name}", "privileged")
    if params.host_network and not allowed.host_network:
        yield Refusal("hostNetwork", "hostNetwork")
    if params.host_ipc and not allowed.host_ipc:
        yield Refusal("hostIPC", "hostIPC")
    # Without a pull, a job could run a private image that someone else left on the node.
    chosen = params.pull_policy
    if chosen not in ("", "Always", config.manager.pods.pull_policy) and not allowed.pull_policy:
        yield Refusal(f"imagePullPolicy {chosen}", "pullPolicy")
    for name, path in (("jobPath", params.job_path), ("workPath", params.work_path)):
        if not allowed.others_storage and not any(is_within(path, root) for root in storage_roots(user)):
            yield Refusal(f"{name} {path!r}, outside the user's own directory,", "othersStorage")
    for mount in params.mounts:
        if refusal := _mount_refusal(mount, allowed):
            yield refusal


def _mount_refusal(mount: Mount, allowed: Permissions) -> Refusal | None:
    permission, source, roots = {
        "hostPath": ("hostPaths", mount.host_path, allowed.host_paths),
        "nfs": ("nfsPaths", f"{mount.server}:{mount.path}", allowed.nfs_paths),
        "claim": ("claims", mount.source, allowed.claims),
        "configMap": ("configMaps", mount.source, allowed.config_maps),
    }[mount.kind]
    if any(is_within(source, root) for root in roots):
        return None
    return Refusal(f"mountpoints: {mount.kind} {source} at {mount.mount_path}", permission, source)
