"""Builds the project's Dockerfile with no image registry: `python -m lab.product_image`.

It needs the network, so it runs outside the lab.
"""

import hashlib
import os
import shutil
import sys
import tempfile
from pathlib import Path

import click

from lab import images, programs
from lab.common import HOME, call, say

ROOT = Path(__file__).parents[1]
TAG = "lab.invalid/jobmanager:1"
ARCHIVE = images.ARCHIVES / "jobmanager.tar"
# Stands in for python:3.11-slim-bookworm.
BASE = images.Image(
    "python",
    ("python3",),
    "python3 python3-venv ca-certificates",
    "apt",
    'cd "$1/usr/share" && rm -rf doc/* info/* locale/* man/* perl ../lib/*/perl ../lib/*/libperl*',
)


def download_wheels() -> Path:
    pins = ROOT / "constraints.txt"
    digest = hashlib.sha256(pins.read_bytes() + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    wheels = HOME / "downloads" / f"wheels-{digest[:12]}"
    if not wheels.exists():
        draft = wheels.with_suffix(".draft")
        for_base = ("--python-version=3.11", "--only-binary=:all:")
        call(sys.executable, "-m", "pip", "download", *for_base, "-d", draft, "-c", pins, ROOT, "hatchling")
        draft.replace(wheels)
    return wheels


@click.command()
def main() -> None:
    """Build the image that tests/cluster/test_deploy.py installs."""
    if sys.platform != "linux" or os.geteuid() or not shutil.which("apt-get"):
        say("not building the project's image: that needs root on Debian or Ubuntu")
        return
    programs.install_system_packages({"buildah": "buildah", "mmdebstrap": "mmdebstrap"})
    [base] = images.build_missing([BASE])
    wheels = download_wheels()
    say(f"building {TAG}")
    ARCHIVE.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory(dir=HOME) as store:
        call(
            *(
                "buildah",
                f"--root={store}/root",
                f"--runroot={store}/run",
                "--storage-driver=overlay",
                "build",
            ),
            "--isolation=chroot",
            f"--build-arg=BASE=docker-archive:{base}",
            "--build-arg=PIP_OPTIONS=--no-index --find-links=/wheels",
            f"--volume={wheels}:/wheels:ro",
            f"--tag=docker-archive:{ARCHIVE}:{TAG}",
            ROOT,
        )
    say(f"{ARCHIVE} is {ARCHIVE.stat().st_size / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
