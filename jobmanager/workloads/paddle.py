"""PaddleJob: trainers, with parameter servers or as a collective."""

import posixpath
from dataclasses import dataclass, replace

from jobmanager.model.config import Config
from jobmanager.model.frameworks import Store
from jobmanager.model.mounts import as_relative_path
from jobmanager.model.params import MAX_PODS, Params
from jobmanager.model.resources import Resources, millicores, whole
from jobmanager.model.roles import OnLoss, Role, Spec
from jobmanager.model.schema import Invalid, Read, amount, flag, integer, key, matching, one_of, shown
from jobmanager.workloads.workload import GIB, ONE_CORE, Workload, sized_role


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    mode: str = key("mode", one_of("ps", "collective"), "ps", help="`ps` or `collective`.")
    trainers: int = key("parallelism", integer(1, MAX_PODS), 1, help="The number of trainers.")
    servers: int = key("pservers", integer(1, MAX_PODS), 1, help="The number of parameter servers.")
    server_cpu: int = key("pscpu", amount(millicores), ONE_CORE, help="Cores per server; 1 if absent.")
    server_memory: int = key("psmemory", amount(whole), GIB, help="Memory per server; 1Gi if absent.")
    passes: int = key("passes", integer(1, 10**9), 1, help="For `PADDLE_INIT_NUM_PASSES`.")
    fault_tolerant: bool = key("faultTolerant", flag(), False, help="Replace a lost trainer alone.")
    datacenter: str = key("datacenter", matching(r"\w[-\w.]*", "a name"), "", help="One of the config's.")
    package: str = key(
        "package",
        Read(as_relative_path),
        "",
        help="Where `cmd` runs: a directory in your home at the data centre, or else in `/work`.",
    )

    def package_in_pod(self, alias: str) -> str:
        return posixpath.join(
            f"/pfs/{self.datacenter}/home/{alias}" if self.datacenter else "/work", self.package
        )


def roles(params: Params, options: Options) -> tuple[Role, ...]:
    if options.fault_tolerant and options.mode == "collective":
        raise Invalid("faultTolerant: needs mode ps; a collective that loses a trainer restarts as a whole")
    trainer = sized_role(
        "trainer",
        params,
        params.gpus,
        count=options.trainers,
        suffix="-trainer{index}",
        host="trainer-{index}",
        on_loss=OnLoss.REPLACE_POD if options.fault_tolerant else OnLoss.RESTART_JOB,
    )
    server = Role(
        name="ps",
        count=options.servers,
        requests=Resources(cpu=options.server_cpu, memory=options.server_memory),
        suffix="-ps{index}",
        host="ps-{index}",
        decides=False,
    )
    return (server, trainer) if options.mode == "ps" else (trainer,)


def complete(spec: Spec, options: Options, alias: str, config: Config) -> Spec:
    paddle, params = config.manager.frameworks.paddle, spec.params
    mounts = [paddle.public.at("/pfs/public", read_only=True)] if paddle.public else []
    if params.gpus and paddle.nvidia_libraries:
        mounts.append(Store(host_path=paddle.nvidia_libraries).at("/usr/local/nvidia/lib64", read_only=True))
    home = posixpath.join(config.storage_path, "work", params.work_path)
    if options.datacenter:
        if not (center := paddle.datacenters.get(options.datacenter)):
            known = ", ".join(paddle.datacenters) or "none"
            raise Invalid(f"datacenter: there is no {shown(options.datacenter)}; the config has {known}")
        homes = f"/pfs/{options.datacenter}/home"
        mounts.append(center.storage.at(homes, read_only=center.read_only, per_user=True))
        home = posixpath.join(center.local_path or center.storage.host_path, alias)
    return replace(
        spec,
        params=replace(params, image=params.image or (paddle.gpu_image if params.gpus else paddle.image)),
        mounts=tuple(mounts),
        required_directories=(("package", posixpath.join(home, options.package)),) if options.package else (),
    )


WORKLOAD = Workload(
    name="PaddleJob", template="paddle.yaml.j2", options=Options, roles=roles, peers=True, complete=complete
)
