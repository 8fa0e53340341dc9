"""Installs real frameworks into the lab's cache, from where pods mount them.

    python -m tests.frameworks.install [NAME...]

Run it outside `lab run`, which has no network. Each environment has a Python of its own, since a virtualenv
would point at an interpreter that pods do not have.
"""

import asyncio
import shutil
import subprocess
from pathlib import Path

import click
import rattler

from lab.common import HOME, say
from lab.images import SEARCH_PATH

ROOT = HOME / "cache" / "frameworks"
PYTHON = ["python=3.11", "pip"]
REQUIREMENTS = {
    "jupyter": ["jupyter-server>=2,<3", "ipykernel", "tensorboard"],
    "pytorch": ["torch==2.13.0", "numpy"],
    "tensorflow": ["tensorflow-cpu==2.22.0"],
    "ray": ["ray[default]==2.61.0"],
    # The last release before the wheels changed their graph format, and then lost the parameter server.
    "paddle": ["paddlepaddle==2.6.2", "numpy<2", "protobuf<5", "setuptools<80"],
    "graphscope": ["graphscope==0.29.0", "vineyard==0.24.2", "pyarrow<18", "setuptools<80", "async-timeout"],
}
FROM_CONDA = {"graphscope": ["openjdk=11"]}


def receipt(name: str) -> Path:
    return ROOT / name / "requirements.txt"


def is_installed(name: str) -> bool:
    return receipt(name).exists() and receipt(name).read_text().splitlines() == REQUIREMENTS[name]


def job_params(name: str) -> dict:
    """What puts an environment first on a job's PATH. The VC needs `hostPaths: [ROOT]`."""
    assert is_installed(name), f"outside the lab, run: python -m tests.frameworks.install {name}"
    return {
        "mountpoints": [{"hostPath": str(ROOT / name), "mountPath": f"/opt/{name}", "readOnly": True}],
        "envs": {"PATH": f"/opt/{name}/bin:{SEARCH_PATH}"},
    }


async def install_python(prefix: Path) -> None:
    gateway = rattler.Gateway(cache_dir=HOME / "downloads" / "index")
    system = rattler.VirtualPackage.detect()
    wanted = PYTHON + FROM_CONDA.get(prefix.name, [])
    records = await rattler.solve(["conda-forge"], wanted, gateway=gateway, virtual_packages=system)
    await rattler.install(records, prefix, cache_dir=HOME / "downloads", show_progress=False)


def point_scripts_at_mount(name: str) -> None:
    """Pods cannot use the cache's own path, which may lie in a private home directory."""
    for script in (ROOT / name / "bin").iterdir():
        if script.is_file() and not script.is_symlink() and (text := script.read_bytes()).startswith(b"#!"):
            script.unlink()  # it may be a hard link into the package cache
            script.write_bytes(text.replace(bytes(ROOT / name), f"/opt/{name}".encode()))
            script.chmod(0o755)


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(REQUIREMENTS)))
def main(names: tuple[str, ...]) -> None:
    for name in names or REQUIREMENTS:
        if not is_installed(name):
            prefix = ROOT / name
            say(f"installing {' '.join(REQUIREMENTS[name])} into {prefix}")
            shutil.rmtree(prefix, ignore_errors=True)
            asyncio.run(install_python(prefix))
            subprocess.run(
                [prefix / "bin/python", "-m", "pip", "install", "-q", *REQUIREMENTS[name]], check=True
            )
            point_scripts_at_mount(name)
            receipt(name).write_text("\n".join(REQUIREMENTS[name]))


if __name__ == "__main__":
    main()
