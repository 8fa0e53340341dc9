"""Follows every pod that is bound to a node, through restarts of the API server."""

import json
import threading
from collections.abc import Callable
from contextlib import suppress

import urllib3

from lab.api import UNAVAILABLE, Api, Json

BOUND_PODS = "/api/v1/pods?fieldSelector=spec.nodeName!%3D"


class PodWatch:
    def __init__(
        self,
        api: Api,
        listed: Callable[[list[Json]], None],
        changed: Callable[[Json], None],
        removed: Callable[[Json], None],
    ) -> None:
        self._api = api
        self._listed = listed
        self._handlers = {"ADDED": changed, "MODIFIED": changed, "DELETED": removed}
        self._closed = threading.Event()
        self._stream: urllib3.BaseHTTPResponse | None = None
        threading.Thread(target=self._run, daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        if self._stream:
            with suppress(OSError, RuntimeError, ValueError):  # it has ended by itself
                self._stream.shutdown()

    def _run(self) -> None:
        while not self._closed.is_set():
            with suppress(*UNAVAILABLE):
                self._list_and_follow()
            self._closed.wait(0.5)

    def _list_and_follow(self) -> None:
        pods = self._api.get(BOUND_PODS)
        self._listed(pods["items"])
        path = f"{BOUND_PODS}&watch=true&resourceVersion={pods['metadata']['resourceVersion']}"
        self._stream = stream = self._api.open("GET", path, preload_content=False, timeout=None)
        with stream:
            unfinished = b""
            while not self._closed.is_set() and (data := stream.read1(1 << 16)):
                *lines, unfinished = (unfinished + data).split(b"\n")
                for event in map(json.loads, lines):
                    if event["type"] == "ERROR":
                        return
                    self._handlers[event["type"]](event["object"])
