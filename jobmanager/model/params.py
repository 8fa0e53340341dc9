"""The `jobParams` that every job type shares."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from jobmanager.model.mounts import Mount, as_absolute_path, as_relative_path, parse_short_mounts
from jobmanager.model.resources import millicores, whole
from jobmanager.model.schema import (
    DNS_LABEL,
    Invalid,
    Many,
    Read,
    amount,
    as_integer,
    as_text,
    flag,
    integer,
    key,
    matching,
    nested,
    one_of,
    shown,
    text,
)

MAX_PARAMS_BYTES = 1024 * 1024
# Linux refuses to start a process with an argument or variable of 128 KiB.
MAX_VALUE_BYTES = 100_000
MAX_PODS = 4096
MAX_GPUS_PER_POD = 256
PULL_POLICIES = ("Always", "IfNotPresent", "Never")

LABEL_WORD = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
LABEL_NAME = re.compile(rf"({DNS_LABEL}(\.{DNS_LABEL})*/)?{LABEL_WORD}")
LABEL_VALUE = re.compile(f"({LABEL_WORD})?")
VARIABLE_NAME = re.compile(r"[A-Za-z_][-A-Za-z0-9_.]*")
ANY_TEXT = re.compile(".*", re.DOTALL)

Pairs = tuple[tuple[str, str], ...]


def pairs(names: re.Pattern[str], values: re.Pattern[str], **metadata: Any) -> Read:
    """Names with values, given as a mapping, a list of `{name, value}`, or `a=1,b=2`."""

    def convert(given: Any) -> Pairs:
        found: dict[str, str] = {}
        for raw_name, raw_value in _entries(given):
            if not (name := as_text(raw_name or "", 317).strip()):
                continue
            if not names.fullmatch(name):
                raise ValueError(f"{shown(name)} is not a valid name")
            try:
                found[name] = as_text("" if raw_value is None else raw_value, MAX_VALUE_BYTES)
            except ValueError as error:
                raise ValueError(f"the value of {name} {error}") from None
            if not values.fullmatch(found[name]):
                raise ValueError(f"the value of {name} must be at most 63 letters, digits, '-', '_' or '.'")
            if len(found) > 1000:
                raise ValueError("has more than 1000 entries")
        return tuple(found.items())

    return Read(convert, **metadata)


def _entries(given: Any) -> list[tuple[Any, Any]]:
    if isinstance(given, Mapping):
        return list(given.items())
    items = given if isinstance(given, list) else re.split(r"[,;\r\n\t]", as_text(given, MAX_VALUE_BYTES))
    return [_entry(item) for item in items if item is not None and str(item).strip()]


def _entry(item: Any) -> tuple[Any, Any]:
    if isinstance(item, Mapping):
        lowered = {str(name).lower(): value for name, value in item.items()}
        return lowered.get("name"), lowered.get("value")
    name, equals, value = as_text(item, MAX_VALUE_BYTES).partition("=")
    if not equals or not name.strip():
        raise ValueError(f"{shown(item)} is not name=value")
    return name, value.strip()


def _ports(value: Any) -> tuple[int, ...]:
    items = value if isinstance(value, list) else re.split(r"[,;\s]", as_text(value))
    if len(items) > 100:
        raise ValueError("has more than 100 ports")
    return tuple(dict.fromkeys(as_integer(item, 1, 65535) for item in items if item != ""))


def _time_limit(value: Any) -> int | None:
    # The portal's contract: any other type, even "60", means no limit.
    return value if type(value) is int and 0 < value < 2**40 else None


def _credential(convert: Callable[[Any], str] = lambda value: as_text(value, 16384), **metadata: Any) -> Read:
    """The dashboard sends unused plugin fields as blanks, "null" or "none"."""
    return Read(lambda value: "" if str(value).lower() in ("null", "none") else convert(value), **metadata)


def _options(value: Any) -> str:
    return " ".join(map(as_text, value)) if isinstance(value, list) else as_text(value, 4096)


@dataclass(frozen=True, slots=True, kw_only=True)
class Blobfuse:
    account_name: str = key("accountName", _credential(), "")
    account_key: str = key("accountKey", _credential(secret=True), "")
    container_name: str = key("containerName", _credential(), "")
    mount_path: str = key("mountPath", _credential(as_absolute_path), "")
    mount_options: str = key("mountOptions", _credential(_options), "")
    name: str = key("name", _credential(), "")

    @property
    def complete(self) -> bool:
        return all((self.account_name, self.account_key, self.container_name, self.mount_path))


@dataclass(frozen=True, slots=True, kw_only=True)
class ImagePull:
    registry: str = key("registry", _credential(), "")
    username: str = key("username", _credential(), "")
    password: str = key("password", _credential(secret=True), "")

    @property
    def complete(self) -> bool:
        return all((self.registry, self.username, self.password))


@dataclass(frozen=True, slots=True, kw_only=True)
class Plugins:
    """Incomplete entries stay in the lists, since a Secret is named after its entry's index."""

    blobfuse: tuple[Blobfuse, ...] = key("blobfuse", Many(nested(Blobfuse), 32), ())
    image_pull: tuple[ImagePull, ...] = key("imagePull", Many(nested(ImagePull), 32), ())


