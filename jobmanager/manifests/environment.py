"""The variables that the portal's contract promises, and those of the user's that may stand beside them."""

from jobmanager.manifests import secrets
from jobmanager.manifests.objects import Manifest
from jobmanager.model import names
from jobmanager.model.config import Config
from jobmanager.model.job import Identity, Job
from jobmanager.model.roles import Role, Spec

GPU_CHOICE = "NVIDIA_VISIBLE_DEVICES"
# Ours, but not in every pod's spec. The others win by coming last.
RESERVED = ("DLTS_HOST_NETWORK", "DLWS_HOST_NETWORK", "DLTS_JOB_TOKEN", "DLTS_SSH_PRIVATE_KEY", GPU_CHOICE)
RESERVED_PREFIXES = ("jm_", "DLTS_SD_", "DLTS_PUBLIC_SSH_KEY_")


def user_variables(config: Config, spec: Spec) -> dict[str, str]:
    """The operator's variables for distributed jobs are defaults, which a user may tune."""
    own = {
        name: value
        for name, value in spec.params.env
        if name not in RESERVED and not name.startswith(RESERVED_PREFIXES)
    }
    return dict(config.distributed_env if spec.peers else ()) | own


def job_env(
    config: Config, job: Job, spec: Spec, identity: Identity, roles: dict[str, Role], workers: Role
) -> list[Manifest]:
    params = spec.params
    shared = {
        "JOB_ID": job.id,
        "ATTEMPT": job.attempt,
        "NUM_PS": roles["ps"].count if "ps" in roles else 0,
        "NUM_WORKER": workers.count if spec.peers else 1,
        "NUM_GPU_PER_WORKER": workers.requests.gpu,
        "UID": identity.uid,
        "GID": identity.gid,
        "USER_NAME": job.alias,
        "USER_EMAIL": job.user,
        "VC_NAME": job.vc,
    } | ({"HOST_NETWORK": "enable"} if params.host_network else {})
    plain = _under_both_prefixes(shared) | {
        "FAMILY_TOKEN": job.family_token,
        "DLTS_PREEMPTIBLE": params.preemptible,
        "DLTS_LAUNCH_CMD": params.command,
    }
    for number, key in enumerate(secrets.public_keys(identity, params), 1):
        plain[f"DLTS_PUBLIC_SSH_KEY_{number}"] = key
    if spec.peers and job.progress.started_at is not None:
        plain["jm_joins_late"] = True
    secret = names.runtime_secret_name(job.id, job.attempt)
    sources: dict[str, Manifest] = {
        "POD_NAME": {"fieldRef": {"fieldPath": "metadata.name"}},
        "POD_IP": {"fieldRef": {"fieldPath": "status.podIP"}},
        "DLTS_SD_SELF_IP": {"fieldRef": {"fieldPath": "status.podIP"}},
        "DLTS_SSH_PRIVATE_KEY": {"secretKeyRef": {"name": secret, "key": secrets.PRIVATE_KEY}},
    }
    if secrets.job_token(config, job, params):
        sources["DLTS_JOB_TOKEN"] = {"secretKeyRef": {"name": secret, "key": secrets.JOB_TOKEN}}
    return as_env(plain) + [{"name": name, "valueFrom": source} for name, source in sources.items()]


def pod_env(role: Role, index: int, ssh_port: int | None) -> list[Manifest]:
    place = _under_both_prefixes({"ROLE_NAME": role.name, "ROLE_IDX": index})
    return as_env({**place, "DLTS_SD_SELF_SSH_PORT": ssh_port or 22})


def as_env(variables: Manifest) -> list[Manifest]:
    return [{"name": name, "value": value} for name, value in variables.items()]


def _under_both_prefixes(variables: Manifest) -> Manifest:
    return {f"{prefix}_{name}": value for prefix in ("DLWS", "DLTS") for name, value in variables.items()}
