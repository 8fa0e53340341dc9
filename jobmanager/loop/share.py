"""The daemon's use of the shared storage, kept to one thread so that a hung disk stops nothing else."""

import errno
import logging
import stat
from datetime import UTC, datetime
from functools import partial
from pathlib import Path, PurePosixPath

from jobmanager.loop.pool import Pool
from jobmanager.model.config import Config
from jobmanager.model.errors import Outage
from jobmanager.model.job import Job
from jobmanager.model.params import Params
from jobmanager.model.roles import Spec
from jobmanager.model.schema import Invalid

log = logging.getLogger(__name__)

SERVICE = "The shared storage"
MAX_BACKLOG = 1000
CHECK_TIMEOUT = 5.0


class Share:
    def __init__(self, config: Config) -> None:
        self._root = Path(config.storage_path)
        # With a host path, the kubelet itself keeps links within the user's directory.
        self._pods_follow_links = bool(config.nfs.server or config.manager.pods.storage_claim)
        self._thread = Pool("share", 1)
        self._failing = False

    def save_manifests(self, job: Job, text: str) -> str | None:
        """Return where they will be, under the storage root; None if the disk is too far behind."""
        if self._thread.backlog >= MAX_BACKLOG:
            self._complain("the disk does not answer")
            return None
        day = datetime.fromtimestamp(job.progress.admitted_at or 0, UTC)
        path = f"jobfiles/{day:%y%m%d}/{job.id}/{job.id}.yaml"
        self._thread.submit(partial(self._write, self._root / path, text), rank=(1,))
        return path

    def check(self, job: Job) -> None:
        """Raises Invalid if what is on the disk forbids a launch."""
        if job.spec and (self._pods_follow_links or job.spec.required_directories):
            try:
                self._thread.submit(partial(self._check, job.spec), rank=(0,)).result(CHECK_TIMEOUT)
            except TimeoutError:
                raise Outage(SERVICE, f"{self._root} does not answer") from None

    def _check(self, spec: Spec) -> None:
        for name, directory in spec.required_directories:
            if not stat.S_ISDIR(_mode_of(name, Path(directory), follow=True)):
                raise Invalid(f"{name}: the directory {directory} does not exist")
        if self._pods_follow_links:
            self._refuse_links(spec.params)

    def _refuse_links(self, params: Params) -> None:
        """A link in a user's own directory could make the kubelet mount somebody else's."""
        places = {
            "jobPath": f"work/{params.job_path}",
            "workPath": f"work/{params.work_path}",
            "dataPath": f"storage/{params.data_path}",
        }
        for name, place in places.items():
            # The top directories are the operator's, who may link them.
            for step in (PurePosixPath(place), *PurePosixPath(place).parents)[:-2]:
                if stat.S_ISLNK(_mode_of(name, self._root / step, follow=False)):
                    raise Invalid(f"{name}: {step} is a symbolic link")

    def _write(self, path: Path, text: str) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_suffix(".draft")
            # Users' variables are in it.
            draft.touch(mode=0o640)
            draft.write_text(text, encoding="utf-8")
            draft.replace(path)
        except OSError as error:
            self._complain(str(error))
        else:
            self._failing = False

    def _complain(self, why: str) -> None:
        if not self._failing:
            log.warning("manifests cannot be saved under %s (%s); jobs go on", self._root, why)
        self._failing = True


def _mode_of(parameter: str, path: Path, follow: bool) -> int:
    """0 if there is no such file."""
    try:
        return path.stat(follow_symlinks=follow).st_mode
    except (FileNotFoundError, NotADirectoryError):
        return 0
    except OSError as error:
        # Anything else, such as a stale NFS handle, is the disk's fault and not the job's.
        if error.errno in (errno.EACCES, errno.ENAMETOOLONG, errno.ELOOP):
            raise Invalid(f"{parameter}: {path} cannot be checked: {error.strerror}") from None
        raise Outage(SERVICE, str(error)) from None
