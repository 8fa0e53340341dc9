"""Takes up a changed config or template without a restart."""

import contextlib
import logging
from operator import attrgetter
from pathlib import Path
from queue import Empty, SimpleQueue

from jobmanager.loop.daemon import Daemon
from jobmanager.model.config import Config
from jobmanager.model.schema import Invalid
from jobmanager.settings import load_config

log = logging.getLogger(__name__)

LOOK_EVERY = 1.0
READ_ONLY_AT_START = {
    "clusterId": "cluster_id",
    "mysql": "mysql",
    "storage-mount-path": "storage_path",
    "cluster_nfs": "nfs",
    "job-manager.namespace": "manager.namespace",
    "job-manager.userNamespaces.enabled": "manager.user_namespaces.enabled",
    "job-manager.pods.storageClaim": "manager.pods.storage_claim",
    "job-manager.api": "manager.api",
    "job-manager.logFormat": "manager.log_format",
    "job-manager.httpPort": "manager.http_port",
    "job-manager.httpAddress": "manager.http_address",
}

Versions = dict[Path, tuple[int, ...]]


class Reloader:
    def __init__(self, daemon: Daemon, path: Path) -> None:
        self._daemon, self._path = daemon, path
        self._requests: SimpleQueue[None] = SimpleQueue()
        self._templates = daemon.config.manager.templates.directory
        self._seen = self._tried = self._versions()
        self.refused = False

    def request(self) -> None:
        """Safe in a signal handler."""
        self._requests.put(None)

    def watch(self) -> float:
        try:
            self._requests.get(timeout=LOOK_EVERY)
        except Empty:
            earlier, self._seen = self._seen, self._versions()
            # Half of a file can be valid too, so it must first stop changing.
            if self._seen != earlier or self._seen == self._tried:
                return 0
        self._reload()
        return 0

    def _reload(self) -> None:
        self._tried = self._versions()
        try:
            config, warnings = load_config(self._path)
            if self._templates != config.manager.templates.directory:
                self._templates = config.manager.templates.directory
                self._tried = self._versions()
            if changed := _needing_restart(self._daemon.config, config):
                raise Invalid(f"a change to {', '.join(changed)} needs a restart")
            self._daemon.reconfigure(config)
        except Invalid as error:
            self.refused = True
            log.error("the new config is refused, and the old one stays: %s", error)
            return
        self.refused = False
        for warning in warnings:
            log.warning("%s", warning)
        log.info("config reloaded%s", "" if config.manager.admitting else "; no job is admitted")

    def _versions(self) -> Versions:
        versions: Versions = {}
        with contextlib.suppress(OSError):
            for path in (self._path, *(Path(self._templates).rglob("*") if self._templates else ())):
                # An editor's lock file is a link to nothing.
                if path.is_file():
                    facts = path.stat()
                    versions[path] = facts.st_ino, facts.st_ctime_ns, facts.st_size
        return versions


def _needing_restart(old: Config, new: Config) -> list[str]:
    return [key for key, name in READ_ONLY_AT_START.items() if attrgetter(name)(old) != attrgetter(name)(new)]