@dataclass(frozen=True, slots=True, kw_only=True)
class Params:
    image: str = key("image", matching(r"\S+", "an image name"), "", help="The container image.")
    command: str = key("cmd", text(MAX_VALUE_BYTES), "", help="A script, run as the user in a login shell.")
    gpus: int = key("resourcegpu", integer(0, MAX_PODS), 0, help="GPUs per pod; for inference, replicas.")
    sku: str | None = key(
        "sku", matching(LABEL_VALUE.pattern, "a node label", blank=True), None, help="Selects nodes by label."
    )
    gpu_type: str = key("gpuType", text(), "", help="Selects nodes when there is no `sku`.")
    cpu: int | None = key("cpurequest", amount(millicores), None, help="Cores per pod; 1 if absent.")
    cpu_limit: int = key("cpulimit", amount(millicores), 0, help="No limit if absent.")
    memory: int = key("memoryrequest", amount(whole), 0, help="Memory per pod.")
    memory_limit: int = key("memorylimit", amount(whole), 0, help="No limit if absent.")
    preemptible: bool = key(
        "preemptionAllowed", flag(), False, help="Borrow idle GPUs, and give them back when asked."
    )
    time_limit: int | None = key(
        "maxTimeSec", Read(_time_limit), None, help="Seconds of running until a kill. Integers only."
    )
    own_retries: int = key(
        "retryOnFailure", integer(0, 100), 0, help="How often to start again after the job's own failure."
    )
    debug: bool = key("debug", flag(), False, help="Keep a failed pod until 60 s after the launch.")
    job_path: str = key("jobPath", Read(as_relative_path), "", help="`/job`, under `work/`.")
    work_path: str = key("workPath", Read(as_relative_path), "", help="`/work`, under `work/`.")
    data_path: str = key("dataPath", Read(as_relative_path), "", help="`/data`, under `storage/`.")
    env: Pairs = key(
        "envs", pairs(VARIABLE_NAME, ANY_TEXT, aliases=["env"]), (), help="Environment variables."
    )
    labels: Pairs = key("labels", pairs(LABEL_NAME, LABEL_VALUE), (), help="Extra pod labels.")
    annotations: Pairs = key("annotations", pairs(LABEL_NAME, ANY_TEXT), (), help="Extra pod annotations.")
    node_selector: Pairs = key(
        "nodeSelector", pairs(LABEL_NAME, LABEL_VALUE), (), help="Labels that a node must have."
    )
    dns_policy: str = key(
        "dnsPolicy", one_of("ClusterFirst", "ClusterFirstWithHostNet", "Default"), "", help="The pod's own."
    )
    pull_policy: str = key("imagePullPolicy", one_of(*PULL_POLICIES), "", help="Needs `pullPolicy`.")
    host_network: bool = key("hostNetwork", flag(), False, help="Needs the permission of this name.")
    host_ipc: bool = key("hostIPC", flag(), False, help="Needs the permission of this name.")
    privileged: bool = key("isPrivileged", flag(), False, help="Needs the `privileged` permission.")
    mountpoints: tuple[Mount, ...] = key("mountpoints", Many(nested(Mount), 100), (), help="Extra storage.")
    volumes: tuple[Mount, ...] = key(
        "volumes", Read(parse_short_mounts), (), help="Extra storage as `name(pvc):/path,...`."
    )
    plugins: Plugins = key("plugins", nested(Plugins), Plugins(), help="`blobfuse` and `imagePull` lists.")
    ssh_public_keys: tuple[str, ...] = key(
        "ssh_public_keys", Many(text(16384), 100), (), help="More keys that may log in."
    )
    ports: tuple[int, ...] = key("interactivePort", Read(_ports), (), help="Ports to publish as endpoints.")
    token: str = key("job_token", text(secret=True), "", help="Replaces the derived `DLTS_JOB_TOKEN`.")

    def __post_init__(self) -> None:
        if self.cpu_limit and (self.cpu or 0) > self.cpu_limit:
            raise Invalid("cpurequest: is more than cpulimit")
        if self.memory_limit and self.memory > self.memory_limit:
            raise Invalid("memoryrequest: is more than memorylimit")

    @property
    def mounts(self) -> tuple[Mount, ...]:
        return tuple(mount for mount in self.mountpoints + self.volumes if mount.usable)
