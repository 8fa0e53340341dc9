"""Each way of installing gives a command that works outside the checkout.

Nothing is downloaded: the build backend and the dependencies are this environment's.
"""

import ast
import os
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
OFFLINE = ("--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir", "--disable-pip-version-check")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel_by_way_of_the_sdist(tmp_path):
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path / "dist", ROOT)
    return next((tmp_path / "dist").glob("*.whl"))


def repository(_):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


def checkout(_):
    return ROOT


@pytest.mark.parametrize("source", [checkout, wheel_by_way_of_the_sdist, repository])
def test_the_installed_command_has_its_templates(tmp_path, source):
    site = tmp_path / "site"
    run(sys.executable, "-m", "pip", "install", *OFFLINE, "--target", site, source(tmp_path))
    outside = {"cwd": tmp_path, "env": {"PATH": os.environ["PATH"], "PYTHONPATH": str(site)}}

    where = "from jobmanager.manifests.templates import BUILT_IN; print(BUILT_IN.resolve())"
    assert Path(run(sys.executable, "-c", where, **outside).strip()).is_relative_to(site.resolve())
    assert "kind: Pod" in run(site / "bin/jobmanager", "render", ROOT / "examples/hello.yaml", **outside)
    assert not (site / "lab").exists()


def installed_with(requirements):
    found, wanted = set(), list(map(Requirement, requirements))
    while wanted:
        requirement = wanted.pop()
        name = canonicalize_name(requirement.name)
        if name not in found and (not requirement.marker or requirement.marker.evaluate({"extra": ""})):
            found.add(name)
            wanted += map(Requirement, metadata.requires(name) or ())
    return found


def imported_by(directory):
    for path in directory.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


@pytest.mark.parametrize(("package", "extra"), [("jobmanager", "plot"), ("lab", "lab")])
def test_the_dependencies_cover_the_imports(package, extra):
    available = installed_with(PROJECT["dependencies"] + PROJECT["optional-dependencies"][extra])
    providers = metadata.packages_distributions()
    foreign = set(imported_by(ROOT / package)) - sys.stdlib_module_names - {package, "jobmanager"}
    lacking = [name for name in foreign if not available & set(map(canonicalize_name, providers[name]))]
    assert not lacking, "add these to pyproject.toml"


def test_every_dependency_is_pinned():
    extras = [each for extra in PROJECT["optional-dependencies"].values() for each in extra]
    needed = {canonicalize_name(Requirement(each).name) for each in PROJECT["dependencies"] + extras}
    pins = [line.partition("==") for line in (ROOT / "constraints.txt").read_text().splitlines()]
    pinned = {canonicalize_name(name) for name, equals, _ in pins if equals}
    assert not needed - pinned - {"jobmanager"}, "pin these in constraints.txt, or run `make constraints`"
