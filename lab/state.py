"""A lab that is up: where its servers are, and how to break and mend them."""

import json
import os
import signal
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from lab import kubelets, mysql
from lab.api import Api
from lab.common import LabError
from lab.services import Service

Mode = Literal["real", "simulated", "external"]


@dataclass(frozen=True)
class Lab:
    mode: Mode
    mysql: mysql.Login
    nodes: list[str]
    kubeconfig: Path
    ca_file: Path
    storage: Path
    cache: Path
    services: Path

    @classmethod
    def load(cls, path: Path) -> "Lab":
        fields = json.loads(path.read_text())
        paths = {name: Path(fields[name]) for name, kind in cls.__annotations__.items() if kind is Path}
        return cls(**fields | paths)

    def save(self, path: Path) -> None:
        draft = path.with_suffix(".draft")
        draft.write_text(json.dumps(asdict(self), default=str, indent=2))
        draft.replace(path)

    def stop(self, name: str) -> None:
        """Kill `mysql`, `apiserver` or a real node without warning. Its data is kept."""
        self._service(name).stop()

    def start(self, name: str) -> None:
        """Start what was stopped, and wait until it serves."""
        self._service(name).start()
        self.wait_for(name)

    def freeze(self, name: str) -> None:
        """Make it hang: connections stay open and get no answer. A node's containers hang too."""
        self._service(name).signal_all(signal.SIGSTOP)

    def thaw(self, name: str) -> None:
        self._service(name).signal_all(signal.SIGCONT)

    def wait_for(self, name: str) -> None:
        service = self._service(name)
        if name == "mysql":
            service.wait_until(lambda: mysql.answers(self.mysql))
        elif name == "apiserver":
            api = Api(self.kubeconfig)
            service.wait_until(lambda: api.answers("/readyz"))
        elif name in self.nodes:
            kubelets.wait_for(service, Api(self.kubeconfig))

    def _service(self, name: str) -> Service:
        service = Service(name, self.services)
        if not service.log.exists():
            raise LabError(f"this {self.mode} lab runs no server called {name}")
        return service


def current() -> Lab:
    """The lab that this process runs in."""
    if "LAB_STATE" not in os.environ:
        raise LabError("this needs the lab: start it as `python -m lab run -- COMMAND`")
    return Lab.load(Path(os.environ["LAB_STATE"]))
