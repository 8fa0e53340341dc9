"""A job file, completed as the portal completes a submission."""

import difflib
import json
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from marshmallow import ValidationError, fields

from jobmanager.model.config import Config
from jobmanager.model.job import Job, Status
from jobmanager.model.names import alias_of
from jobmanager.model.params import Params
from jobmanager.model.roles import Spec
from jobmanager.model.schema import Invalid, integer, key, load, schema_of, text
from jobmanager.model.sweep import Sweep
from jobmanager.model.vc import parse_vc
from jobmanager.settings import read_document
from jobmanager.store.database import Row
from jobmanager.store.rows import ENCODED_LIMIT, decode_params, storable, to_b64_json
from jobmanager.workloads import read_spec, workload_of
from jobmanager.workloads.workload import Workload

# What the dashboard sends and nothing here reads: no reason for a warning.
UNUSED_KEYS = (
    *("userId", "containerUserId", "max_retry_count", "runningasroot", "interactivePorts"),
    *("enableworkpath", "enabledatapath", "enablejobpath"),
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Header:
    """The keys of a job file that `submit` reads itself."""

    id: str = key("jobId", text(), "", help="Lower-case letters, digits and `-`; a new UUID if absent.")
    name: str = key("jobName", text(), "", help="Free text; the file's name if absent.")
    user: str = key("userName", text(255), "", help="The owner; or give `--user`.")
    vc: str = key("vcName", text(255), "", help="The team that is charged; or give `--vc`.")
    job_type: str = key("jobtrainingtype", text(), "RegularJob", help="The job type.")
    group: str = key("jobType", text(255), "training", help="Groups the portal's lists.")
    priority: int = key("jobPriority", integer(1, 1000), 100, help="From 1 to 1000; higher goes first.")
    family_token: str = key("familyToken", text(50), "", help="Given to the job as `FAMILY_TOKEN`.")
    is_parent: int = key("isParent", integer(0, 1), 1, help="0 for a job that another job submitted.")
    time_limit: int | None = key(
        "maxTimeSec", integer(1, 2**31 - 1), None, help="The VC's limit, if it has one, replaces it."
    )


@dataclass(frozen=True)
class Submission:
    header: Header
    params: dict[str, Any]

    def spec(self, config: Config) -> Spec:
        """Through the row's encoding, so that the daemon's limits of size and depth apply."""
        encoded = to_b64_json(self.params)
        raw = decode_params(encoded if len(encoded) <= ENCODED_LIMIT else None)
        return read_spec(raw, self.header.id, self.header.user, self.header.vc, config)

    def job(self, config: Config) -> Job:
        """As it would be on its first attempt."""
        header = self.header
        return Job(
            row_id=0,
            id=header.id,
            name=header.name,
            user=header.user,
            vc=header.vc,
            family_token=header.family_token,
            status=Status.SCHEDULING,
            attempt=1,
            spec=self.spec(config),
        )

    def with_params(self, changes: Mapping[str, Any]) -> "Submission":
        return Submission(load(Header, self.params | dict(changes)), self.params | dict(changes))

    def for_user(self, name: str, uid: int) -> "Submission":
        alias = alias_of(name)
        paths = {"jobPath": f"{alias}/jobs/{datetime.now(UTC):%y%m%d}/{self.header.id}", "workPath": alias}
        return self.with_params(paths | self.params | {"userName": name, "userId": uid})

    def in_vc(self, row: Row, config: Config) -> "Submission":
        """With the VC's time limit, and its SKU where there is no choice; else the scheduler chooses."""
        vc, params = parse_vc(row), self.spec(config).params
        changes: dict[str, Any] = {"vcName": row["vcName"]}
        if limit := _time_limit_of(row):
            changes["maxTimeSec"] = limit
        if params.sku is None and len(vc.quota) == 1 and not vc.by_gpu_type:
            [sku] = vc.quota
            gpu_type = params.gpu_type or vc.gpu_types.get(sku)
            changes |= {"sku": sku} | ({"gpuType": gpu_type} if gpu_type else {})
        return self.with_params(changes)

    def columns(self) -> Row:
        header = self.header
        return {
            "jobId": header.id,
            "familyToken": header.family_token,
            "isParent": header.is_parent,
            "jobName": storable(header.name)[:1024],
            "userName": header.user,
            "vcName": header.vc,
            "jobType": header.group,
            "priority": header.priority,
            "jobParams": to_b64_json(self.params),
        }


def read_job_file(path: Path, overrides: Mapping[str, str]) -> dict[str, Any]:
    document = read_document(path)
    if not isinstance(document, dict):
        raise Invalid(f"{path}: must be a mapping of parameters, such as `image: debian:12`")
    replaced = {name.lower() for name in overrides}
    return {name: value for name, value in document.items() if name.lower() not in replaced} | dict(overrides)


def complete(given: Mapping[str, Any], defaults: Mapping[str, str]) -> Submission:
    """Spell keys and type values as the portal expects them, and fill in what it fills in."""
    header = load(Header, given)
    workload = workload_of({"jobtrainingtype": header.job_type})
    known = _known_keys(workload)
    params: dict[str, Any] = {}
    for name, value in given.items():
        field = known.get(name.lower())
        # A key that is given twice keeps both spellings, for the schema to compare.
        spelt = str(field.data_key) if field and field.data_key not in {*given, *params} else name
        if value not in (None, "") or (field and field.metadata.get("blank") and value is not None):
            params[spelt] = _typed(field, value) if field else value
    filled = {
        "jobType": header.group,
        "familyToken": str(uuid.uuid4()),
        "isParent": 1,
        "cmd": "",
        "resourcegpu": 0,
        "preemptionAllowed": False,
        "dataPath": "",
    }
    decided = {"jobId": header.id.strip() or str(uuid.uuid4()), "jobtrainingtype": workload.name}
    return Submission(header, filled | dict(defaults) | params).with_params(decided)


def strange_keys(submission: Submission) -> Iterator[str]:
    known = _known_keys(workload_of(submission.params))
    for name in submission.params:
        if name.lower() not in known and name not in UNUSED_KEYS:
            near = difflib.get_close_matches(name.lower(), known, 1)
            hint = f"; did you mean {known[near[0]].data_key}?" if near else ""
            yield f"a {submission.header.job_type} has no parameter {name}{hint}"


def sample_job(config: Config, job_type: str = "RegularJob", user: str = "user", vc: str = "vc") -> Job:
    """The least that a job of most types needs. Raises Invalid for the others, and for an unusable user."""
    given = {"jobtrainingtype": job_type, "image": "image", "cmd": "true", "numpsworker": 1}
    return complete(given, {"userName": user, "vcName": vc}).job(config)


def _known_keys(workload: Workload[Any]) -> dict[str, fields.Field[Any]]:
    return {
        str(name).lower(): field
        for record in (Params, Sweep, workload.options, Header)
        for field in schema_of(record).fields.values()
        for name in (field.data_key, *field.metadata.get("aliases", ()))
    }


def _typed(field: fields.Field[Any], value: Any) -> Any:
    """A file's scalars arrive as text, and to the portal the text "false" is true."""
    try:
        read = field.deserialize(value)
    except (ValidationError, Invalid):
        return value
    if isinstance(read, bool) or field.data_key in ("resourcegpu", "maxTimeSec", "isParent"):
        return read
    if field.data_key in ("envs", "labels"):
        return [{"name": name, "value": each} for name, each in read]
    return dict(read) if field.data_key in ("nodeSelector", "annotations") else value


def _time_limit_of(vc: Row) -> int | None:
    try:
        return int(json.loads(vc["metadata"])["admin"]["job_max_time_second"])
    except (ValueError, TypeError, LookupError, OverflowError):
        return None
