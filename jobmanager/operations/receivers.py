"""What Alertmanager and a webhook are sent."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from jobmanager.lifecycle.moves import iso
from jobmanager.model.operations import Notifier
from jobmanager.store.notices import Notice

WARNINGS = {"time-limit": "is near its time limit", "idle-gpus": "is not using its GPUs"}


class Receiver(NamedTuple):
    name: str
    # Empty if it is not configured.
    url: Callable[[Notifier], str]
    headers: Callable[[Notifier], dict[str, str]]
    # Of a notice and the cluster's name.
    body: Callable[[Notice, str], object]


def _subject(notice: Notice) -> str:
    return f"Job {notice.job_id} {WARNINGS.get(notice.key.kind, f'is now {notice.key.kind}')}"


def _alerts_url(settings: Notifier) -> str:
    return settings.alertmanager_url and f"{settings.alertmanager_url.rstrip('/')}/api/v2/alerts"


def _alerts(notice: Notice, cluster: str) -> object:
    """With the labels that DLWorkspace's routes and mail templates read."""
    kind = notice.key.kind
    if kind in WARNINGS:
        labels = {"alertname": f"job-{kind}"}
    elif kind == "killed" and notice.reason:
        labels = {"alertname": "kill-job", "reason": notice.reason}
    else:
        labels = {"alertname": "job-state-changed", "job_state": kind}
    labels |= {
        "type": "user_alert",
        "cluster": cluster,
        "user_email": notice.user,
        "subject": _subject(notice),
        "job_name": notice.job_id,
        "vc": notice.vc,
        # Alertmanager merges alerts whose labels are equal.
        "attempt": str(notice.key.attempt),
    }
    return [{"labels": labels, "annotations": {"name": notice.job_name, "reason": notice.reason}}]


def _bearer(settings: Notifier) -> dict[str, str]:
    if not settings.webhook_token_file:
        return {}
    words = Path(settings.webhook_token_file).read_text("utf-8-sig", errors="replace").split()
    if len(words) != 1 or not words[0].isascii():
        raise OSError(f"{settings.webhook_token_file} must hold one word of ASCII")
    return {"Authorization": f"Bearer {words[0]}"}


def _message(notice: Notice, cluster: str) -> object:
    return {
        "id": "/".join(map(str, (cluster, *notice.key))),
        "event": notice.key.kind,
        "time": iso(notice.at),
        "cluster": cluster,
        "jobId": notice.job_id,
        "jobName": notice.job_name,
        "userName": notice.user,
        "vcName": notice.vc,
        "attempt": notice.key.attempt,
        "reason": notice.reason,
        "text": _subject(notice),
    }


RECEIVERS = (
    Receiver("alertmanager", _alerts_url, lambda settings: {}, _alerts),
    Receiver("webhook", lambda settings: settings.webhook_url, _bearer, _message),
)
