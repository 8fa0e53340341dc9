"""What blocks a job, in words and numbers that its owner can act on."""

from collections.abc import Callable, Collection

from jobmanager.model.resources import Resources
from jobmanager.scheduling.allocator import Ask, Block, Cause
from jobmanager.scheduling.ledger import Ledger, Pods, Slot
from jobmanager.scheduling.quotas import Account, Vcs
from jobmanager.scheduling.room import Room, Vector, times_fits

_CPU, _MEMORY, _PODS = 1, 2, 3


def reason_for(ask: Ask, block: Block, ledger: Ledger, vcs: Vcs) -> str:
    if block.account is not None:
        return _account_reason(ask, block.account)
    match block.cause:
        case Cause.VC_UNUSABLE:
            return vcs.obstacle(ask.job.vc) or ""
        case Cause.FIFO:
            return f"waiting behind job {block.ahead}, since VC {ask.job.vc} starts jobs strictly in order"
        case Cause.ROOM_COMING:
            return "starts as soon as the pods that are making way for it have stopped"
        case Cause.TOO_LARGE:
            return f"can never start as things are: {_size_reason(ask, ledger)}"
    return _node_reason(ask, ledger)


def size_of(need: Resources) -> str:
    return amount(0, need.gpu) if need.gpu else amount(_CPU, need.cpu)


def amount(resource: int, count: int) -> str:
    unit = ("GPU", "CPU", "GiB of memory", "pod slot")[resource]
    number = _number(resource, count)
    return f"{number} {unit}{'' if number == '1' or resource == _MEMORY else 's'}"


def _number(resource: int, count: int) -> str:
    return f"{max(count, 0) / {_CPU: 1000, _MEMORY: 2**30}.get(resource, 1):,.3f}".rstrip("0").rstrip(".")


def _named(resource: int, count: int, ledger: Ledger) -> str:
    return amount(resource, count) if resource <= _PODS else f"{count} {ledger.extras[resource - _PODS - 1]}"


def _lacking(need: Vector, room: Vector) -> int | None:
    return next((index for index, wanted in enumerate(need) if wanted and wanted > room[index]), None)


def _reservation(rooms: Collection[Room], ask: Ask) -> str | None:
    return min((r.kept_for for r in rooms if r.kept_for and r.kept_for != ask.job.job_id), default=None)


def _account_reason(ask: Ask, account: Account) -> str:
    need, pool = ask.job.demand.total, f" for {ask.pool}" if ask.pool else ""
    whose = f"{account.owner}'s limit" if account.personal else f"the quota of VC {account.owner}{pool}"
    if (short := _lacking(need, account.limit)) is not None:
        limit = _number(short, account.limit[short])
        return f"can never start as things are: needs {amount(short, need[short])}, and {whose} is {limit}"
    if (short := _lacking(need, account.free)) is not None:
        left, limit = _number(short, account.free[short]), _number(short, account.limit[short])
        return f"needs {amount(short, need[short])}; {whose} has {left} of {limit} left"
    holder = _reservation([account], ask) or "ahead of it"
    return f"needs {size_of(need)}; what is left of {whose} is kept for job {holder}"


def _size_reason(ask: Ask, ledger: Ledger) -> str:
    if not ledger.places_pods:
        return (
            f"needs {size_of(ask.job.demand.total)}, and all quotas for its SKU together do not cover the job"
        )
    if not ask.shape.matching:
        labels = [f"{key}={value}" if value else f"no {key}" for key, value in ask.shape.labels.items()]
        extra = sorted({name for group in ask.job.demand.groups for name, _ in group.extra})
        return f"no node that is open to it has {', '.join([*labels, *extra])}"
    shortage = _shortage(ask, ask.shape.matching, ledger.when_empty, ledger, "on any node")
    return shortage or "its pods do not fit on the nodes together"


def _node_reason(ask: Ask, ledger: Ledger) -> str:
    need, usable = ask.job.demand.total, ask.shape.usable
    if not usable:
        return f"all nodes that suit it ({len(ask.shape.matching)}) are cordoned, tainted or not ready"
    if not ledger.places_pods:
        idle = next(iter(usable)).soon
        if (short := _lacking(need, idle)) is not None:
            left = _number(short, idle[short])
            return f"needs {amount(short, need[short])}; all quotas together have {left} idle"
    elif shortage := _shortage(ask, usable, lambda slot: slot.soon, ledger, "free on any node"):
        return shortage
    if holder := _reservation(usable, ask):
        return (
            f"needs {size_of(need)}; the free room is kept for job {holder}, and this job may not end in time"
        )
    return f"needs {size_of(need)}; its pods do not all fit in the room that is free now"


def _shortage(
    ask: Ask, slots: Collection[Slot], room_of: Callable[[Slot], Vector], ledger: Ledger, where: str
) -> str | None:
    rooms = [room_of(slot) for slot in slots]
    for pods in ask.shape.pods:
        seats = sum(times_fits(pods.each, room) for room in rooms)
        if seats >= pods.group.replicas:
            continue
        if not seats:
            return _pod_shortage(pods, rooms, ledger, where)
        size = size_of(pods.group.each)
        return f"needs room for {pods.group.replicas} pods of {size}; the nodes have room for {seats}"
    return None


def _pod_shortage(pods: Pods, rooms: list[Vector], ledger: Ledger, where: str) -> str | None:
    """Names the first resource that none of the nodes which have the earlier ones can supply."""
    place = "one node" if pods.group.replicas == 1 else f"a node for each of {pods.group.replicas} pods"
    for resource, wanted in enumerate(pods.each):
        most = max(room[resource] for room in rooms)
        if wanted and wanted > most:
            also = f" that has {amount(0, pods.each[0])}" if resource and pods.each[0] else ""
            need = _named(resource, wanted, ledger)
            return f"needs {need} on {place}; the most {where}{also} is {_number(resource, most)}"
        rooms = [room for room in rooms if not wanted or room[resource] >= wanted]
    return None
