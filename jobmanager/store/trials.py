"""The rows of a sweep's trials."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from jobmanager.model.job import Job, Progress, Status, Trial
from jobmanager.model.logs import MAX_ROW_BYTES, PodLog, Tail, last_part
from jobmanager.model.params import Params
from jobmanager.model.schema import Invalid, load
from jobmanager.model.sweep import trial_id
from jobmanager.store.database import Database
from jobmanager.store.handler import LEADING
from jobmanager.store.lease import Lease
from jobmanager.store.rows import decode_params, status_of, storable, to_b64_json

# Replaced in a trial; or secret, and so left in the sweep's own row.
NOT_COPIED = ("hyperparameter", "env", "jobpath", "jobid", "plugins", "job_token")


class Trials:
    def __init__(self, database: Database, lease: Lease) -> None:
        self._database, self._lease = database, lease

    def of(self, sweep: Job) -> dict[str, Trial]:
        rows = self._database.query(
            """SELECT id, jobId, jobName, jobStatus, LEFT(errorMsg, 300) AS error,
                LOCATE(%s, managerState) > 0 AS ours
            FROM jobs WHERE jobId IN %s ORDER BY id""",
            [f'"trial_of":"{sweep.id}"', [trial_id(sweep.id, each) for each in range(sweep.progress.trials)]],
        )
        return {
            row["jobId"].lower(): Trial(
                row["id"], row["jobName"], status_of(row) or Status.ERROR, row["error"] or ""
            )
            if row["ours"]
            else Trial(0, row["jobId"], Status.ERROR, "another job has this trial's id")
            for row in rows
        }

    def add(self, sweep: Job, values: Mapping[int, str]) -> None:
        assert sweep.spec and sweep.spec.sweep
        params, variable = sweep.spec.params, sweep.spec.sweep.variable
        shared = {
            name: value
            for name, value in self._params(sweep.id).items()
            if not name.lower().startswith(NOT_COPIED)
        }
        for index, value in values.items():
            job_id = trial_id(sweep.id, index)
            env = [
                {"name": name, "value": text} for name, text in (dict(params.env) | {variable: value}).items()
            ]
            own = {"jobId": job_id, "jobPath": f"{params.job_path}/trial-{index}", "envs": env}
            self._database.execute(
                f"""INSERT IGNORE INTO jobs (jobId, familyToken, isParent, jobName, userName, vcName, jobType,
                    priority, jobParams, managerState)
                SELECT %(id)s, familyToken, 0, %(name)s, userName, vcName, jobType,
                    priority, %(params)s, %(state)s
                FROM jobs WHERE id = %(row)s AND jobStatus IN ('queued', 'running') AND {LEADING}""",
                {
                    "id": job_id,
                    "name": storable(f"{sweep.name[:500]} [{variable}={value[:100]}]")[:1024],
                    "params": to_b64_json(shared | own),
                    "state": Progress(trial_of=sweep.id).to_json(),
                    "row": sweep.row_id,
                    "epoch": self._lease.epoch,
                },
            )

    def move(self, trials: Sequence[Trial], to: Status) -> None:
        """As the portal would: the trials' own lifecycles do the rest."""
        for status in {trial.status for trial in trials}:
            rows = [trial.row_id for trial in trials if trial.status is status]
            self._database.execute(
                f"""UPDATE jobs SET jobStatus = %(to)s
                WHERE id IN %(rows)s AND jobStatus = %(was)s AND {LEADING}""",
                {"to": to.value, "rows": rows, "was": status.value, "epoch": self._lease.epoch},
            )

    def logs(self, trials: Sequence[Trial]) -> list[PodLog]:
        """The end of the output of each trial's latest attempt."""
        share = MAX_ROW_BYTES // max(len(trials), 1)
        rows = self._database.query(
            """SELECT pod, RIGHT(tail, %s) AS tail FROM job_logs l
            JOIN jobs j ON j.id = jobRow AND j.attempt = l.attempt WHERE jobRow IN %s""",
            [share + 1, [0, *(trial.row_id for trial in trials)]],
        )
        return [PodLog(1, row["pod"], Tail(last_part(row["tail"], share))) for row in rows]

    def with_secrets(self, job: Job) -> Job:
        """A trial with the credentials of its sweep; any other job as it is."""
        if not job.progress.trial_of or not job.spec:
            return job
        sweep = load(Params, self._params(job.progress.trial_of))
        params = replace(job.spec.params, plugins=sweep.plugins, token=sweep.token)
        return replace(job, spec=replace(job.spec, params=params))

    def _params(self, job_id: str) -> dict[str, object]:
        for row in self._database.query("SELECT jobParams FROM jobs WHERE jobId = %s", [job_id]):
            return decode_params(row["jobParams"])
        raise Invalid(f"the row of sweep {job_id} has been deleted")
