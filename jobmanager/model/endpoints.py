"""Ways into a running job: the entries of the `endpoints` column."""

import json
from typing import Any, NamedTuple

from jobmanager.model.cluster import Pod
from jobmanager.model.schema import Invalid

MAX_ENDPOINTS = 5000

# Entries stay as the portal wrote them, since it needs every one of its keys back.
Entries = dict[str, Any]


class Wanted(NamedTuple):
    """A server that should answer in a pod, and the Service that should lead to it."""

    id: str
    kind: str
    pod: Pod
    port: int
    service: str
    # The Service's, if it exists.
    node_port: int | None
    # The one that it had before.
    former_node_port: int | None
    was_running: bool


class Answer(NamedTuple):
    """What the last look at an endpoint found."""

    pod_uid: str
    port: int = 0
    node_port: int = 0
    # Why it cannot be used yet.
    obstacle: str = ""


def read_entries(column: str | None) -> Entries:
    try:
        entries = json.loads((column or "").strip() or "null") or {}
    except (ValueError, RecursionError):
        raise Invalid("endpoints: is not JSON, so no endpoint can be opened") from None
    if not isinstance(entries, dict) or len(entries) > MAX_ENDPOINTS:
        raise Invalid(f"endpoints: must be a JSON object of at most {MAX_ENDPOINTS} entries")
    return entries
