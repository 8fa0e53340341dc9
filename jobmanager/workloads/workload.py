"""What a job type must say about itself."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from jobmanager.model.config import Config
from jobmanager.model.params import Params
from jobmanager.model.resources import Resources
from jobmanager.model.roles import Role, Spec

Options = TypeVar("Options")

ONE_CORE = 1000
GIB = 2**30


@dataclass(frozen=True, kw_only=True)
class Workload(Generic[Options]):
    # The value of `jobtrainingtype`.
    name: str
    template: str
    # A dataclass of `key(...)` attributes: the parameters of this type alone.
    options: type[Options]
    roles: Callable[[Params, Options], tuple[Role, ...]]
    peers: bool = False
    # The parameter that `jobmanager scale` rewrites.
    scale_key: str | None = None
    # Fills in what depends on the user's account name or on the config. May raise Invalid.
    complete: Callable[[Spec, Options, str, Config], Spec] = lambda spec, options, alias, config: spec


def sized_role(name: str, params: Params, gpus: int, **traits: Any) -> Role:
    """A role whose pods have the CPU and memory that the common parameters ask for."""
    cpu = min(ONE_CORE, params.cpu_limit or ONE_CORE) if params.cpu is None else params.cpu
    return Role(
        name=name,
        requests=Resources(gpus, cpu, params.memory),
        cpu_limit=params.cpu_limit,
        memory_limit=params.memory_limit,
        **traits,
    )


def resized(params: Params, cpu: int | None, memory: int | None) -> Params:
    """The common parameters with one role's own CPU and memory. A limit that was set rises to fit them."""
    cpu, memory = params.cpu if cpu is None else cpu, params.memory if memory is None else memory
    return replace(
        params,
        cpu=cpu,
        memory=memory,
        cpu_limit=params.cpu_limit and max(params.cpu_limit, cpu or 0),
        memory_limit=params.memory_limit and max(params.memory_limit, memory),
    )
