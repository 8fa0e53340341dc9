"""A toy cluster that carries out the scheduler's decisions, keeping books of its own."""

from dataclasses import replace

from jobmanager.model.policy import Policy
from jobmanager.model.resources import Resources, total
from jobmanager.model.vc import UNLIMITED, Vc
from jobmanager.scheduling.explanation import explain
from jobmanager.scheduling.inputs import Demand, Group, Node, Snapshot, Waiting
from jobmanager.scheduling.scheduler import schedule

HOUR = 3600.0
NOW = 1_800_000_000.0


def node(name, gpus=8, cpus=64, **facts):
    size = Resources(gpus, cpus * 1000, 2**40)
    return Node(name, size, size, **facts)


def vc(name="team", gpus=1000, sku="", **facts):
    return Vc(name, {sku: Resources(gpus, UNLIMITED, UNLIMITED)}, **facts)


def demand(gpus=1, pods=1, cpus=1, **facts):
    return Demand((Group("worker", pods, Resources(gpus, cpus * 1000)),), **facts)


def serving(replicas, minimum=1):
    return Demand((Group("worker", replicas, Resources(1, 1000), pinned=False, minimum=minimum),))


def job(job_id, needs=1, hours=None, waited=0.0, **facts):
    defaults = {"user": "alice", "vc": "team", "queued_at": NOW - waited * HOUR}
    return Waiting(
        job_id=job_id,
        demand=demand(needs) if isinstance(needs, int) else needs,
        time_limit=hours and hours * HOUR,
        **defaults | facts,
    )


class World:
    def __init__(self, nodes=2, vcs=None, **policy):
        self.nodes = [node(f"n{index}") for index in range(nodes)] if isinstance(nodes, int) else nodes
        self.vcs, self.policy, self.now = vcs or [vc()], Policy(**policy), NOW
        self.waiting, self.holding, self.usage = {}, {}, {}

    def submit(self, *jobs):
        self.waiting |= {each.job_id: each for each in jobs}
        return self

    def run(self, waiting, *nodes, ran=0.0, **facts):
        holding = waiting.admitted(self.now - ran * HOUR, {"worker": nodes}, "")
        granted = {"worker": waiting.demand.groups[0].replicas}
        self.holding[waiting.job_id] = replace(holding, **{"granted": granted} | facts)
        return self

    def change(self, job_id, **facts):
        self.holding[job_id] = replace(self.holding[job_id], **facts)

    def requeue(self, job_id):
        self.submit(Waiting(**self.holding.pop(job_id).facts()))

    def snapshot(self):
        pods = [
            (name, group.each)
            for each in self.holding.values()
            for group in each.demand.groups
            for name in each.nodes.get(group.name, ())
        ]
        nodes = [
            replace(each, free=each.free.minus(total(size for name, size in pods if name == each.name)))
            for each in self.nodes
        ]
        return Snapshot(nodes, self.vcs, list(self.waiting.values()), list(self.holding.values()), self.usage)

    def decide(self):
        return schedule(self.snapshot(), self.policy, self.now)

    def explain(self):
        return explain(self.snapshot(), self.policy, self.now)

    def started(self):
        return [admission.job_id for admission in self.decide().admissions]

    def placed(self):
        return {admission.job_id: sorted(admission.nodes["worker"]) for admission in self.decide().admissions}

    def victims(self):
        return sorted(preemption.victim for preemption in self.decide().preemptions)

    def step(self):
        decision = self.decide()
        for admission in decision.admissions:
            holding = self.waiting.pop(admission.job_id).admitted(self.now, admission.nodes, admission.pool)
            self.holding[admission.job_id] = replace(holding, granted=admission.granted, preempted_for=None)
        for preemption in decision.preemptions:
            self.change(preemption.victim, stopping=True, preempted_for=preemption.beneficiary)
        for resize in decision.resizes:
            holding = self.holding[resize.job_id]
            staying = list(holding.nodes.get(resize.group, ()))
            for name in resize.vacate:
                staying.remove(name)
            self.change(
                resize.job_id,
                nodes={**holding.nodes, resize.group: (*staying, *resize.vacate, *resize.nodes)},
                granted={**holding.granted, resize.group: resize.replicas},
                preempted_for=resize.beneficiary,
            )
        return decision
