"""The labels and names that tie Kubernetes objects to jobs. Running pods carry them: they never change."""

import hashlib
import re

CLUSTER_LABEL = "jobmanager/cluster"
JOB_LABEL = "jobmanager/job"
ATTEMPT_LABEL = "jobmanager/attempt"
PEERS_ANNOTATION = "jobmanager/peers"
CONTAINER_ANNOTATION = "kubectl.kubernetes.io/default-container"
# Keeps a deleted pod in the API until its outcome is stored.
FINALIZER = "jobmanager/outcome"


def digest(text: str, length: int = 8) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:length]


def dns_label(text: str, limit: int = 63) -> str:
    """`text` if it is a valid Service name; otherwise a valid name that no other text gets."""
    if len(text) <= limit and re.fullmatch(r"[a-z]([-a-z0-9]*[a-z0-9])?", text):
        return text
    stem = re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")
    stem = stem if stem[:1].isalpha() else f"j{stem}"
    return f"{stem[: limit - 9].rstrip('-')}-{digest(text)}"


def label_value(text: str) -> str:
    """`text` if it is a valid label value; otherwise a valid value that no other text gets."""
    valid = len(text) <= 63 and re.fullmatch(r"([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?", text)
    return text if valid else dns_label(text)


def owner_labels(cluster_id: str, job_id: str, attempt: int) -> dict[str, str]:
    return {
        "run": job_id,
        "jobId": job_id,
        CLUSTER_LABEL: label_value(cluster_id),
        JOB_LABEL: job_id,
        ATTEMPT_LABEL: str(attempt),
    }


def alias_of(user_name: str) -> str:
    """The account name in `DOMAIN\\alias@example.com`."""
    return re.split(r"[/\\]", user_name.partition("@")[0])[-1].strip()


def storage_roots(user_name: str) -> tuple[str, ...]:
    """The directories under `work/` that are this user's. The portal keeps a domain in its paths."""
    with_domain = user_name.partition("@")[0].replace("\\", "/").strip()
    return tuple(dict.fromkeys((alias_of(user_name), with_domain)))


def peers_name(job_id: str, attempt: int) -> str:
    """The ConfigMap that tells an attempt's pods where the others are."""
    return f"{job_id}-peers-{attempt}"


def runtime_secret_name(job_id: str, attempt: int) -> str:
    """The Secret with an attempt's entrypoint, keys and tokens."""
    return f"{job_id}-runtime-{attempt}"


def deployment_name(job_id: str) -> str:
    return f"{job_id}-deployment"


def user_namespace(prefix: str, user_name: str) -> str:
    """The digest keeps `a.b@x` and `a_b@x` apart."""
    user = user_name.strip().casefold()
    stem = prefix + re.sub(r"[^a-z0-9]+", "-", user)
    return f"{stem[:50].rstrip('-')}-{digest(user, 12)}"
