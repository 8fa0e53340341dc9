"""PSDistJob: ps pods and workers that reach each other by name and by ssh."""

from dataclasses import dataclass

from jobmanager.model.params import MAX_PODS, Params
from jobmanager.model.resources import Resources
from jobmanager.model.roles import Role
from jobmanager.model.schema import Invalid, integer, key, one_of
from jobmanager.workloads.workload import ONE_CORE, Workload, sized_role


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    workers: int = key("numpsworker", integer(1, MAX_PODS), help="The number of workers.")
    servers: int | None = key(
        "numps",
        integer(0, MAX_PODS),
        None,
        help="The number of ps pods; 1, or 0 for torchrun and tensorflow.",
    )
    style: str = key(
        "launchStyle",
        one_of("ssh", "arguments", "torchrun", "tensorflow"),
        "ssh",
        help="Which pods run `cmd`, and how they learn of each other.",
    )


def roles(params: Params, options: Options) -> tuple[Role, ...]:
    from_ps = options.style == "ssh"
    servers = int(options.style in ("ssh", "arguments")) if options.servers is None else options.servers
    if from_ps and not servers:
        raise Invalid("numps: must be at least 1, since the ps runs the command; or set launchStyle")
    # TensorFlow's parameter servers and their workers serve for ever, while a chief runs the program.
    has_chief = options.style == "tensorflow" and servers > 0
    worker = sized_role(
        "worker",
        params,
        params.gpus,
        count=options.workers,
        suffix="-worker{index}",
        host="worker-{index}",
        runs_command=not from_ps,
        decides=not from_ps and not has_chief,
    )
    ps = Role(
        name="ps",
        count=servers,
        requests=Resources(cpu=min(ONE_CORE, worker.requests.cpu)),
        suffix="-ps{index}",
        host="ps-{index}",
        runs_command=options.style != "torchrun",
        decides=from_ps,
    )
    if has_chief:
        return sized_role("chief", params, 0, suffix="-chief{index}", host="chief-{index}"), ps, worker
    return (ps, worker) if servers else (worker,)


WORKLOAD = Workload(
    name="PSDistJob", template="distributed.yaml.j2", options=Options, roles=roles, peers=True
)
