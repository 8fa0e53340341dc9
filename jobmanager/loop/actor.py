"""Carries out one job's plan, on a worker thread. It decides nothing, but asks what a refusal means."""

import re
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, assert_never

from jobmanager.cluster.api import Refused
from jobmanager.cluster.namespaces import PART_NAME, prepare_namespace
from jobmanager.cluster.writes import Cluster
from jobmanager.lifecycle import moves
from jobmanager.lifecycle.causes import Cause, Finding
from jobmanager.lifecycle.plan import (
    Action,
    AddTrials,
    Annotate,
    ConfirmGone,
    Delete,
    GatherLogs,
    KeepLogs,
    Launch,
    MoveTrials,
    PublishPeers,
    Release,
    Scale,
    Write,
)
from jobmanager.loop.logs import LogKeeper
from jobmanager.loop.pool import Pool
from jobmanager.loop.share import Share
from jobmanager.manifests import Manifests, Renderer, peers_config_map
from jobmanager.model.cluster import Owned
from jobmanager.model.config import Config
from jobmanager.model.errors import TryAgain
from jobmanager.model.job import Job
from jobmanager.model.logs import portal_log
from jobmanager.model.schema import Invalid
from jobmanager.store.handler import DataHandler, launch_columns
from jobmanager.store.lease import Lease
from jobmanager.store.trials import Trials

# Called once a write has landed, with the job as it was before.
Listener = Callable[[Job, Write], None]

# How long the cache may take to show a change that we made.
ECHO_SECONDS = 5.0


class Actor:
    def __init__(
        self,
        config: Config,
        handler: DataHandler,
        trials: Trials,
        lease: Lease,
        cluster: Cluster,
        listeners: Sequence[Listener],
    ) -> None:
        self.config, self.renderer = config, Renderer(config)
        self._handler, self._lease, self._cluster, self._listeners = handler, lease, cluster, listeners
        self._trials = trials
        self._fan_out = Pool("fan-out", config.manager.api.workers)
        self.logs = LogKeeper(cluster.api, handler, self._fan_out, config.manager)
        self._share = Share(config)
        self._recent: dict[tuple[Any, ...], float] = {}
        self._recent_lock = threading.Lock()

    def carry_out(self, job: Job, actions: Sequence[Action]) -> None:
        for action in actions:
            self._check_lease()
            job = self._do(job, action)

    def _do(self, job: Job, action: Action) -> Job:
        cluster = self._cluster
        match action:
            case Write():
                return self._write(job, action)
            case Launch(only=None):
                return self._launch(job, action)
            case Launch():
                self._create(self._render(job, action).pods)
            case ConfirmGone(namespace, name):
                if cluster.find("Pod", namespace, name):
                    raise TryAgain(f"pod {name} exists, though the cache lacks it")
            case KeepLogs():
                self.logs.keep(job, action)
            case Delete(objects, force):
                self._to_each(objects, cluster.delete, force)
            case Release(pods):
                self._to_each(pods, cluster.release)
            case PublishPeers(peers):
                cluster.replace_data(peers_config_map(self.config, job, peers))
            case Annotate(pods, name, value):
                self._to_each(pods, cluster.annotate, name, value)
            case Scale(deployment, replicas):
                if replicas > (deployment.replicas or 0):
                    self._share.check(job)
                cluster.scale(deployment, replicas)
            case AddTrials(values):
                self._trials.add(job, values)
            case MoveTrials(trials, to):
                self._trials.move(trials, to)
            case GatherLogs(trials):
                if text := portal_log(self._trials.logs(trials)):
                    self._handler.save_job_log(job.row_id, text)
            case _:
                assert_never(action)
        return job

    def _write(self, job: Job, write: Write, also: dict[str, str] | None = None) -> Job:
        if write.ended:
            # First: if the status write is then lost, whatever does end the attempt replaces this.
            self._handler.record_attempt(job, write.ended)
        self._handler.update(job, write.after, also)
        write = write._replace(after=replace(write.after, revision=job.revision + 1))
        for listener in self._listeners:
            listener(job, write)
        return write.after

    def _launch(self, job: Job, launch: Launch) -> Job:
        try:
            manifests = self._render(job, launch)
            if job.progress.namespace != self.config.manager.namespace:
                prepare_namespace(self._cluster, self.config, job.progress.namespace, job.user)
            self._create(manifests.secrets + manifests.services)
            self._create(manifests.pods)
        except Invalid as error:
            return self._write(job, moves.refuse(job, str(error), self._lease.now()))
        except Refused as error:
            # Kubernetes gives a new namespace its service account a moment later.
            if re.search(r'serviceaccount "default" not found|status unknown for quota', str(error)):
                raise TryAgain(str(error)) from None
            # A user's own ResourceQuota being full is a wait for room, like any other.
            cause = (
                Cause.UNSCHEDULABLE if f"exceeded quota: {PART_NAME}," in str(error) else Cause.SUBMIT_REFUSED
            )
            finding, recovery = Finding(cause, str(error)), self.config.manager.recovery
            return self._write(job, moves.end_attempt(job, finding, (), recovery, self._lease.now()))
        path = self._share.save_manifests(job, manifests.description)
        created = Write(moves.progressed(job, created_at=self._lease.now()))
        return self._write(job, created, launch_columns(job, manifests.description, path))

    def _render(self, job: Job, launch: Launch) -> Manifests:
        self._share.check(job)
        if (identity := self._handler.identity(job.user)) is None:
            raise Invalid(f"userName: {job.user} has no identity")
        return self.renderer.render(self._trials.with_secrets(job), identity, launch.ssh_ports, launch.only)

    def _create(self, manifests: Sequence[dict[str, Any]]) -> None:
        def create(manifest: dict[str, Any]) -> None:
            self._check_lease()
            self._cluster.create(manifest)

        self._fan_out.each(create, manifests)

    def _to_each(self, objects: Sequence[Owned], change: Callable[..., None], *arguments: object) -> None:
        """Skips what was just done: the next plan may be made before the cache shows it."""
        with self._recent_lock:
            while self._recent and (oldest := next(iter(self._recent.items())))[1] < time.monotonic():
                del self._recent[oldest[0]]
            pending = [each for each in objects if (change, each.uid, *arguments) not in self._recent]
        self._fan_out.each(partial(self._change, change, arguments), pending)

    def _change(self, change: Callable[..., None], arguments: tuple[object, ...], target: Owned) -> None:
        self._check_lease()
        change(target, *arguments)
        with self._recent_lock:
            self._recent[change, target.uid, *arguments] = time.monotonic() + ECHO_SECONDS

    def _check_lease(self) -> None:
        if not self._lease.held:
            raise TryAgain("the lease has run out")
