"""Reads a container's output, in bounded memory however much there is."""

import re
from collections import deque
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

import urllib3

from jobmanager.cluster.api import Api, path_of, transport_errors
from jobmanager.model.cluster import Pod
from jobmanager.model.errors import Outage
from jobmanager.model.logs import MAX_LINE_BYTES, MAX_LINES, MAX_POD_BYTES, Line, as_shown

READ_TIMEOUT = 5.0
# A stamp, its space, and room to spare.
STAMP_BYTES = 40


class Output(NamedTuple):
    lines: list[Line]
    # Earlier lines were left out.
    clipped: bool
    # The stream did not break.
    whole: bool


def open_output(api: Api, pod: Pod, since: str, follow_for: float | None = None) -> urllib3.BaseHTTPResponse:
    query = {
        "container": pod.init_exit.container if pod.init_exit else pod.container,
        "timestamps": "true",
        "tailLines": MAX_LINES + 1,
        "sinceTime": since and since[:19] + "Z",
        "follow": follow_for and "true",
    }
    path = path_of("Pod", pod.namespace, pod.name) + "/log"
    return api.open("GET", path, query=query, timeout=follow_for or READ_TIMEOUT)


def read_output(response: urllib3.BaseHTTPResponse) -> Output:
    lines: deque[Line] = deque()
    size, clipped, whole = 0, False, True
    try:
        for raw in _raw_lines(response):
            stamp, _, text = raw.partition(b" ")
            if not (stamp[:4].isdigit() and stamp[10:11] == b"T"):
                # The kubelet reports a log that it has already removed as an unstamped line.
                whole = False
                continue
            lines.append(Line(_sortable(stamp.decode(errors="replace")), as_shown(text)))
            size += len(lines[-1].text)
            while size > MAX_POD_BYTES or len(lines) > MAX_LINES:
                size, clipped = size - len(lines.popleft().text), True
    except Outage:
        whole = False
    return Output(list(lines), clipped, whole)


def _raw_lines(response: urllib3.BaseHTTPResponse) -> Iterator[bytes]:
    unfinished = b""
    with transport_errors(), response:
        for chunk in response.stream(1 << 16):
            *finished, unfinished = (unfinished + chunk).split(b"\n")
            yield from finished
            if len(unfinished) > 4 * MAX_LINE_BYTES:
                unfinished = unfinished[:STAMP_BYTES] + unfinished[-2 * MAX_LINE_BYTES :]
    if unfinished:
        yield unfinished


def _sortable(stamp: str) -> str:
    """UTC with nine decimals: a kubelet stamps lines in its own time zone."""
    if len(stamp) == 30 and stamp.endswith("Z"):
        return stamp
    decimals = re.match(r"\.?(\d*)", stamp[19:])
    assert decimals
    moment = datetime.fromisoformat(stamp[:19] + stamp[19 + decimals.end() :]).astimezone(UTC)
    return f"{moment:%Y-%m-%dT%H:%M:%S}.{decimals[1]:0<9}Z"
