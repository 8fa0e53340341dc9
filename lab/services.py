"""Background servers that outlive the command that started them, and that any later command can control."""

import fcntl
import json
import os
import signal
import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from lab.common import RUN, LabError, wait_until


def is_locked(path: Path) -> bool:
    """Whether some process holds the file's exclusive lock."""
    try:
        with path.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


@dataclass(frozen=True)
class Service:
    """A server inherits a lock on its pid file, so a pid left by a dead one is never believed."""

    name: str
    directory: Path = RUN / "services"

    @classmethod
    def all(cls) -> list["Service"]:
        return [cls(path.stem) for path in sorted(cls.directory.glob("*.json"))]

    @property
    def log(self) -> Path:
        return self._file("log")

    @property
    def running(self) -> bool:
        return is_locked(self._file("pid"))

    @property
    def pid(self) -> int:
        if not self.running:
            raise LabError(f"{self.name} is not running")
        return int(self._file("pid").read_text())

    @property
    def started_at(self) -> float:
        return self._file("pid").stat().st_mtime

    def launch(self, *command: str | Path) -> None:
        self.directory.mkdir(parents=True, exist_ok=True)
        self._file("json").write_text(json.dumps([str(word) for word in command]))
        self.start()

    def start(self) -> None:
        if self.running:
            return
        command = json.loads(self._file("json").read_text())
        with self._file("pid").open("w") as pid_file, self.log.open("a") as log:
            fcntl.flock(pid_file, fcntl.LOCK_EX)
            server = subprocess.Popen(
                command,
                cwd=Path(__file__).parent.parent,  # where `python -m lab...` finds this package
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[pid_file.fileno()],
                start_new_session=True,
            )
            pid_file.write(str(server.pid))
        threading.Thread(target=server.wait, daemon=True).start()

    def stop(self) -> None:
        if self.running:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            wait_until(lambda: not self.running, f"{self.name} to end")

    def signal_all(self, number: signal.Signals) -> None:
        leader = psutil.Process(self.pid)
        for process in [leader, *leader.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def wait_until(self, ready: Callable[[], object]) -> None:
        wait_until(lambda: not self.running or ready(), f"{self.name}; see {self.log}")
        if not self.running:
            raise LabError(f"{self.name} ended:\n{self.log.read_text(errors='replace')[-2000:]}")

    def _file(self, suffix: str) -> Path:
        return self.directory / f"{self.name}.{suffix}"
