import errno
import os
from dataclasses import replace
from pathlib import Path

import pytest

from jobmanager.loop.share import Share
from jobmanager.model.config import Config
from jobmanager.model.errors import Outage
from jobmanager.model.schema import Invalid, load
from tests.unit.core.builders import SMALLEST, a_job


@pytest.fixture
def share(tmp_path):
    claimed = {"storage-mount-path": str(tmp_path), "job-manager": {"pods": {"storageClaim": "share"}}}
    return Share(load(Config, SMALLEST | claimed))


def test_a_link_in_a_users_path_is_refused(share, tmp_path):
    job = a_job(jobPath="alice/runs/1")
    share.check(job)
    (tmp_path / "work/alice").mkdir(parents=True)
    (tmp_path / "work/alice/runs").symlink_to("../bob")
    with pytest.raises(Invalid, match="jobPath: work/alice/runs is a symbolic link"):
        share.check(job)


def test_a_required_directory_must_be_one(share, tmp_path):
    job = a_job()
    job = replace(job, spec=replace(job.spec, required_directories=(("package", str(tmp_path / "code")),)))
    with pytest.raises(Invalid, match="does not exist"):
        share.check(job)
    (tmp_path / "code").mkdir()
    share.check(job)


@pytest.mark.parametrize(
    ("number", "raised"),
    [(errno.ESTALE, Outage), (errno.EIO, Outage), (errno.ENOTCONN, Outage), (errno.EACCES, Invalid)],
)
def test_a_failing_disk_is_not_the_jobs_fault(share, monkeypatch, number, raised):
    def fail(*_, **__):
        raise OSError(number, os.strerror(number))

    job = a_job()
    with monkeypatch.context() as patch, pytest.raises(raised, match=os.strerror(number)):
        patch.setattr(Path, "stat", fail)
        share.check(job)
