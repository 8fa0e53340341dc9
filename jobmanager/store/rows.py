"""The encodings of the portal's columns, and the reading of a row into a Job."""

import base64
import json
import re
from collections.abc import Mapping
from typing import Any

from jobmanager.model.config import Config
from jobmanager.model.job import FRESH, Detail, Job, Progress, Status
from jobmanager.model.params import MAX_PARAMS_BYTES
from jobmanager.model.roles import Spec
from jobmanager.model.schema import Invalid, shown
from jobmanager.store.database import Row
from jobmanager.workloads import forbidden, read_spec

MAX_MESSAGE_CHARACTERS = 8000
MAX_NESTING = 32
ENCODED_LIMIT = MAX_PARAMS_BYTES * 4 // 3 + 4

# Oversized values stay on the server.
SELECT_JOBS = f"""
    SELECT j.id, jobId, jobName, userName, vcName, familyToken, jobStatus, priority, retries, attempt,
        revision, managerState, identityName, UNIX_TIMESTAMP(changedAt) AS changedAt,
        LEFT(errorMsg, {MAX_MESSAGE_CHARACTERS}) AS errorMsg,
        IF(LENGTH(jobParams) <= {ENCODED_LIMIT}, jobParams, NULL) AS jobParams,
        IF(LENGTH(jobStatusDetail) <= {4 * ENCODED_LIMIT}, jobStatusDetail, NULL) AS jobStatusDetail,
        IF(LENGTH(endpoints) > {4 * ENCODED_LIMIT}, 'too large', endpoints) AS endpoints
    FROM jobs j LEFT JOIN identity ON identityName = userName"""


def to_b64(text: str) -> str:
    return base64.b64encode(text.encode(errors="replace")).decode()


def to_b64_json(value: object) -> str:
    return to_b64(json.dumps(value))


def storable(text: str) -> str:
    """Short enough, and with what a 3-byte `utf8` column refuses written as escapes."""
    escaped = re.sub("[\U00010000-\U0010ffff\ud800-\udfff\x00]", lambda found: ascii(found[0])[1:-1], text)
    return escaped[:MAX_MESSAGE_CHARACTERS]


def decode_params(encoded: str | None) -> dict[str, Any]:
    if encoded is None:
        raise Invalid(f"jobParams: is larger than {MAX_PARAMS_BYTES:,} bytes")
    try:
        document = base64.b64decode("".join(encoded.split()), validate=True)
    except ValueError as error:
        raise Invalid(f"jobParams: is not base64 ({error})") from None
    too_deep = Invalid(f"jobParams: is nested more than {MAX_NESTING} deep")
    try:
        params = json.loads(document)
    except ValueError as error:
        raise Invalid(f"jobParams: is not JSON ({error})") from None
    except RecursionError:
        raise too_deep from None
    if not isinstance(params, dict):
        raise Invalid("jobParams: must be a JSON object")
    level: list[Any] = [params]
    for _ in range(MAX_NESTING):
        inner = (item for each in level for item in (each.values() if isinstance(each, dict) else each))
        if not (level := [item for item in inner if isinstance(item, dict | list)]):
            return params
    raise too_deep


def decode_detail(encoded: str | None) -> Detail:
    try:
        elements = json.loads(base64.b64decode(encoded or ""))
        return tuple(dict(element) for element in elements if isinstance(element, Mapping))
    except (ValueError, TypeError, RecursionError):
        return ()


def status_of(row: Row) -> Status | None:
    try:
        return Status(row["jobStatus"].strip().lower())
    except ValueError:
        return None


def read_job(row: Row, status: Status, config: Config, known: Job | None = None) -> Job:
    """`known` is the job as last read: if it asked for the same, its spec is not worked out again."""
    # MySQL's comparison also ignores accents, which would let one user run as another.
    identified = (row["identityName"] or "").strip().casefold() == row["userName"].strip().casefold() != ""
    user = row["identityName"] if identified else row["userName"]
    asked = hash((row["jobId"], user, row["vcName"], row["jobParams"], identified, id(config)))
    if known and known.asked == asked:
        spec, problem = known.spec, known.problem
    else:
        spec, problem = _spec_of(row, user, identified, config)
    return Job(
        row_id=row["id"],
        id=row["jobId"],
        name=row["jobName"],
        user=user,
        vc=row["vcName"].strip(),
        family_token=row["familyToken"],
        status=status,
        priority=row["priority"],
        retries=row["retries"] or 0,
        attempt=row["attempt"],
        revision=row["revision"],
        changed_at=float(row["changedAt"]),
        detail=decode_detail(row["jobStatusDetail"]),
        error=row["errorMsg"] or "",
        endpoints=row["endpoints"],
        progress=_progress_of(row),
        spec=spec,
        problem=problem,
        asked=asked,
    )


def _spec_of(row: Row, user: str, identified: bool, config: Config) -> tuple[Spec | None, str | None]:
    vc = row["vcName"].strip()
    try:
        spec = read_spec(decode_params(row["jobParams"]), row["jobId"], user, vc, config)
    except Invalid as error:
        return None, str(error)
    if not identified:
        return spec, f"userName: {shown(user)} has no identity; an operator can run `jobmanager user add`"
    return spec, forbidden(spec, user, vc, config)


def _progress_of(row: Row) -> Progress:
    try:
        return Progress.from_json(row["managerState"])
    except (ValueError, TypeError, KeyError, RecursionError):
        # Edited by hand. A running job is then adopted from its pods.
        return FRESH
