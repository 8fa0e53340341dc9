"""The command line on a site that has no daemon, with rows set by hand."""

import json
import subprocess
import sys

import yaml
from click.testing import CliRunner

from jobmanager.cli import main

ALICE = "alice@example.com"


class Terminal:
    """Runs commands in this process, which saves an interpreter's start for each."""

    def __init__(self, installed):
        self.installed, self.name, self.path = installed, installed.name, installed.config_path
        self.directory, self.sql, self.row = installed.directory, installed.sql, installed.row
        self._settings = installed.settings

    def configure(self, **manager):
        self.installed.settings = self._settings
        self.installed.configure(manager)

    def run(self, *arguments, code=0):
        result = CliRunner().invoke(
            main, [*map(str, arguments), "--config", self.path], catch_exceptions=False
        )
        assert result.exit_code == code, result.output
        return result

    def json(self, *arguments, code=0):
        return json.loads(self.run(*arguments, "--json", code=code).stdout)

    def process(self, *arguments, python=()):
        command = [sys.executable, *python, "-m", "jobmanager", *arguments, "--config", self.path]
        return subprocess.run(command, capture_output=True, text=True)

    def submit(self, job_id, code=0, **params):
        given = {"jobId": job_id, "image": "image", "userName": ALICE, "vcName": "team"} | params
        (self.directory / "job.yaml").write_text(yaml.safe_dump(given))
        return self.run("submit", self.directory / "job.yaml", code=code)

    def set(self, job_id, **columns):
        assignments = ", ".join(f"{name} = %s" for name in columns)
        self.sql(f"UPDATE jobs SET {assignments} WHERE jobId = %s", *columns.values(), job_id)

    def add_attempt(self, job_id, number, gpus, began, ended):
        row = self.row(job_id)
        values = (row["id"], number, row["userName"], row["vcName"], gpus, "n1 n2", began, began, ended)
        self.sql("INSERT INTO job_attempts VALUES %s", (*values, "drained", "nobody", "why", None))

    def add_log(self, job_id, attempt, pod, text):
        values = (self.row(job_id)["id"], attempt, pod, "uid", text, "stamp", 1, "complete")
        self.sql("REPLACE INTO job_logs VALUES %s", values)
