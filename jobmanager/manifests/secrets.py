"""A job's Secrets. They are built here, so that no template sees a key or a password."""

import base64
import hashlib
import json
import secrets
from collections.abc import Iterator, Mapping

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from jobmanager.manifests.objects import Manifest, core_object
from jobmanager.model import names
from jobmanager.model.config import Config
from jobmanager.model.job import Identity, Job
from jobmanager.model.params import Blobfuse, ImagePull, Params

JUPYTER_TOKEN = "jupyter-token"
JOB_TOKEN = "job-token"
PRIVATE_KEY = "id_rsa"


def job_token(config: Config, job: Job, params: Params) -> str:
    if params.token or not config.master_token:
        return params.token
    return hashlib.md5(f"{job.user}:{config.master_token}".encode(), usedforsecurity=False).hexdigest()


def public_keys(identity: Identity, params: Params) -> list[str]:
    lines = (
        line.strip() for keys in (identity.public_key, *params.ssh_public_keys) for line in keys.splitlines()
    )
    return list(dict.fromkeys(filter(None, lines)))


def blobfuse_entries(config: Config, job: Job, params: Params) -> dict[str, Blobfuse]:
    """By the names of their Secrets, which the portal's contract misspells."""
    entries = enumerate(params.plugins.blobfuse if config.blobfuse else ())
    return {f"{job.id}-blobfuse-{index}-secreds": entry for index, entry in entries if entry.complete}


def registry_entries(config: Config, job: Job, params: Params) -> dict[str, ImagePull]:
    entries = enumerate(params.plugins.image_pull if config.registry_secrets else ())
    return {f"{job.id}-imagepull-{index}-secreds": entry for index, entry in entries if entry.complete}


def job_secrets(
    config: Config, job: Job, params: Params, identity: Identity, scripts: Mapping[str, str]
) -> Iterator[Manifest]:
    def secret(name: str, kind: str, data: Mapping[str, str]) -> Manifest:
        encoded = {key: _base64(value) for key, value in data.items()}
        # No kubelet watches an immutable Secret.
        return core_object(config, job, "Secret", name, type=kind, immutable=True, data=encoded)

    host_key, host_public = _key_pair()
    peer_key, peer_public = _key_pair()
    private_key = identity.private_key.replace("\r\n", "\n").strip()
    runtime = {
        "host-key": host_key,
        "peer-key": peer_key,
        "peer-hosts": f"peer {host_public}\n",
        "authorized_keys": "".join(f"{key}\n" for key in (peer_public, *public_keys(identity, params))),
        # OpenSSH cannot read a key that lacks its last newline.
        PRIVATE_KEY: private_key and f"{private_key}\n",
        f"{PRIVATE_KEY}.pub": f"{identity.public_key.strip()}\n",
        JOB_TOKEN: job_token(config, job, params),
        JUPYTER_TOKEN: secrets.token_hex(24),
        # For a framework whose pods must prove themselves to each other.
        "cluster-token": secrets.token_hex(32),
    }
    yield secret(names.runtime_secret_name(job.id, job.attempt), "Opaque", {**scripts, **runtime})
    for name, blob in blobfuse_entries(config, job, params).items():
        yield secret(
            name, "azure/blobfuse", {"accountname": blob.account_name, "accountkey": blob.account_key}
        )
    for name, pull in registry_entries(config, job, params).items():
        auths = {"auths": {pull.registry: {"auth": _base64(f"{pull.username}:{pull.password}")}}}
        yield secret(name, "kubernetes.io/dockerconfigjson", {".dockerconfigjson": json.dumps(auths)})


def _key_pair() -> tuple[str, str]:
    key = Ed25519PrivateKey.generate()
    return (
        key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()).decode(),
        key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode(),
    )


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()
