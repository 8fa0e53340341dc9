"""Installs the servers from conda-forge, and the system packages that real nodes need."""

import asyncio
import shutil
import tempfile
from pathlib import Path

from lab.common import HOME, PROGRAMS, LabError, call, program, say

EVERYWHERE = [
    "mysql-server=8.4",
    "mysql-client=8.4",
    "kubernetes-client=1.34",
    "kubernetes-helm",
    "prometheus",
]
CONTROL_PLANE = ["kubernetes-server=1.34", "etcd"]
NODES = ["kubernetes-node=1.34", "cni-plugins", "coredns"]

# Each Debian package, by a program that shows it to be there: Docker's own containerd must not be replaced.
SYSTEM_PACKAGES = {
    "conntrack": "conntrack",
    "containerd": "containerd",
    "ip": "iproute2",
    "iptables": "iptables",
    "mmdebstrap": "mmdebstrap",
    "runc": "runc",
}
PROMTOOL_PACKAGES = "?or(?exact-name(prometheus),?exact-name(promtool))"  # it moved between releases
DEBIAN_KEYS = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


def install(specs: list[str]) -> None:
    receipt = PROGRAMS / "installed.txt"
    installed = set(receipt.read_text().split()) if receipt.exists() else set()
    if installed.issuperset(specs):
        return
    wanted = [spec for spec in EVERYWHERE + CONTROL_PLANE + NODES if spec in installed or spec in specs]
    say(f"installing from conda-forge into {PROGRAMS}: {' '.join(wanted)}")
    asyncio.run(_install(wanted))
    receipt.write_text("\n".join(wanted))


async def _install(specs: list[str]) -> None:
    import rattler  # slow to import, and needed once

    try:
        records = await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=rattler.Gateway(cache_dir=HOME / "downloads" / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, PROGRAMS, cache_dir=HOME / "downloads", show_progress=False)
    except Exception as error:  # rattler's errors share no narrower base
        raise LabError(f"cannot install the servers from conda-forge: {error}") from error


def install_system_packages(wanted: dict[str, str] = SYSTEM_PACKAGES) -> None:
    missing = [package for name, package in wanted.items() if not shutil.which(name)]
    if not DEBIAN_KEYS.exists():
        missing.append("debian-archive-keyring")
    if not missing:
        return
    if not shutil.which("apt-get"):
        raise LabError(f"real nodes need {', '.join(missing)}: install them, or pass --simulated")
    say(f"installing system packages with apt-get: {' '.join(missing)}")
    call("apt-get", "update")
    call(
        "env",
        "DEBIAN_FRONTEND=noninteractive",
        "apt-get",
        "install",
        "-y",
        "--no-install-recommends",
        *missing,
    )


def unpack_promtool() -> None:
    """conda-forge's prometheus lacks it. Installing the system's package would start a server."""
    if program("promtool").exists() or not shutil.which("apt-get"):
        return
    say("unpacking promtool from the system's package, without installing that")
    script = 'cd "$1"; apt-get download "$2"; for deb in *.deb; do dpkg -x "$deb" .; done'
    call("apt-get", "update")
    with tempfile.TemporaryDirectory(dir=HOME) as scratch:
        call("sh", "-ec", script, "sh", scratch, PROMTOOL_PACKAGES)
        Path(scratch, "usr/bin/promtool").replace(program("promtool"))
