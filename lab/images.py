"""The images that real nodes hold. They are built from Debian's packages, so no registry is needed."""

import hashlib
import json
import subprocess
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

from lab.common import HOME, call, say

ARCHIVES = HOME / "images"
SEARCH_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


@dataclass(frozen=True)
class Image:
    name: str
    command: tuple[str, ...]
    packages: str
    variant: str = "essential"  # mmdebstrap's; "extract" only unpacks the packages
    script: str = "true"  # runs on the host, with the image's root directory as $1

    @property
    def tag(self) -> str:
        return f"lab.invalid/{self.name}:1"

    @property
    def archive(self) -> Path:
        """Named after the recipe, so that a changed recipe is built again."""
        return ARCHIVES / f"{self.name}-{hashlib.sha256(repr(self).encode()).hexdigest()[:12]}.tar"


ONLY_BUSYBOX = """
cd "$1" && mv bin/busybox . && rm -rf bin etc/* usr var && mkdir -p bin root tmp && mv busybox bin
chmod 1777 tmp && chroot . /bin/busybox --install -s /bin
echo root:x:0:0:root:/root:/bin/sh >etc/passwd && echo root:x:0: >etc/group
"""
SSH_BUNDLE = f"""
chroot "$1" sh <<'END'
{(Path(__file__).parents[1] / "deploy/ssh/bundle.sh").read_text()}
END
cd "$1" && mv bin/busybox . && rm -rf bin sbin lib* usr var etc/* && mkdir bin && mv busybox bin
ln -s busybox bin/cp
"""
PAUSE = Image(
    "pause",
    ("sh", "-c", "trap exit TERM; sleep 2147483647 & wait"),
    "busybox-static",
    "extract",
    ONLY_BUSYBOX,
)
IMAGES = [
    PAUSE,
    Image("busybox", ("sh",), "busybox-static", "extract", ONLY_BUSYBOX),
    Image(
        "mpi",
        ("bash",),
        "openssh-server openssh-client openmpi-bin python3 python3-mpi4py libgomp1 sudo procps iproute2",
    ),
    Image("ssh", ("cp",), "openssh-server openssh-client patchelf busybox-static", script=SSH_BUNDLE),
]


def build_missing(wanted: list[Image] = IMAGES) -> list[Path]:
    """Return the archive of every image."""
    ARCHIVES.mkdir(parents=True, exist_ok=True)
    for image in wanted:
        if not image.archive.exists():
            say(f"building {image.tag}")
            with tempfile.TemporaryDirectory(dir=ARCHIVES) as scratch:
                _pack(image, _build_layer(image, Path(scratch))).replace(image.archive)
    return [image.archive for image in wanted]


def _build_layer(image: Image, scratch: Path) -> Path:
    root, layer = scratch / "root", scratch / "layer.tar"
    call("mmdebstrap", f"--variant={image.variant}", f"--include={image.packages}", "bookworm", root)
    call("sh", "-ec", image.script, "sh", root)
    call("tar", "--numeric-owner", "--exclude=./dev/*", "-C", root, "-cf", layer, ".")
    return layer


def _pack(image: Image, layer: Path) -> Path:
    """Wrap one layer in the archive format of `docker save`."""
    with layer.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    documents = {
        "manifest.json": [{"Config": "config.json", "RepoTags": [image.tag], "Layers": [layer.name]}],
        "config.json": {
            "os": "linux",
            "architecture": subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip(),
            "config": {"Cmd": image.command, "Env": [f"PATH={SEARCH_PATH}"]},
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
        },
    }
    packed = layer.with_name("image.tar")
    with tarfile.open(packed, "w") as archive:
        archive.add(layer, layer.name)
        for name, document in documents.items():
            layer.with_name(name).write_text(json.dumps(document))
            archive.add(layer.with_name(name), name)
    return packed
