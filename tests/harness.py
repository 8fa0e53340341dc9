"""One installation of jobmanager in the lab, with its own database, namespace, storage and daemons."""

import base64
import contextlib
import json
import os
import secrets
import signal
import subprocess
import sys
import time
from pathlib import Path

import pymysql
import yaml

import lab
from jobmanager.model.names import FINALIZER
from jobmanager.settings import load_config
from jobmanager.store.migrations import migrate
from lab.api import Api, ApiError
from lab.simulated import SimulatedNodes

IMAGE = "lab.invalid/mpi:1"
USERS = {"alice@example.com": 20001, "bob@example.com": 20002, "carol@example.com": 20003}
ENDED = ("finished", "failed", "killed", "error")
KINDS = {
    "pods": "/api/v1",
    "services": "/api/v1",
    "secrets": "/api/v1",
    "configmaps": "/api/v1",
    "deployments": "/apis/apps/v1",
}


def encode(value):
    return base64.b64encode(json.dumps(value).encode()).decode()


def decode(text):
    return base64.b64decode(text or "", validate=True).decode()


def merged(base, changes):
    both = {
        name: merged(base[name], value)
        for name, value in changes.items()
        if isinstance(value, dict) and isinstance(base.get(name), dict)
    }
    return base | changes | both


class Daemon:
    def __init__(self, command, log_path, env):
        self.log_path = log_path
        with log_path.open("wb") as output:
            self.process = subprocess.Popen(command, stdout=output, stderr=output, env=os.environ | env)

    @property
    def log(self):
        return self.log_path.read_text()

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(30)


