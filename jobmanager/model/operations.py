"""The keys of the `job-manager` section that concern monitoring and notifications."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from jobmanager.model.schema import Named, Read, as_text, integer, key, nested, number, text
from jobmanager.model.vc import vc_key


def _as_url(value: Any) -> str:
    """The message leaves the value out: a webhook's URL is often its secret."""
    url = as_text(value, 4096).strip()
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or "@" in parts.netloc:
        raise ValueError("must be an http:// or https:// URL, with no user or password in it")
    return url


@dataclass(frozen=True, kw_only=True)
class Notifier:
    """Spelt as DLWorkspace spells this section."""

    cluster: str = key("cluster", text(), "")
    alertmanager_url: str = key("alert-manager-url", Read(_as_url), "")
    webhook_url: str = key("webhook-url", Read(_as_url, secret=True), "")
    webhook_token_file: str = key("webhook-token-file", text(), "")
    limit_warning: float = key("limit-warning-minutes", number(), 15.0)


@dataclass(frozen=True, kw_only=True)
class IdleLimit:
    warn_after: float = key("warnAfterMinutes", number())
    pause_after: float | None = key("pauseAfterMinutes", number(), None)


@dataclass(frozen=True, kw_only=True)
class IdleGpus:
    prometheus_url: str = key("prometheusUrl", Read(_as_url))
    metric: str = key("metric", text(), "DCGM_FI_DEV_GPU_UTIL")
    below: float = key("idleBelow", number(), 1.0)
    every: int = key("everySeconds", integer(1, 3600), 60)
    vcs: Mapping[str, IdleLimit] = key("vcs", Named(nested(IdleLimit)), {})

    def limit_of(self, vc: str) -> IdleLimit | None:
        by_vc = {vc_key(name): limit for name, limit in self.vcs.items()}
        return by_vc.get(vc_key(vc)) or by_vc.get("*")


@dataclass(frozen=True, kw_only=True)
class Operations:
    http_port: int | None = key("httpPort", integer(1, 65535), None)
    http_address: str = key("httpAddress", text(), "127.0.0.1")
    notifier: Notifier = key("notifier", nested(Notifier), Notifier())
    idle_gpus: IdleGpus | None = key("idleGpus", nested(IdleGpus), None)
