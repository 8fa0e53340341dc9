"""InferenceJob: a master pod, and a Deployment of replicas behind a Service."""

from dataclasses import dataclass

from jobmanager.model.params import MAX_GPUS_PER_POD, MAX_PODS, Params
from jobmanager.model.roles import OnLoss, Role
from jobmanager.model.schema import integer, key
from jobmanager.workloads.workload import Workload, sized_role


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    minimum: int = key(
        "minReplicas", integer(0, MAX_PODS), 1, help="The least that a preemptible job is shrunk to."
    )
    gpus: int = key("gpusPerReplica", integer(0, MAX_GPUS_PER_POD), 1, help="0 serves from CPUs.")
    port: int | None = key(
        "servicePort", integer(1, 65535), None, help="A replica gets requests once it listens on this port."
    )


def roles(params: Params, options: Options) -> tuple[Role, ...]:
    replicas = sized_role(
        "worker",
        params,
        options.gpus,
        count=params.gpus,
        host="worker",
        decides=False,
        on_loss=OnLoss.DEPLOYMENT,
        minimum=min(options.minimum, params.gpus),
    )
    return sized_role("master", params, 0), replicas


WORKLOAD = Workload(
    name="InferenceJob", template="inference.yaml.j2", options=Options, roles=roles, scale_key="resourcegpu"
)
