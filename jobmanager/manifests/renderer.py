"""Renders one attempt of a job."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from jobmanager.manifests import environment, placement, secrets
from jobmanager.manifests.description import describe
from jobmanager.manifests.objects import Manifest, owned, role_selector
from jobmanager.manifests.storage import storage_of
from jobmanager.manifests.templates import TemplateSet
from jobmanager.model import names
from jobmanager.model.config import Config
from jobmanager.model.job import Identity, Job
from jobmanager.model.params import Pairs
from jobmanager.model.resources import GPU
from jobmanager.model.roles import OnLoss, Role, Spec
from jobmanager.model.schema import Invalid


@dataclass(frozen=True)
class Manifests:
    """In the order of creation. Each rendering makes new keys: an attempt keeps its first Secrets."""

    secrets: list[Manifest] = field(repr=False)
    services: list[Manifest]
    pods: list[Manifest]

    @cached_property
    def description(self) -> str:
        return describe(self.services + self.pods)


class Renderer:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._templates = TemplateSet(config.manager.templates)

    def render(
        self,
        job: Job,
        identity: Identity,
        ssh_ports: Mapping[str, int] | None = None,
        only: Collection[str] | None = None,
    ) -> Manifests:
        """`only` names the pods and Deployments to render, if not all. Raises Invalid."""
        if job.spec is None:
            raise Invalid(job.problem or "jobParams: cannot be read")
        attempt = _Attempt(self._config, self._templates, job, job.spec, identity)
        try:
            return Manifests(
                secrets=list(
                    secrets.job_secrets(self._config, job, job.spec.params, identity, attempt.scripts())
                ),
                services=attempt.objects(),
                pods=list(attempt.pods(ssh_ports or {}, only)),
            )
        except (AttributeError, LookupError, TypeError) as error:
            raise Invalid(f"template {job.spec.template} gives a malformed object: {error!r}") from error


class _Attempt:
    def __init__(
        self, config: Config, templates: TemplateSet, job: Job, spec: Spec, identity: Identity
    ) -> None:
        self.config, self.templates, self.job, self.spec = config, templates, job, spec
        self.roles = {role.name: role for role in job.progress.roles or spec.roles}
        self.lead = next(role for role in self.roles.values() if role.decides)
        workers = self.roles.get("worker", self.lead)
        self.job_env = environment.job_env(config, job, spec, identity, self.roles, workers)
        self.user_variables = environment.user_variables(config, spec)
        pods = config.manager.pods
        pull_secrets = (*secrets.registry_entries(config, job, spec.params), *pods.pull_secrets)
        self.variables: dict[str, Any] = {
            "config": config,
            "pods": pods,
            "allowed": config.permissions_of(job.vc),
            "job": job,
            "spec": spec,
            "params": spec.params,
            "options": spec.options,
            "roles": self.roles,
            "lead": self.lead,
            "workers": workers,
            "uid": identity.uid,
            "gid": identity.gid,
            "home": f"/home/{job.alias}",
            "secret": names.runtime_secret_name(job.id, job.attempt),
            "peers": names.peers_name(job.id, job.attempt),
            "selector": partial(role_selector, config, job),
            "pull_policy": spec.params.pull_policy or pods.pull_policy,
            "pull_secrets": [{"name": name} for name in pull_secrets],
            "node_selector": placement.node_selector(job, spec),
            "tolerations": placement.tolerations(config),
            "user_env": environment.as_env(self.user_variables),
        }
        self.storage = storage_of(config, job, spec, self.lead.pod_name(job.id, 0))

    def scripts(self) -> dict[str, str]:
        timeout = self.spec.start_timeout or self.config.manager.recovery.start_timeout
        variables = self.variables | {
            "storage": self.storage,
            "script": _with_unix_lines(self.spec.params.command),
            # A pod gives up first, since it knows which peer is missing.
            "patience": int(timeout - min(60, timeout / 3)),
            "unspellable_env": [
                f"{name}={value}" for name, value in self.user_variables.items() if not name.isidentifier()
            ],
        }
        return self.templates.pod_files | {
            f"role-{name}.sh": self.templates.script(self.spec.template, variables | _about(role))
            for name, role in self.roles.items()
        }

    def objects(self) -> list[Manifest]:
        documents = self.templates.documents(self.spec.template, "objects", self.variables)
        return [owned(self.config, self.job, document) for document in documents]

    def pods(self, ssh_ports: Mapping[str, int], only: Collection[str] | None) -> Iterator[Manifest]:
        deployment = names.deployment_name(self.job.id)
        for role in self.roles.values():
            if role.on_loss is OnLoss.DEPLOYMENT and (only is None or deployment in only):
                yield self._deployment(role, deployment)
            for index, name in enumerate(role.pod_names(self.job.id)):
                if only is None or name in only:
                    pod = self._pod(role, index, name, ssh_ports.get(name))
                    pod["metadata"] = {"name": name, **pod["metadata"], "finalizers": [names.FINALIZER]}
                    pod["metadata"]["labels"]["podName"] = name
                    yield pod

    def _deployment(self, role: Role, name: str) -> Manifest:
        pod = self._pod(role, 0, name, None)
        labels = pod["metadata"]["labels"] | {"worker": "active"}
        labels.pop("podName", None)
        spec = {
            "replicas": role.count,
            "selector": {"matchLabels": role_selector(self.config, self.job, role.name)},
            # A surge would take GPUs beyond those granted.
            "strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}},
            "template": {
                "metadata": {"labels": labels, "annotations": pod["metadata"]["annotations"]},
                "spec": pod["spec"],
            },
        }
        deployment = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}
        return owned(self.config, self.job, deployment)

    def _pod(self, role: Role, index: int, name: str, ssh_port: int | None) -> Manifest:
        config, job, params = self.config, self.job, self.spec.params
        labels = {
            "jobRole": role.name,
            "userName": names.label_value(job.alias),
            "vcName": names.label_value(job.vc),
            "type": "job",
            "gpu-request": str(role.requests.gpu),
            "gpuType": names.label_value(params.gpu_type),
            "preemptionAllowed": str(params.preemptible),
        }
        variables = {
            "index": index,
            "container": name,
            "ssh_port": ssh_port,
            "labels": _not_ours(params.labels) | labels,
            "annotations": _not_ours(params.annotations) | {names.CONTAINER_ANNOTATION: name},
            "affinity": placement.affinity(config, job, role, index),
            "resources": placement.resources(config, job, role),
            "contract_env": self.job_env + environment.pod_env(role, index, ssh_port),
            # Only blobfuse's cache differs from pod to pod.
            "storage": storage_of(config, job, self.spec, name) if config.blobfuse else self.storage,
        }
        variables = self.variables | _about(role) | variables
        pod = self.templates.documents(self.spec.template, "pod", variables)[0]
        annotations = pod["metadata"].get("annotations", {})
        pod["metadata"]["annotations"] = {key: str(value) for key, value in annotations.items()}
        for container in (*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"]):
            _complete(container)
        return owned(config, job, pod)


def _about(role: Role) -> dict[str, Any]:
    return {"role": role, "replica": role.on_loss is OnLoss.DEPLOYMENT}


def _not_ours(pairs: Pairs) -> dict[str, str]:
    return {name: value for name, value in pairs if not name.startswith("jobmanager/")}


def _with_unix_lines(command: str) -> str:
    """A script saved on Windows would not run. Any other carriage return is the user's own."""
    return command.replace("\r\n", "\n") if command.count("\r\n") == command.count("\n") else command


def _complete(container: Manifest) -> None:
    """What holds for every container, whichever template made it."""
    env = {each["name"]: each for each in container.get("env", ())}
    if GPU not in container.get("resources", {}).get("limits", {}):
        # CUDA images ask for all of a node's GPUs unless told otherwise.
        env[environment.GPU_CHOICE] = {"name": environment.GPU_CHOICE, "value": ""}
    container["env"] = list(env.values())
    container.setdefault("terminationMessagePolicy", "FallbackToLogsOnError")
