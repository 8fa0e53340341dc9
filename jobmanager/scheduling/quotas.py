"""Which quota a job is charged to, and how much of each is left."""

from collections import defaultdict
from collections.abc import Iterable

from jobmanager.model.policy import Policy
from jobmanager.model.resources import NOTHING, Resources, total
from jobmanager.model.vc import UNLIMITED, Vc, vc_key
from jobmanager.scheduling.inputs import Demand, Holding, Request
from jobmanager.scheduling.room import Room


class Vcs:
    """The `vc` table, by name. A name that it lacks gives a `Vc` with a problem."""

    def __init__(self, vcs: Iterable[Vc]) -> None:
        self.known = {vc_key(vc.name): vc for vc in vcs}
        self._pools: dict[tuple[int, str], str] = {}

    def __getitem__(self, name: str) -> Vc:
        return self.known.get(vc_key(name)) or Vc(name, problem="there is no such VC")

    def obstacle(self, name: str) -> str | None:
        """Why no job of this VC may start."""
        vc = self[name]
        if vc.problem is None:
            return None
        if vc_key(name) not in self.known:
            return f"waiting for an admin to create VC {name}, which does not exist"
        return f"waiting for an admin to repair the settings of VC {vc.name}: {vc.problem}"

    def pool_of(self, job: Request) -> str:
        if isinstance(job, Holding) and job.pool is not None:
            return job.pool
        key = (id(job.demand), job.vc)
        if key not in self._pools:
            self._pools[key] = choose_pool(job.demand, self[job.vc])
        return self._pools[key]


def choose_pool(demand: Demand, vc: Vc) -> str:
    if demand.sku is not None and not vc.by_gpu_type:
        return demand.sku
    need, wanted = demand.total, (demand.gpu_type or "").casefold()
    typed = [pool for pool in vc.quota if wanted and vc.gpu_types.get(pool, pool).casefold() == wanted]
    if vc.by_gpu_type and demand.gpu_type and need.gpu and not typed:
        return demand.gpu_type

    def suitability(pool: str) -> tuple[bool, int]:
        quota = vc.quota[pool]
        return need.fits_in(quota), quota.gpu if need.gpu else -quota.gpu

    return max(typed or vc.quota, key=suitability, default="")


class Account(Room):
    """A VC's quota in one pool, or a user's GPU limit."""

    __slots__ = ("holders", "limit", "owner", "personal")

    def __init__(self, owner: str, limit: Resources, holders: list[Holding], *, personal: bool) -> None:
        super().__init__(limit.minus(total([holder.charge for holder in holders])))
        self.owner, self.limit, self.holders, self.personal = owner, limit, holders, personal


class Accounts:
    def __init__(self, vcs: Vcs, holding: Iterable[Holding], policy: Policy) -> None:
        self._vcs, self._policy = vcs, policy
        self._accounts: dict[tuple[str, str | None], Account] = {}
        self._holders: dict[tuple[str, str | None], list[Holding]] = defaultdict(list)
        limits_users = policy.user_gpu_limit is not None or policy.user_gpu_limits
        for job in holding:
            if not job.preemptible:
                self._holders[vc_key(job.vc), vcs.pool_of(job) if job.pool is None else job.pool].append(job)
            if limits_users:
                self._holders[job.user.casefold(), None].append(job)

    def charged_by(self, job: Request, pool: str) -> list[Account]:
        """A preemptible job borrows: it counts against its user's limit, but not against its VC's quota."""
        accounts = []
        if (gpus := self._policy.gpu_limit_of(job.user)) is not None:
            limit = Resources(gpus, UNLIMITED, UNLIMITED)
            accounts.append(self._open((job.user.casefold(), None), job.user, limit))
        if not job.preemptible:
            vc = self._vcs[job.vc]
            accounts.append(self._open((vc_key(vc.name), pool), vc.name, vc.quota.get(pool, NOTHING)))
        return accounts

    def _open(self, key: tuple[str, str | None], owner: str, limit: Resources) -> Account:
        if key not in self._accounts:
            self._accounts[key] = Account(owner, limit, self._holders[key], personal=key[1] is None)
        return self._accounts[key]
