"""`jobmanager` with a planted bug for each rule of the checker. A job's number says which it meets."""

import copy
from dataclasses import replace

from jobmanager.cli import main
from jobmanager.cluster.writes import Cluster
from jobmanager.model.job import Status
from jobmanager.store.handler import DataHandler

update, vc_rows, create, delete = DataHandler.update, DataHandler.vc_rows, Cluster.create, Cluster.delete
# What is written in the place of what, by the job's number.
WRONG_STATUS = {
    0: {Status.FINISHED: Status.QUEUED},
    1: {Status.FINISHED: Status.FAILED},
}
STUCK, LEAKING, TWINNED = 2, 3, 4


def lot(job_id):
    return int(job_id[-4:]) % 5


def update_wrongly(self, before, after, also=None):
    if after.status is Status.KILLED:
        after = replace(after, status=Status.FINISHED)
    elif after.attempt <= 1:
        after = replace(after, status=WRONG_STATUS.get(lot(after.id), {}).get(after.status, after.status))
    if lot(after.id) == STUCK and after.status is Status.QUEUED:
        after = replace(after, progress=replace(after.progress, not_before=2e10))
    update(self, before, after, also)


def ignore_quotas(self):
    return [row | {"resourceQuota": '{"gpu": {"": 1000}}'} for row in vc_rows(self)]


def create_twice(self, manifest):
    if manifest["kind"] == "Pod" and lot(manifest["metadata"]["labels"]["jobId"]) == TWINNED:
        twin = copy.deepcopy(manifest)
        twin["metadata"]["name"] += "-twin"
        twin["metadata"]["labels"] |= {"jobmanager/attempt": "0", "jobmanager/cluster": "forgotten"}
        twin["spec"]["containers"][0]["resources"] = {}
        create(self, twin)
    return create(self, manifest)


def leak_secrets(self, target, force=False):
    if target.kind != "Secret" or lot(target.job_id) != LEAKING:
        delete(self, target, force)


DataHandler.update, DataHandler.vc_rows = update_wrongly, ignore_quotas
Cluster.create, Cluster.delete = create_twice, leak_secrets
main()
