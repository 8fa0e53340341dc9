"""Extra storage that a job or the config asks for, in each of the shapes that people write."""

import posixpath
import re
from dataclasses import dataclass
from typing import Any

from jobmanager.model.schema import Read, as_text, flag, key, one_of, shown, text

SHORT_KINDS = {"pvc": "claim", "hostpath": "hostPath", "configmap": "configMap"}
SHORT_FORM = re.compile(r"(?P<source>[^()]+)\((?P<kind>\w+)\)\s*:(?P<path>.+)")
HOST_PATH_TYPES = ("Directory", "DirectoryOrCreate", "File", "FileOrCreate", "Socket", "CharDevice")


def _without_parent_steps(value: Any) -> str:
    path = as_text(value).strip().replace("\\", "/")
    if ".." in path.split("/") or not path.isprintable():
        raise ValueError(f"{shown(value)} must not contain '..' or control characters")
    return path


def as_relative_path(value: Any) -> str:
    path = _without_parent_steps(value)
    if path.startswith("/"):
        raise ValueError(f"{shown(value)} must be a relative path")
    return "/".join(step for step in path.split("/") if step not in ("", "."))


def as_absolute_path(value: Any) -> str:
    path = _without_parent_steps(value)
    if not path.startswith("/"):
        raise ValueError(f"{shown(value)} must be an absolute path")
    return posixpath.normpath("/" + path.lstrip("/"))


def is_within(path: str, root: str) -> bool:
    return path == root or path.startswith(root.rstrip("/") + "/")


@dataclass(frozen=True, slots=True, kw_only=True)
class Mount:
    kind: str = key("mountType", one_of("hostPath", "nfs", "claim", "configMap"), "hostPath")
    mount_path: str = key("mountPath", Read(as_absolute_path, aliases=["containerPath"]), "")
    name: str = key("name", text(), "")
    host_path: str = key("hostPath", Read(as_absolute_path), "")
    host_path_type: str = key("type", one_of(*HOST_PATH_TYPES, "BlockDevice"), "")
    server: str = key("server", text(), "")
    path: str = key("path", Read(as_absolute_path), "")
    source: str = key("source", text(253), "", help="The name of the claim or ConfigMap.")
    sub_path: str = key("subPath", Read(as_relative_path), "")
    read_only: bool = key("readOnly", flag(), False)
    enabled: bool = key("enabled", flag(), True)
    vc: str = key("vc", text(), "", help="In `system_mountpoints`: only this VC gets the mount.")
    per_user: bool = key("perUser", flag(), False, help="Mount the user's own subdirectory, under its name.")

    @property
    def usable(self) -> bool:
        origin = {"hostPath": self.host_path, "nfs": self.server and self.path}.get(self.kind, self.source)
        return bool(self.enabled and self.mount_path and origin)


def parse_short_mounts(value: Any) -> tuple[Mount, ...]:
    """Read cube-studio's `name(pvc):/path,/dir(hostpath):/path,name(configmap):/path`."""
    written = ",".join(map(as_text, value)) if isinstance(value, list) else value
    entries = (entry.strip() for entry in re.split(r"[,;\n]", as_text(written, 16384)))
    return tuple(_short_mount(entry) for entry in entries if entry)


def _short_mount(entry: str) -> Mount:
    match = SHORT_FORM.fullmatch(entry)
    kind = match and SHORT_KINDS.get(match["kind"].lower())
    if not match or not kind:
        raise ValueError(f"{shown(entry)} is not SOURCE(KIND):/path, with KIND pvc, hostpath or configmap")
    source, mount_path = match["source"].strip(), as_absolute_path(match["path"])
    if kind == "hostPath":
        return Mount(mount_path=mount_path, host_path=as_absolute_path(source))
    return Mount(kind=kind, mount_path=mount_path, source=source, per_user=kind == "claim")
