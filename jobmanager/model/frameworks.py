"""The config of the frameworks' job types."""

from collections.abc import Mapping
from dataclasses import dataclass

from jobmanager.model.mounts import Mount, as_absolute_path
from jobmanager.model.schema import Invalid, Named, Read, flag, key, matching, nested, text


def image_name() -> Read:
    return matching(r"\S+", "an image name")


@dataclass(frozen=True, kw_only=True)
class Store:
    """A directory of the operator's. CephFS and the like come as a claim of their CSI driver."""

    host_path: str = key("hostPath", Read(as_absolute_path), "")
    claim: str = key("claim", text(253), "")

    def __post_init__(self) -> None:
        if bool(self.host_path) == bool(self.claim):
            raise Invalid("job-manager.frameworks: storage needs either a hostPath or a claim")

    def at(self, path: str, *, read_only: bool, per_user: bool = False) -> Mount:
        return Mount(
            kind="claim" if self.claim else "hostPath",
            source=self.claim,
            host_path=self.host_path,
            mount_path=path,
            read_only=read_only,
            per_user=per_user,
        )


@dataclass(frozen=True, kw_only=True)
class Datacenter:
    storage: Store = key("storage", nested(Store))
    read_only: bool = key("readOnly", flag(), False)
    # Where the daemon sees the same files.
    local_path: str = key("localPath", Read(as_absolute_path), "")

    def __post_init__(self) -> None:
        if self.storage.claim and not self.local_path:
            raise Invalid("job-manager.frameworks.paddle.datacenters: a claim needs a localPath")


@dataclass(frozen=True, kw_only=True)
class Paddle:
    image: str = key("image", image_name(), "")
    gpu_image: str = key("gpuImage", image_name(), "")
    registry_secret: str = key("registrySecret", text(253), "")
    datacenters: Mapping[str, Datacenter] = key("datacenters", Named(nested(Datacenter)), {})
    public: Store | None = key("public", nested(Store), None)
    nvidia_libraries: str = key("nvidiaLibraries", Read(as_absolute_path), "")


@dataclass(frozen=True, kw_only=True)
class GraphScope:
    registry: str = key("imageRegistry", image_name(), "")
    repository: str = key("imageRepository", image_name(), "graphscope")
    tag: str = key("imageTag", image_name(), "0.29.0")
    dataset: Store | None = key("dataset", nested(Store), None)
    # By the name of a vineyard DaemonSet, the directory on each node that holds its socket.
    daemon_sets: Mapping[str, str] = key("vineyardDaemonSets", Named(Read(as_absolute_path)), {})


@dataclass(frozen=True, kw_only=True)
class Frameworks:
    paddle: Paddle = key("paddle", nested(Paddle), Paddle())
    graphscope: GraphScope = key("graphscope", nested(GraphScope), GraphScope())
