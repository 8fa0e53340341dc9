"""GraphScopeJob: a coordinator that runs the command, and engines with a vineyard beside each."""

import re
from dataclasses import dataclass, replace
from typing import Any

from jobmanager.model.config import Config
from jobmanager.model.frameworks import Store, image_name
from jobmanager.model.params import MAX_PODS, Params
from jobmanager.model.resources import NOTHING, Resources, millicores, whole
from jobmanager.model.roles import Role, Spec
from jobmanager.model.schema import Invalid, Read, amount, as_text, flag, integer, key, one_of, shown, text
from jobmanager.workloads.workload import GIB, ONE_CORE, Workload, sized_role

ALIASES = {"gae": "analytical", "gae-java": "analytical-java", "gie": "interactive", "gle": "learning"}


def _engines(value: Any) -> tuple[str, ...]:
    written = ",".join(as_text(each or "") for each in value) if isinstance(value, list) else value
    names = {ALIASES.get(name, name) for name in re.findall(r"[^,;\s]+", as_text(written).lower())}
    if not names or not names <= set(ALIASES.values()):
        unknown = min(names - set(ALIASES.values()), default=written)
        valid = ", ".join(f"{name} ({alias})" for alias, name in ALIASES.items())
        raise ValueError(f"{shown(unknown)} is not one of {valid}")
    return tuple(sorted(names - {"analytical"} if "analytical-java" in names else names))


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    workers: int = key("numWorkers", integer(1, MAX_PODS), 2, help="The number of engine pods.")
    engines: tuple[str, ...] = key(
        "enabledEngines",
        Read(_engines),
        ("analytical", "interactive", "learning"),
        help="Of `analytical`, `analytical-java`, `interactive` and `learning`; all but Java if absent.",
    )
    engine_cpu: int = key("engineCpu", amount(millicores), ONE_CORE, help="Cores per engine; 1 if absent.")
    engine_memory: int = key("engineMemory", amount(whole), GIB, help="1Gi if absent.")
    vineyard_cpu: int = key("vineyardCpu", amount(millicores), ONE_CORE // 2, help="500m if absent.")
    vineyard_memory: int = key("vineyardMemory", amount(whole), GIB // 2, help="512Mi if absent.")
    shared_memory: int = key(
        "vineyardSharedMemory", amount(whole), 4 * GIB, help="Room for graphs, per engine; 4Gi if absent."
    )
    preemptive: bool = key("preemptive", flag(), True, help="Engines request half of their limits.")
    daemon_set: str = key(
        "vineyardDaemonSet", text(253), "", help="One of the config's, instead of sidecars."
    )
    vineyard_image: str = key("vineyardImage", image_name(), "", help="The job's image if absent.")
    registry: str = key("imageRegistry", image_name(), "", help="Replaces the config's.")
    repository: str = key("imageRepository", image_name(), "", help="Replaces the config's.")
    tag: str = key("imageTag", image_name(), "", help="Replaces the config's.")
    service_type: str = key(
        "serviceType",
        one_of("ClusterIP", "NodePort", "LoadBalancer"),
        "ClusterIP",
        help="Of the coordinator's Service.",
    )
    frontend_port: int = key(
        "frontendPort", integer(1024, 30000), 8233, help="The first port of the interactive engine."
    )
    learning_port: int = key(
        "learningPort", integer(1024, 30000), 9000, help="The first port of the learning engine."
    )
    dataset: bool = key("withDataset", flag(), False, help="Mount the config's sample data at `/dataset`.")
    mars_image: str = key("marsImage", image_name(), "", help="Adds a Mars scheduler and workers.")
    mars_cpu: int = key("marsCpu", amount(millicores), ONE_CORE, help="Cores per Mars pod; 1 if absent.")
    mars_memory: int = key("marsMemory", amount(whole), GIB, help="Memory per Mars pod; 1Gi if absent.")
    log_level: str = key(
        "logLevel", one_of("debug", "info", "warning", "error"), "info", help="GraphScope's."
    )
    timeout: int = key("timeoutSeconds", integer(10, 86400), 600, help="For all pods to become ready.")

    def request_for(self, cpu_limit: int, memory_limit: int) -> Resources:
        share = 2 if self.preemptive else 1
        return Resources(cpu=cpu_limit // share, memory=memory_limit // share)


def roles(params: Params, options: Options) -> tuple[Role, ...]:
    if params.host_network:
        raise Invalid("hostNetwork: two GraphScope pods on one node would want the same ports")
    # Shared pages count against the container that fills them.
    memory = options.engine_memory + (0 if options.daemon_set else options.shared_memory)
    vineyard = (
        NOTHING if options.daemon_set else options.request_for(options.vineyard_cpu, options.vineyard_memory)
    )
    engines = Role(
        name="worker",
        count=options.workers,
        requests=options.request_for(options.engine_cpu, memory).plus(vineyard)._replace(gpu=params.gpus),
        sidecars=vineyard,
        cpu_limit=options.engine_cpu,
        memory_limit=memory,
        suffix="-engine{index}",
        host="engine-{index}",
        runs_command=False,
        decides=False,
        spread=True,
    )
    mars = (
        Role(
            name=name,
            count=count,
            requests=Resources(cpu=options.mars_cpu, memory=options.mars_memory),
            suffix=f"-{name}{{index}}",
            host=f"{name}-{{index}}",
            runs_command=False,
            decides=False,
        )
        for name, count in (("mars", 1), ("marsworker", options.workers))
        if options.mars_image
    )
    return sized_role("coordinator", params, 0, suffix="-coordinator", host="coordinator"), engines, *mars


def complete(spec: Spec, options: Options, alias: str, config: Config) -> Spec:
    settings = config.manager.frameworks.graphscope
    mounts = []
    if options.dataset:
        if not settings.dataset:
            raise Invalid("withDataset: needs an operator to set job-manager.frameworks.graphscope.dataset")
        mounts.append(settings.dataset.at("/dataset", read_only=True))
    if options.daemon_set:
        if not (directory := settings.daemon_sets.get(options.daemon_set)):
            known = ", ".join(settings.daemon_sets) or "none"
            raise Invalid(
                f"vineyardDaemonSet: there is no {shown(options.daemon_set)}; the config has {known}"
            )
        mounts.append(Store(host_path=directory).at("/tmp/vineyard_workspace", read_only=False))
    part = "analytical-java" if "analytical-java" in options.engines else "graphscope"
    steps = (options.registry or settings.registry, options.repository or settings.repository, part)
    image = spec.params.image or f"{'/'.join(filter(None, steps))}:{options.tag or settings.tag}"
    return replace(
        spec, params=replace(spec.params, image=image), mounts=tuple(mounts), start_timeout=options.timeout
    )


WORKLOAD = Workload(
    name="GraphScopeJob",
    template="graphscope.yaml.j2",
    options=Options,
    roles=roles,
    peers=True,
    complete=complete,
)
