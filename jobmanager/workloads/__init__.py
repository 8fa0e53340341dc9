"""The job types, and the reading of `jobParams` into what a job of its type needs."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from jobmanager.model.config import Config
from jobmanager.model.names import alias_of, label_value, storage_roots
from jobmanager.model.params import MAX_GPUS_PER_POD, Pairs, Params
from jobmanager.model.roles import Spec
from jobmanager.model.schema import DNS_LABEL, Invalid, load, shown
from jobmanager.model.sweep import Sweep
from jobmanager.model.vc import vc_key
from jobmanager.workloads import distributed, graphscope, inference, paddle, ray, regular
from jobmanager.workloads.permissions import refusals
from jobmanager.workloads.workload import Workload

WORKLOADS: dict[str, Workload[Any]] = {
    module.WORKLOAD.name.lower(): module.WORKLOAD
    for module in (regular, distributed, inference, ray, paddle, graphscope)
}


def workload_of(raw: Mapping[str, Any]) -> Workload[Any]:
    named = next((value for name, value in raw.items() if str(name).lower() == "jobtrainingtype"), None)
    if workload := WORKLOADS.get(str(named).strip().lower()):
        return workload
    known = ", ".join(workload.name for workload in WORKLOADS.values())
    given = "(none given)" if named is None else shown(named).strip("'")
    raise Invalid(f"invalid jobtrainingtype: {given}; the types are {known}")


def read_spec(raw: Mapping[str, Any], job_id: str, user: str, vc: str, config: Config) -> Spec:
    """Raises Invalid. The id, user and VC are the row's own columns, never taken from `raw`."""
    if not re.fullmatch(DNS_LABEL, job_id) or len(job_id) > 50:
        raise Invalid(f"jobId: {shown(job_id)} must be up to 50 lower-case letters, digits and inner '-'")
    if not all(re.fullmatch(r"\w[-\w.+' ]*(/\w[-\w.+' ]*)?", root) for root in storage_roots(user)):
        raise Invalid(f"userName: {shown(user)} gives no usable account name")
    workload = workload_of(raw)
    options = load(workload.options, raw)
    params = load(Params, raw)
    sweep = load(Sweep, raw)
    params = replace(
        params,
        job_path=params.job_path or f"{alias_of(user)}/jobs/{job_id}",
        work_path=params.work_path or alias_of(user),
    )
    roles = workload.roles(params, options)
    if any(role.requests.gpu > MAX_GPUS_PER_POD for role in roles):
        raise Invalid(f"resourcegpu: must be at most {MAX_GPUS_PER_POD} for one pod")
    spec = Spec(
        job_type=workload.name,
        template=workload.template,
        params=params,
        options=options,
        roles=roles,
        peers=workload.peers,
        node_selector=_node_selector(params, vc, config),
        sweep=sweep if sweep.values() else None,
    )
    spec = workload.complete(spec, options, alias_of(user), config)
    if not spec.params.image:
        raise Invalid("image: is required")
    return spec


def forbidden(spec: Spec, user: str, vc: str, config: Config) -> str | None:
    """Why the operator's settings do not let this job start, if they do not."""
    return "; ".join(refusal.explain(vc) for refusal in refusals(spec.params, user, vc, config)) or None


def _node_selector(params: Params, vc: str, config: Config) -> Pairs:
    operators = dict(config.manager.pods.node_selector)
    if config.vcs_with_own_nodes is not None:
        owners = {vc_key(name): name for name, has_nodes in config.vcs_with_own_nodes.items() if has_nodes}
        operators["vc"] = label_value(owners.get(vc_key(vc), "default"))
    return tuple(sorted((dict(params.node_selector) | operators).items()))
