"""A pod's volumes: the shared storage, then the operator's mounts, then the user's.

The kubelet refuses a subPath that a symlink leads out of its volume. So a host path's volume is the widest
directory that the user may have, and never one that the user could replace with a link.
"""

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import accumulate

from jobmanager.manifests.objects import Manifest
from jobmanager.manifests.secrets import blobfuse_entries
from jobmanager.model import names
from jobmanager.model.config import Config
from jobmanager.model.job import Job
from jobmanager.model.mounts import Mount, is_within
from jobmanager.model.roles import Spec
from jobmanager.model.vc import vc_key

# The pod's own mounts. Nothing may be mounted at or below them.
RESERVED = ("/jobmanager", "/jobmanager-peers", "/dlts-runtime", "/dev/shm", "/dev/termination-log")


@dataclass
class Storage:
    home: str
    volumes: list[Manifest] = field(default_factory=list)
    mounts: list[Manifest] = field(default_factory=list)
    # Those that the kubelet may have had to make, as root.
    own_directories: list[str] = field(default_factory=list)

    def add(self, source: Manifest, path: str, sub_path: str = "", read_only: bool = False) -> None:
        """The first mount at a path wins."""
        taken = any(mount["mountPath"] == path for mount in self.mounts)
        if taken or path == "/" or any(is_within(path, root) for root in (*RESERVED, f"{self.home}/.ssh")):
            return
        # A pod that lists one claim twice never starts.
        volume = {"name": f"storage-{names.digest(repr(source))}", **source}
        if volume not in self.volumes:
            self.volumes.append(volume)
        mount = {"name": volume["name"], "mountPath": path, "subPath": sub_path, "readOnly": read_only}
        self.mounts.append({name: value for name, value in mount.items() if value})

    def add_all(self, mounts: Iterable[Mount], alias: str) -> None:
        seen = set()
        for mount in mounts:
            if mount.usable and (not mount.name or mount.name not in seen):
                seen.add(mount.name)
                own = [alias] if mount.per_user else []
                path, sub_path = posixpath.join(mount.mount_path, *own), _join(mount.sub_path, *own)
                self.add(_source(mount), path, sub_path, mount.read_only)


def storage_of(config: Config, job: Job, spec: Spec, pod_name: str) -> Storage:
    storage = Storage(home=f"/home/{job.alias}")
    _add_share(storage, config, job, spec)
    system = [mount for mount in config.system_mounts if vc_key(mount.vc) in ("", vc_key(job.vc))]
    storage.add_all([*system, *(config.infiniband_mounts if spec.peers else ()), *spec.mounts], job.alias)
    roots = config.permissions_of(job.vc).host_paths
    storage.add_all((_under_root(mount, roots) for mount in spec.params.mounts), job.alias)
    for secret, blob in blobfuse_entries(config, job, spec.params).items():
        options = {"container": blob.container_name, "mountoptions": blob.mount_options}
        if config.local_fast_storage:
            cache = names.dns_label(blob.name or secret)
            options["tmppath"] = posixpath.join(config.local_fast_storage, job.id, pod_name, cache)
        driver = {"driver": "azure/blobfuse", "secretRef": {"name": secret}, "options": options}
        storage.add({"flexVolume": driver}, blob.mount_path)
    return storage


def _add_share(storage: Storage, config: Config, job: Job, spec: Spec) -> None:
    params, roots = spec.params, [f"work/{root}" for root in names.storage_roots(job.user)]
    places = {"/job": f"work/{params.job_path}"}
    if vc_key(job.vc) not in map(vc_key, config.vcs_without_shared_storage):
        places[storage.home] = f"work/{job.alias}"
        places["/work"] = f"work/{params.work_path}"
        places["/data"] = _join("storage", params.data_path)
    own = {}
    for path, place in places.items():
        root = next((root for root in roots if is_within(place, root)), None)
        if root or path == "/job":
            own[path] = place
        if config.nfs.server:
            storage.add({"nfs": {"server": config.nfs.server, "path": config.nfs.path}}, path, place)
        elif claim := config.manager.pods.storage_claim:
            storage.add({"persistentVolumeClaim": {"claimName": claim}}, path, place)
        else:
            root = root or place.partition("/")[0]
            host_path = {"path": posixpath.join(config.storage_path, root), "type": "DirectoryOrCreate"}
            storage.add({"hostPath": host_path}, path, _below(place, root))
    # Mounting ~/.ssh makes a directory of that name in the home, which only another mount can reach.
    deepest = (*own.values(), f"work/{job.alias}/.ssh")
    made = {step for place in deepest for step in accumulate(place.split("/"), _join)}
    storage.own_directories = sorted(
        path + step.removeprefix(place)
        for path, place in own.items()
        for step in made
        if is_within(step, place)
    )


def _under_root(mount: Mount, roots: Iterable[str]) -> Mount:
    holders = [root for root in roots if is_within(mount.host_path, root)]
    root = min(holders, key=len, default="/")

    if mount.kind != "hostPath" or root in ("/", mount.host_path):
        return mount
    sub_path = _join(_below(mount.host_path, root), mount.sub_path)
    return replace(mount, host_path=root, host_path_type="DirectoryOrCreate", sub_path=sub_path)


def _source(mount: Mount) -> Manifest:
    sources: dict[str, Manifest] = {
        "hostPath": {"hostPath": {"path": mount.host_path, "type": mount.host_path_type}},
        "nfs": {"nfs": {"server": mount.server, "path": mount.path}},
        "claim": {"persistentVolumeClaim": {"claimName": mount.source}},
        "configMap": {"configMap": {"name": mount.source}},
    }
    return sources[mount.kind]


def _below(path: str, root: str) -> str:
    return path.removeprefix(root).lstrip("/")


def _join(*steps: str) -> str:
    return "/".join(filter(None, steps))
