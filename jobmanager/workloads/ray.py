"""RayJob: a head that runs the command, and workers that come and go."""

from dataclasses import dataclass, replace
from typing import Any

from jobmanager.model.config import Config
from jobmanager.model.params import MAX_GPUS_PER_POD, MAX_PODS, MAX_VALUE_BYTES, Params
from jobmanager.model.resources import millicores, whole
from jobmanager.model.roles import OnLoss, Role, Spec
from jobmanager.model.schema import Invalid, amount, flag, integer, key, text
from jobmanager.workloads.workload import Workload, resized, sized_role

DASHBOARD_PORT = 8265


def _pipeline_key(name: str, label: str) -> Any:
    return key(name, text(), "unknown", help=f"For the label {label}.")


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    workers: int = key("numWorkers", integer(0, MAX_PODS), 3, help="The number of workers.")
    minimum: int = key(
        "minWorkers", integer(0, MAX_PODS), 1, help="The least that a preemptible job is shrunk to."
    )
    head_cpu: int | None = key("headCpu", amount(millicores), None, help="As a worker's if absent.")
    head_memory: int | None = key("headMemory", amount(whole), None, help="As a worker's if absent.")
    head_gpus: int = key("headGpus", integer(0, MAX_GPUS_PER_POD), 0, help="The head's GPUs.")
    init: str = key("initScript", text(MAX_VALUE_BYTES), "", help="Runs in every pod before Ray starts.")
    dashboard: bool = key("dashboard", flag(), False, help="Publish Ray's dashboard as an endpoint.")
    run_id: str = _pipeline_key("runId", "`run-id`")
    pipeline_id: str = _pipeline_key("pipelineId", "`pipeline-id`")
    pipeline_name: str = _pipeline_key("pipelineName", "`pipeline-name`")
    task_id: str = _pipeline_key("taskId", "`task-id`")
    task_name: str = _pipeline_key("taskName", "`task-name`")
    creator: str = _pipeline_key("pipelineCreator", "`pipeline-rtx`")


def roles(params: Params, options: Options) -> tuple[Role, ...]:
    if params.host_network:
        raise Invalid("hostNetwork: two Ray pods on one node would want the same ports")
    head = resized(params, options.head_cpu, options.head_memory)
    return (
        sized_role("head", head, options.head_gpus, suffix="-head", host="head"),
        sized_role(
            "worker",
            params,
            params.gpus,
            count=options.workers,
            suffix="-worker{index}",
            host="worker-{index}",
            runs_command=False,
            decides=False,
            on_loss=OnLoss.REPLACE_POD,
            minimum=min(options.minimum, options.workers),
            spread=True,
        ),
    )


def complete(spec: Spec, options: Options, alias: str, config: Config) -> Spec:
    ports = (*spec.params.ports, DASHBOARD_PORT) if options.dashboard else spec.params.ports
    return replace(spec, params=replace(spec.params, ports=ports))


WORKLOAD = Workload(
    name="RayJob",
    template="ray.yaml.j2",
    options=Options,
    roles=roles,
    peers=True,
    scale_key="numWorkers",
    complete=complete,
)
