from dataclasses import replace

import pytest

from jobmanager.manifests import Renderer
from jobmanager.model.config import Config
from jobmanager.model.job import Identity, Job, Progress, Status
from jobmanager.model.schema import load
from jobmanager.workloads import read_spec

BASE = {
    "clusterId": "c1",
    "storage-mount-path": "/share",
    "mysql": {"hostname": "db", "username": "jobmanager"},
}


class Sample:
    """A job of alice's and its manifests. `manager` is the config's `job-manager` section."""

    def __init__(self, config=None, manager=None, user="alice@example.com", id="j1", progress=None, **params):
        self.config = load(Config, BASE | (config or {}) | {"job-manager": manager or {}})
        raw = {"jobtrainingtype": "RegularJob", "image": "busybox", "cmd": "true"} | params
        spec = read_spec(raw, id, user, "platform", self.config)
        self.job = Job(
            row_id=1,
            id=id,
            user=user,
            vc="platform",
            status=Status.SCHEDULING,
            attempt=3,
            spec=spec,
            progress=Progress(namespace="jobs", roles=spec.roles, **(progress or {})),
        )
        self.identity = Identity(
            name=user, uid=20001, gid=20000, public_key="ssh-ed25519 AAAA", private_key="PRIVATE-1"
        )

    def pinned(self, *nodes):
        roles = tuple(replace(role, nodes=nodes) for role in self.job.progress.roles)
        self.job = replace(self.job, progress=replace(self.job.progress, roles=roles))
        return self

    def render(self, **options):
        return Renderer(self.config).render(self.job, self.identity, **options)

    @property
    def pod(self):
        return self.render().pods[0]

    @property
    def container(self):
        return self.pod["spec"]["containers"][0]

    @property
    def env(self):
        return {each["name"]: each.get("value") for each in self.container["env"]}


@pytest.fixture
def sample():
    return Sample
