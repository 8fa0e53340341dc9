"""RegularJob: one pod runs the command."""

from dataclasses import dataclass

from jobmanager.model.params import MAX_GPUS_PER_POD, Params
from jobmanager.model.roles import Role
from jobmanager.model.schema import integer, key
from jobmanager.workloads.workload import Workload, sized_role


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    gpus: int | None = key("gpuLimit", integer(0, MAX_GPUS_PER_POD), None, help="Overrides `resourcegpu`.")


def roles(params: Params, options: Options) -> tuple[Role, ...]:
    return (sized_role("master", params, params.gpus if options.gpus is None else options.gpus),)


WORKLOAD = Workload(name="RegularJob", template="regular.yaml.j2", options=Options, roles=roles)
