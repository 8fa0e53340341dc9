"""A team's virtual cluster (VC): one row of the portal's `vc` table."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from marshmallow import EXCLUDE, Schema, ValidationError, fields, pre_load, validate

from jobmanager.model.resources import Resources, millicores, whole

UNLIMITED = 2**80  # more than any sum of quantities that Kubernetes accepts


@dataclass(frozen=True)
class Vc:
    name: str
    # By pool: a sku, or a GPU type if `by_gpu_type`. A resource that the row never mentions is UNLIMITED.
    quota: Mapping[str, Resources] = field(default_factory=dict)
    gpu_types: Mapping[str, str] = field(default_factory=dict)  # of each pool, where known
    by_gpu_type: bool = False  # the row has only the old `quota` column
    user_quota: int | None = None
    fifo: bool = False
    problem: str | None = None  # why the row is unusable; the VC's waiting jobs are then held


@lru_cache(maxsize=4096)
def vc_key(name: str) -> str:
    """The form in which VC names are compared: like MySQL, without regard to case or trailing spaces."""
    return name.rstrip().casefold()


class _Amount(fields.Field[int]):
    def __init__(self, read: Callable[[str], int]) -> None:
        super().__init__(allow_none=True)
        self.read = read

    def _deserialize(self, value: Any, attr: str | None, data: Any, **kwargs: Any) -> int:
        try:
            return self.read(str(value).strip())
        except ValueError as error:
            raise ValidationError(f"{value!r:.40} is not an amount of zero or more") from error


def _amounts(read: Callable[[str], int]) -> fields.Dict:
    return fields.Dict(keys=fields.String(), values=_Amount(read), load_default=dict)


class _Lenient(Schema):
    class Meta:
        unknown = EXCLUDE

    @pre_load
    def drop_blanks(self, data: Any, **kwargs: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        return {key: value for key, value in data.items() if value not in (None, "")}


class _ResourceQuota(_Lenient):
    gpu = _amounts(whole)
    cpu = _amounts(millicores)
    memory = _amounts(whole)


class _Sku(_Lenient):
    gpu_type = fields.String()


class _ResourceMetadata(_Lenient):
    gpu = fields.Dict(values=fields.Nested(_Sku))


class _Admin(_Lenient):
    scheduling_policy = fields.Raw()


class _Metadata(_Lenient):
    user_quota = fields.Integer(validate=validate.Range(min=0))
    admin = fields.Nested(_Admin)


class _Json(fields.Field[Any]):
    def __init__(self, content: fields.Field[Any]) -> None:
        super().__init__(load_default=dict)
        self.content = content

    def _deserialize(self, value: Any, attr: str | None, data: Any, **kwargs: Any) -> Any:
        try:
            decoded = json.loads(value)
        except (ValueError, TypeError, RecursionError) as error:
            raise ValidationError(f"not JSON ({error})") from error
        return self.content.deserialize({} if decoded is None else decoded)


class _Row(_Lenient):
    resourceQuota = _Json(fields.Nested(_ResourceQuota))
    resourceMetadata = _Json(fields.Nested(_ResourceMetadata))
    metadata = _Json(fields.Nested(_Metadata))


class _OldRow(_Lenient):
    quota = _Json(_amounts(whole))


def parse_vc(row: Mapping[str, Any]) -> Vc:
    """Never raises: what is wrong with a malformed row is in `Vc.problem`."""
    name = str(row.get("vcName") or "")
    try:
        columns = _Row().load(row)
        limits = [columns["resourceQuota"].get(resource, {}) for resource in Resources._fields]
        # The old column is read only when it counts: newer portals leave anything in it.
        old_quota = {} if any(limits) else _OldRow().load(row)["quota"]
    except ValidationError as error:
        return Vc(name, problem=next(_problems(error.messages)))
    skus = columns["resourceMetadata"].get("gpu", {})
    gpu_types = {sku: facts["gpu_type"] for sku, facts in skus.items() if "gpu_type" in facts}
    policy = columns["metadata"].get("admin", {}).get("scheduling_policy")
    return Vc(
        name,
        quota=_by_pool([old_quota, {}, {}] if old_quota else limits),
        gpu_types={pool: pool for pool in old_quota} or gpu_types,
        by_gpu_type=bool(old_quota),
        user_quota=columns["metadata"].get("user_quota"),
        fifo=str(policy).strip().upper() == "FIFO",
    )


def _by_pool(limits: list[dict[str, int | None]]) -> dict[str, Resources]:
    gpus, *others = limits
    # GPUs are granted only by name; a VC that says nothing of CPU or memory does not ration them.
    return {
        pool: Resources(gpus.get(pool) or 0, *((by.get(pool) or 0) if by else UNLIMITED for by in others))
        for pool in sorted(set().union(*limits))
    }


def _problems(messages: Any, path: tuple[str, ...] = ()) -> Iterator[str]:
    """Unlike `schema.load`, leaves out the levels that marshmallow's Dict and Schema add to a path."""
    if isinstance(messages, Mapping):
        for key, inner in messages.items():
            yield from _problems(inner, path if key in ("value", "_schema") else (*path, str(key) or '""'))
    else:
        yield f"{'.'.join(path)}: {messages[0]}"
