"""Brings a lab up, shares it among commands, and takes it down."""

import fcntl
import os
import shutil
import signal
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from kubernetes.config import ConfigException

from lab import certificates, control_plane, images, kubelets, mysql, network, programs
from lab.api import UNAVAILABLE, Api
from lab.common import HOME, LOOPBACK, RUN, LabError, say
from lab.services import Service
from lab.state import Lab, Mode

STATE = RUN / "state.json"  # written last: without it, whatever is in RUN is a failed start
KEEP = RUN / "keep"  # `up` asked for this lab, so only `down` ends it
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@dataclass(frozen=True)
class Request:
    nodes: int
    simulated: bool
    kubeconfig: Path | None

    @property
    def mode(self) -> Mode:
        if self.kubeconfig:
            return "external"
        return "real" if sys.platform == "linux" and os.geteuid() == 0 and not self.simulated else "simulated"

    def conflicts_with(self, lab: Lab) -> bool:
        if self.kubeconfig:
            return lab.kubeconfig != self.kubeconfig
        return self.simulated and lab.mode != "simulated"


def find() -> Lab | None:
    if STATE.exists() and any(service.running for service in Service.all()):
        return Lab.load(STATE)
    return None


@contextmanager
def use(request: Request, *, keep: bool) -> Iterator[Lab]:
    """Join the lab, starting it if need be. Unless it is kept, the last user to leave takes it down."""
    HOME.mkdir(parents=True, exist_ok=True)
    try:
        with (HOME / "users.lock").open("w") as presence:
            with _exclusive():
                lab = _join(request)
                fcntl.flock(presence, fcntl.LOCK_SH)
                if keep:
                    KEEP.touch()
            yield lab
    finally:
        with _exclusive():
            if not KEEP.exists() and not _in_use():
                _remove()


def down() -> None:
    with _exclusive():
        _remove()


def load_images(lab: Lab, archives: list[Path]) -> None:
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: kubelets.import_images(Service(name), archives), lab.nodes))


def _join(request: Request) -> Lab:
    lab = find()
    if lab is None or not (KEEP.exists() or _in_use()):
        if RUN.exists():
            say("clearing away what an earlier run left behind")
        _remove()
        _install(request.mode)
        return _start(request)
    if request.conflicts_with(lab):
        raise LabError(f"a different lab ({lab.mode}) is up; `python -m lab down` ends it")
    if lab.mode == "real":
        network.enter_hub()
    if not _in_use():
        _mend(lab)
    return lab


def _mend(lab: Lab) -> None:
    """Undo the faults of a test that died before it could."""
    stopped = [service for service in Service.all() if not service.running]
    for service in Service.all():
        service.start()
        service.signal_all(signal.SIGCONT)
    for service in stopped:
        say(f"starting {service.name} again")
        lab.wait_for(service.name)


def _install(mode: Mode) -> None:
    match mode:
        case "external":
            programs.install(programs.EVERYWHERE)
        case "simulated":
            programs.install(programs.EVERYWHERE + programs.CONTROL_PLANE)
        case "real":
            kubelets.check_home()
            programs.install_system_packages()
            programs.install(programs.EVERYWHERE + programs.CONTROL_PLANE + programs.NODES)
            programs.unpack_promtool()
            images.build_missing()


def _start(request: Request) -> Lab:
    real = request.mode == "real"
    address = network.HUB_ADDRESS if real else LOOPBACK
    if request.kubeconfig:
        nodes = _external_nodes(request.kubeconfig)
    else:
        nodes = [f"node{number}" for number in range(1, request.nodes + 1)]
    say("starting the servers")
    RUN.mkdir(mode=0o700)
    if real:
        network.create(request.nodes)
        network.enter_hub()
    certificates.issue(LOOPBACK, network.HUB_ADDRESS, network.API_SERVICE_ADDRESS, "kubernetes.default.svc")
    lab = Lab(
        mode=request.mode,
        mysql=mysql.launch(address),
        nodes=nodes,
        kubeconfig=request.kubeconfig or control_plane.KUBECONFIG,
        ca_file=certificates.CA,
        storage=RUN / "storage",
        cache=HOME / "cache",
        services=Service.directory,
    )
    lab.storage.mkdir()
    lab.cache.mkdir(exist_ok=True)
    if not request.kubeconfig:
        control_plane.launch_api_server(address, real_nodes=real)
        lab.wait_for("apiserver")
        control_plane.launch_controllers(real_nodes=real)
        api = Api(lab.kubeconfig)
        if real:
            _start_real_nodes(lab)
        elif nodes:
            background = Service("simulated-nodes")
            background.launch(sys.executable, "-m", "lab.simulated", lab.kubeconfig, str(len(nodes)))
            background.wait_until(lambda: len(api.get("/api/v1/nodes")["items"]) == len(nodes))
        Service("controllers").wait_until(
            lambda: api.answers("/api/v1/namespaces/default/serviceaccounts/default")
        )
    lab.wait_for("mysql")
    lab.save(STATE)
    return lab


def _start_real_nodes(lab: Lab) -> None:
    control_plane.launch_dns()
    for number, name in enumerate(lab.nodes, 1):
        kubelets.launch(name, number)
    load_images(lab, images.build_missing())
    for name in lab.nodes:
        lab.wait_for(name)


def _external_nodes(kubeconfig: Path) -> list[str]:
    try:
        return [node["metadata"]["name"] for node in Api(kubeconfig).get("/api/v1/nodes")["items"]]
    except (*UNAVAILABLE, ConfigException) as error:
        raise LabError(f"cannot use the cluster of {kubeconfig}: {error}") from error


def _remove() -> None:
    # An impatient second Ctrl-C must not leave half a lab.
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in STOP_SIGNALS}
    try:
        STATE.unlink(missing_ok=True)
        for service in Service.all():
            service.stop()
        kubelets.remove_cgroups()
        network.remove()
        if RUN.exists():
            shutil.rmtree(RUN)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


@contextmanager
def _exclusive() -> Iterator[None]:
    HOME.mkdir(parents=True, exist_ok=True)
    with (HOME / "changes.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _in_use() -> bool:
    with (HOME / "users.lock").open("w") as presence:
        try:
            fcntl.flock(presence, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