class Site:
    """Writes rows as the portal does, and reads them back with SQL of its own."""

    def __init__(self, directory, nodes=None, gpus=4, manager=None, config=None):
        """With a count of `nodes`, jobs run on that many simulated ones; otherwise on the real nodes."""
        self.lab, self.directory = lab.current(), Path(directory)
        self.name = self.namespace = f"t{secrets.token_hex(4)}"
        self.api = Api(self.lab.kubeconfig)
        self.storage = self.lab.storage / self.name
        self.config_path = self.directory / f"{self.name}.yaml"
        self.daemons, self.nodes = [], None
        self._wanted_nodes, self._gpus = nodes, gpus
        self._stack = contextlib.ExitStack()
        pods = {"imagePullPolicy": "IfNotPresent", "imagePullSecrets": []}
        if nodes is not None:
            pods["nodeSelector"] = {"pool": self.name}
        self.settings = {
            "clusterId": self.name,
            "storage-mount-path": str(self.storage),
            "mysql": dict(self.lab.mysql),
            "job-manager": {"namespace": self.namespace, "pods": pods, "recovery": {"backoffSeconds": 0.1}},
        }
        self.configure(manager, config)

    def __enter__(self):
        with self._stack:
            self.storage.mkdir(parents=True)
            self.api.request("POST", "/api/v1/namespaces", {"metadata": {"name": self.namespace}})
            self._stack.callback(self._remove_namespace)
            if self._wanted_nodes is not None:
                pool = SimulatedNodes(
                    self.lab.kubeconfig, self._wanted_nodes, gpus=self._gpus, labels={"pool": self.name}
                )
                self.nodes = self._stack.enter_context(pool)
            migrate(self.config)
            self._stack.callback(self.sql, f"DROP DATABASE `{self.config.database}`")
            self._stack.callback(self._kill_daemons)
            self.set_vc("platform")
            for user, uid in USERS.items():
                self.add_user(user, uid)
            account = f"/api/v1/namespaces/{self.namespace}/serviceaccounts/default"
            self.until(lambda: self.api.answers(account), "the namespace's service account")
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def configure(self, manager=None, config=None):
        """Merge keys into the `job-manager` section, and into the top level, of the config file."""
        self.settings = merged(merged(self.settings, config or {}), {"job-manager": manager or {}})
        self.config_path.write_text(yaml.safe_dump(self.settings))
        self.config, _ = load_config(self.config_path)

    def start(self, *arguments, env=None, wait_for="leading", program=("-m", "jobmanager")):
        command = [sys.executable, *program, "run", "--config", str(self.config_path), *arguments]
        daemon = Daemon(command, self.directory / f"{self.name}-{len(self.daemons)}.log", env or {})
        self.daemons.append(daemon)
        if wait_for:
            self.until(lambda: wait_for in daemon.log or daemon.process.poll() is not None, wait_for)
            assert wait_for in daemon.log, daemon.log
        return daemon

    def cli(self, *arguments, **options):
        command = [sys.executable, "-m", "jobmanager", *map(str, arguments)]
        env = os.environ | {"JOBMANAGER_CONFIG": str(self.config_path)}
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=120, **options)

    @property
    def log(self):
        return "".join(daemon.log for daemon in self.daemons)

    def connect(self, autocommit=True):
        login = self.lab.mysql
        return pymysql.connect(
            host=login["hostname"],
            port=login["port"],
            user=login["username"],
            password=login["password"],
            database=self.config.database,
            autocommit=autocommit,
            cursorclass=pymysql.cursors.DictCursor,
        )

    def sql(self, statement, *arguments):
        if not (vars(self).get("_connection") and self._connection.open):
            self._connection = self.connect()
        cursor = self._connection.cursor()
        try:
            cursor.execute(statement, arguments or None)
        except pymysql.OperationalError as error:
            # The server was restarted since the last statement.
            if error.args[0] not in (2006, 2013):
                raise
            return self.sql(statement, *arguments)
        return list(cursor.fetchall())

    def set_vc(self, name, gpus=1000, metadata=None, quota=None):
        self.sql(
            "REPLACE INTO vc (vcName, quota, metadata, resourceQuota, resourceMetadata)"
            " VALUES (%s, '{}', %s, %s, '{}')",
            name,
            json.dumps(metadata or {}),
            json.dumps(quota or {"gpu": {"": gpus}}),
        )

    def add_user(self, name, uid, public_key="", private_key=""):
        self.sql(
            "REPLACE INTO identity (identityName, uid, gid, `groups`, public_key, private_key)"
            " VALUES (%s, %s, %s, '[]', %s, %s)",
            *(name, uid, uid, public_key, private_key),
        )

    def submit(self, job_id=None, user="alice@example.com", vc="platform", columns=None, **params):
        """Insert a row, and return its jobId. Keywords are `jobParams`."""
        job_id = job_id or f"job-{secrets.token_hex(4)}"
        defaults = {"jobtrainingtype": "RegularJob", "image": IMAGE, "cmd": "true", "cpurequest": "10m"}
        row = {
            "jobId": job_id,
            "familyToken": job_id,
            "isParent": 1,
            "jobName": params.get("jobName", job_id),
            "userName": user,
            "vcName": vc,
            "jobType": "training",
            "jobParams": encode(defaults | params),
        } | (columns or {})
        self.sql(f"INSERT INTO jobs ({', '.join(row)}) VALUES %s", list(row.values()))
        return job_id

    def set_status(self, job_id, status):
        """`killing`, `pausing`, `unapproved` to resume, or `queued` to approve."""
        self.sql("UPDATE jobs SET jobStatus = %s WHERE jobId = %s", status, job_id)

    def set_params(self, job_id, **changes):
        params = json.loads(decode(self.row(job_id)["jobParams"])) | changes
        self.sql("UPDATE jobs SET jobParams = %s WHERE jobId = %s", encode(params), job_id)

    def add_endpoint(self, job_id, name, pod=None, **keys):
        pod = pod or job_id
        entry_id = f"e-{pod}-ssh" if name == "ssh" else f"e-{job_id}-{name}"
        entry = {"id": entry_id, "jobId": job_id, "podName": pod, "username": "alice", "name": name}
        entry |= {"status": "pending", "hostNetwork": False, **keys}
        self.sql(
            "UPDATE jobs SET endpoints = JSON_MERGE_PATCH(COALESCE(endpoints, '{}'), %s) WHERE jobId = %s",
            *(json.dumps({entry_id: entry}), job_id),
        )
        return entry_id

    def row(self, job_id):
        [row] = self.sql("SELECT * FROM jobs WHERE jobId = %s", job_id)
        return row

    def status(self, job_id):
        return self.sql("SELECT jobStatus FROM jobs WHERE jobId = %s", job_id)[0]["jobStatus"]

    def detail(self, job_id):
        """The message that the portal shows."""
        return json.loads(decode(self.row(job_id)["jobStatusDetail"]) or '[{"message": ""}]')[0]["message"]

    def job_log(self, job_id):
        return decode(self.row(job_id)["jobLog"])

    def endpoints(self, job_id):
        return json.loads(self.row(job_id)["endpoints"] or "{}")

    def attempts(self, job_id):
        sql = (
            "SELECT a.* FROM job_attempts a JOIN jobs j ON j.id = jobRow WHERE jobId = %s ORDER BY a.attempt"
        )
        return self.sql(sql, job_id)

    def path(self, kind, name=""):
        return f"{KINDS[kind]}/namespaces/{self.namespace}/{kind}" + (name and f"/{name}")

    def objects(self, job_id=None, kinds=KINDS):
        query = f"?labelSelector=run{f'%3D{job_id}' if job_id else ''}"
        return [item for kind in kinds for item in self.api.get(self.path(kind) + query)["items"]]

    def pods(self, job_id=None):
        return self.objects(job_id, ["pods"])

    def pod(self, name):
        """None if there is no such pod."""
        try:
            return self.api.get(self.path("pods", name))
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def patch_status(self, name, **status):
        self.api.request("PATCH", self.path("pods", name) + "/status", {"status": status})

    def until(self, condition, what="a condition", seconds=60):
        """Return the first true value that `condition` gives."""
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            assert time.monotonic() < deadline, f"timed out waiting for {what}\n{self.log[-5000:]}"
            time.sleep(0.05)
        return value

    def wait(self, job_id, status, attempt=None, seconds=60):
        """Return the row once it has that status. Fails at once if the job ends otherwise."""

        def reached():
            row = self.row(job_id)
            if row["jobStatus"] == status and attempt in (None, row["attempt"]):
                return row
            assert row["jobStatus"] not in ENDED, (
                f"{job_id} is {row['jobStatus']}: {row['errorMsg']}\n{decode(row['jobLog'])[-3000:]}"
            )
            return None

        return self.until(reached, f"{job_id} to be {status}", seconds)

    def wait_until_cleared(self, job_id=None):
        self.until(lambda: not self.objects(job_id), f"the objects of {job_id or 'all jobs'} to go")

    def _kill_daemons(self):
        for daemon in self.daemons:
            daemon.stop(signal.SIGKILL)

    def _remove_namespace(self):
        self.api.request("DELETE", self.path("deployments"))
        for pod in self.api.get(self.path("pods"))["items"]:
            path = self.path("pods", pod["metadata"]["name"])
            with contextlib.suppress(ApiError):
                if FINALIZER in pod["metadata"].get("finalizers", ()):
                    self.api.request("PATCH", path, {"metadata": {"finalizers": None}})
                self.api.request("DELETE", path, {"gracePeriodSeconds": 1})
        self.api.request("DELETE", f"/api/v1/namespaces/{self.namespace}")
