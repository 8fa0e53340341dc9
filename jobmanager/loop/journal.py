"""The operator's log: one line for each thing that happened, and nothing while nothing does."""

import json
import logging
import re
import sys
import time
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime

from jobmanager.lifecycle.causes import Blame
from jobmanager.lifecycle.plan import Write
from jobmanager.model.errors import Outage
from jobmanager.model.job import ACTIVE, Job, Status

log = logging.getLogger(__name__)

FIELDS = ("job", "user", "vc", "old", "new", "attempt")
MAX_LINE = 1500
# A service must have been well for this long before it is called well.
CALM_SECONDS = 12.0


class TextLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        facts = vars(record)
        who = "".join(f"{name}={_word(facts[name])} " for name in ("job", "user") if name in facts)
        move = f"{facts['old']} -> {facts['new']}: " if facts.get("old") != facts.get("new") else ""
        # Users' text must not forge a line, or reach the terminal as an escape sequence.
        message = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in record.getMessage()[:MAX_LINE])
        line = f"{_stamp(record)} {record.levelname:<7} {who}{move}{message}"
        return f"{line}\n{self.formatException(record.exc_info)}" if record.exc_info else line


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {"time": _stamp(record), "level": record.levelname, "message": record.getMessage()[:MAX_LINE]}
        entry |= {name: vars(record)[name] for name in FIELDS if name in vars(record)}
        return json.dumps(
            entry | ({"trace": self.formatException(record.exc_info)} if record.exc_info else {})
        )


def start_logging(log_format: str) -> None:
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(JsonLines() if log_format == "json" else TextLines())
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    logging.getLogger("jobmanager").setLevel(logging.INFO)
    # It repeats what we report ourselves.
    logging.getLogger("websocket").setLevel(logging.CRITICAL)


def about(job: Job) -> dict[str, object]:
    return {"job": job.id, "user": job.user, "vc": job.vc}


def log_write(before: Job, write: Write) -> None:
    after = write.after
    if write.why or after.status is not before.status:
        bad = after.status is Status.ERROR or (write.ended and write.ended.blame == Blame.CLUSTER)
        facts = about(after) | {"old": before.status, "new": after.status, "attempt": after.attempt}
        log.log(logging.WARNING if bad else logging.INFO, "%s", write.why or "its pods changed", extra=facts)


def log_summary(jobs: Iterable[Job], gpus_in_use: int, gpus: int, standing_by_for: str | None) -> None:
    counts = Counter(job.status for job in jobs)
    by_status = ", ".join(
        f"{counts[status]} {status}" for status in Status if status in ACTIVE and counts[status]
    )
    role = f"; standing by for {standing_by_for}" if standing_by_for else ""
    log.info("summary: %s; %d of %d GPUs in use%s", by_status or "no active jobs", gpus_in_use, gpus, role)


class Outages:
    """Says once that a service is away, and once that it is back."""

    def __init__(self) -> None:
        # By service: when it was first, and last, seen failing.
        self._failing: dict[str, tuple[float, float]] = {}

    @property
    def services(self) -> list[str]:
        """Those that are away. Any thread may ask."""
        return list(self._failing)

    def note(self, outage: Outage) -> None:
        now = time.monotonic()
        if outage.service not in self._failing:
            log.error("%s; jobs keep running, and no retry is spent", outage)
        self._failing[outage.service] = self._failing.get(outage.service, (now, now))[0], now

    def review(self) -> None:
        for service, (first, last) in list(self._failing.items()):
            if time.monotonic() - last > CALM_SECONDS:
                del self._failing[service]
                log.info("%s is back; it was away for about %.0f s", service, max(last - first, 1))


def _stamp(record: logging.LogRecord) -> str:
    return datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def _word(value: str) -> str:
    return value if re.fullmatch(r"[!#-~]+", value) else json.dumps(value)
