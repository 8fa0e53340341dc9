"""Jobs and pods for the tests of pure decisions."""

from dataclasses import replace

from jobmanager import lifecycle
from jobmanager.lifecycle import moves
from jobmanager.lifecycle.plan import Observed, Write
from jobmanager.model.cluster import Exit, Node, Pod
from jobmanager.model.config import Config
from jobmanager.model.job import Job, Status
from jobmanager.model.schema import load
from jobmanager.workloads import read_spec

NOW = 1_800_000_000.0
USER = "alice@example.com"
SMALLEST = {"clusterId": "c", "storage-mount-path": "/share", "mysql": {"hostname": "db", "username": "u"}}
CONFIG = load(Config, SMALLEST)
NODES = {name: Node(name=name, labels={}) for name in ("n1", "n2")}
GANG = {"jobtrainingtype": "PSDistJob", "numpsworker": 2}


def a_spec(job_id="j", user=USER, config=CONFIG, **params):
    return read_spec({"jobtrainingtype": "RegularJob", "image": "i"} | params, job_id, user, "vc", config)


def a_job(status=Status.QUEUED, **params):
    return Job(
        row_id=1, id="j", user=USER, vc="vc", status=status, changed_at=NOW - 500, spec=a_spec(**params)
    )


def launched(running_for=None, **params):
    job = a_job(**params)
    roles = [replace(role, nodes=("n1",) * len(role.pod_names("j"))) for role in job.spec.roles]
    job = moves.progressed(moves.admit(job, roles, "", (), "ns", NOW - 100).after, created_at=NOW - 100)
    if running_for is None:
        return job
    return replace(moves.progressed(job, started_at=NOW - running_for), status=Status.RUNNING)


def a_pod(name="j", code=None, at=NOW, **facts):
    alive = {"phase": "Running", "ready": True}
    ended = {"phase": "Failed" if code else "Succeeded", "exit": Exit(name, code, at=at)}
    base = {
        "namespace": "ns",
        "uid": f"uid-{name}",
        "job_id": "j",
        "attempt": 1,
        "node": "n1",
        "ip": "10.0.0.1",
    }
    return Pod(
        name=name, **base | {"held": True, "started": True} | (alive if code is None else ended) | facts
    )


def decide(job, *objects, now=NOW, **seen):
    observed = Observed(**{"now": now, "cluster_now": now, "objects": objects, "nodes": NODES} | seen)
    return lifecycle.decide(job, observed, CONFIG.manager)


def after(job, *objects, **seen):
    """The job once its plan's write has landed."""
    writes = [each for each in decide(job, *objects, **seen).actions if isinstance(each, Write)]
    return writes[-1].after if writes else job


def kinds(plan):
    return [type(action).__name__ for action in plan.actions]
