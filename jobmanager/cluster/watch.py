"""Lists one kind of object, then follows it for ever."""

import json
import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from jobmanager.cluster.api import Api, Json, Refused, path_of, transport_errors
from jobmanager.model.errors import Outage

log = logging.getLogger(__name__)

PAGE = 250
# How long past its requested end a silent watch is given, before it is taken for dead.
SILENCE_MARGIN = 5
LONGEST_BACKOFF = 5.0


class Listed(NamedTuple):
    kind: str
    records: list[Any]


class Changed(NamedTuple):
    kind: str
    record: Any
    deleted: bool


class Broken(NamedTuple):
    kind: str
    reason: str


News = Listed | Changed | Broken


@dataclass(frozen=True)
class Watch:
    api: Api
    kind: str
    read: Callable[[Json], Any]
    tell: Callable[[News], None]
    namespace: str | None = None
    selectors: Mapping[str, str] = field(default_factory=dict)
    # Keeps the contents of Secrets out of this process.
    metadata_only: bool = False

    def start(self) -> None:
        threading.Thread(target=self._run, name=f"watch-{self.kind}", daemon=True).start()

    def _run(self) -> None:
        backoff = 0.0
        while True:
            began = time.monotonic()
            try:
                version: str | None = self._list()
                while version:
                    version = self._follow(version)
            except (Outage, Refused) as error:
                if not (isinstance(error, Refused) and error.status == 410):
                    self.tell(Broken(self.kind, str(error)))
            except Exception as error:
                log.exception("the watch of %ss failed", self.kind)
                self.tell(Broken(self.kind, repr(error)))
            backoff = 0.1 if time.monotonic() - began > 30 else min(2 * backoff + 0.1, LONGEST_BACKOFF)
            time.sleep(backoff)

    def _list(self) -> str:
        records: list[Any] = []
        page: Json = {"metadata": {}}
        while True:
            query = {**self.selectors, "limit": PAGE, "continue": page["metadata"].get("continue")}
            page = self.api.call("GET", self._path, query=query, accept=self._accept("List"))
            records.extend(map(self.read, page.get("items") or ()))
            if not page["metadata"].get("continue"):
                self.tell(Listed(self.kind, records))
                return str(page["metadata"]["resourceVersion"])

    def _follow(self, version: str) -> str | None:
        """Return the version to go on from, or None if a new list is needed."""
        began = time.monotonic()
        for event in self._events(version):
            if event["type"] == "ERROR":
                return None
            version = event["object"]["metadata"]["resourceVersion"]
            if event["type"] != "BOOKMARK":
                self.tell(Changed(self.kind, self.read(event["object"]), event["type"] == "DELETED"))
        # A proxy that ends every watch at once must not make this a busy loop.
        time.sleep(max(0.0, began + 0.5 - time.monotonic()))
        return version

    def _events(self, version: str) -> Iterator[Json]:
        seconds = self.api.settings.watch_timeout
        query = {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": seconds}
        query |= {**self.selectors, "resourceVersion": version}
        response = self.api.open("GET", self._path, None, query, self._accept(""), seconds + SILENCE_MARGIN)
        with transport_errors(), response:
            unfinished = b""
            for chunk in response.stream(1 << 16):
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                yield from map(json.loads, filter(None, lines))

    @property
    def _path(self) -> str:
        return path_of(self.kind, self.namespace)

    def _accept(self, suffix: str) -> str:
        partial = f";as=PartialObjectMetadata{suffix};g=meta.k8s.io;v=v1" if self.metadata_only else ""
        return f"application/json{partial}"
