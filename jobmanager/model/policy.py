"""The `scheduling:` section of the config."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from marshmallow import Schema, fields, post_load, validate

HOUR = 3600.0


@dataclass(frozen=True)
class Policy:
    quota_only: bool = False
    scheduler_name: str | None = None
    rack_label: str = "rack"
    user_gpu_limit: int | None = None
    user_gpu_limits: Mapping[str, int | None] = field(default_factory=dict)  # keys are case-folded
    reserve_after_hours: float = 1.0
    drain_after_hours: float = 72.0
    usage_half_life_hours: float = 24.0

    @property
    def places_pods(self) -> bool:
        return not self.quota_only and self.scheduler_name is None

    def gpu_limit_of(self, user: str) -> int | None:
        return self.user_gpu_limits.get(user.casefold(), self.user_gpu_limit)


class PolicySchema(Schema):
    """Loads a `Policy`; an absent key keeps the dataclass's default."""

    quota_only = fields.Boolean(
        data_key="quotaOnly",
        metadata={"help": "Admit by quota alone and let Kubernetes place pods, for clusters that autoscale."},
    )
    scheduler_name = fields.String(
        data_key="schedulerName",
        allow_none=True,
        validate=validate.Length(min=1, max=253),
        metadata={"help": "Hand pods to this Kubernetes scheduler. Implies quotaOnly."},
    )
    rack_label = fields.String(
        data_key="rackLabel",
        metadata={"help": "The node label that names a rack. A job's pods stay in one rack where they fit."},
    )
    user_gpu_limit = fields.Integer(
        data_key="userGpuLimit",
        allow_none=True,
        validate=validate.Range(min=0),
        metadata={"help": "The most GPUs that one user may hold across all VCs. Null for no limit."},
    )
    user_gpu_limits = fields.Dict(
        data_key="userGpuLimits",
        keys=fields.String(),
        values=fields.Integer(allow_none=True, validate=validate.Range(min=0)),
        metadata={"help": "Overrides of userGpuLimit, by the job row's userName. Null for no limit."},
    )
    reserve_after_hours = fields.Float(
        data_key="reserveAfterHours",
        validate=validate.Range(min=0),
        metadata={"help": "A job blocked this long reserves room that time limits say will come free."},
    )
    drain_after_hours = fields.Float(
        data_key="drainAfterHours",
        validate=validate.Range(min=0),
        metadata={"help": "A job blocked this long reserves room even from jobs that have no time limit."},
    )
    usage_half_life_hours = fields.Float(
        data_key="usageHalfLifeHours",
        validate=validate.Range(min=0.01),
        metadata={"help": "Fair share counts GPU time used this long ago by half."},
    )

    @post_load
    def build(self, data: dict[str, Any], **kwargs: Any) -> Policy:
        limits = {user.casefold(): limit for user, limit in data.pop("user_gpu_limits", {}).items()}
        return Policy(user_gpu_limits=limits, **data)
