"""Prints what the daemon has stored of a job's output."""

import base64
import re
import sys
import time
from dataclasses import dataclass, field

import click

from jobmanager.cli.common import note, printable
from jobmanager.cli.session import POLL_SECONDS, Session, job_argument, with_session
from jobmanager.cli.summary import headline, in_attempt, role_of, roles_of, why
from jobmanager.model.errors import Outage
from jobmanager.model.job import ENDED, Job
from jobmanager.model.logs import GAP, Reach
from jobmanager.model.schema import Invalid, shown
from jobmanager.store.database import Row

# A job's status can be written before its last lines are.
LAST_LINES_SECONDS = 10.0
COLOUR = re.compile(r"(\x1b\[[0-9;]*m)")
TITLE = re.compile(rb"\s*(end of )?logs from pod: (\S+)\s*")
RULE = re.compile(rb"={20,}\s*")


@click.command()
@job_argument()
@click.option("--follow", "-f", is_flag=True, help="Go on until the job ends.")
@click.option("--tail", type=click.IntRange(0), metavar="N", help="Start with each pod's last N lines.")
@click.option("--pod", metavar="NAME", help="Only this pod; the job's id may be left off, as in worker0.")
@click.option("--role", metavar="NAME", help="Only the pods of this role.")
@click.option("--attempt", type=click.IntRange(0), metavar="N", help="Not the newest attempt, but this one.")
@with_session
def logs(
    session: Session,
    job_id: str,
    follow: bool,
    tail: int | None,
    pod: str | None,
    role: str | None,
    attempt: int | None,
) -> None:
    """Print the end of a job's output. The files in /job/logs have all of it."""
    job = session.reports.job(job_id)
    roles = [each.name for each in roles_of(job)]
    if role and role.lower() not in roles:
        raise Invalid(f"job {job.id} has no role {shown(role)}; its roles are {', '.join(roles)}")
    if attempt and attempt > job.attempt:
        raise Invalid(f"job {job.id} has had {job.attempt} attempts")
    if pod and not {pod, f"{job.id}-{pod}"} & _pods(session, job):
        raise Invalid(f"job {job.id} has no pod {shown(pod)}; `jobmanager show` lists its pods")
    printer = LogPrinter(session, job.id, tail=tail, pod=pod, role=role and role.lower(), attempt=attempt)
    if follow:
        printer.follow()
    elif not printer.print_news(job):
        note(f"No output is stored; the job is {job.status}.")


def _pods(session: Session, job: Job) -> set[str]:
    stored = {pod for _, pod in session.reports.log_versions(job)}
    stored = stored or set(portal_sections(session.reports.portal_log(job), job.id))
    return stored.union(*(role.pod_names(job.id) for role in roles_of(job)))


@dataclass
class LogPrinter:
    session: Session
    job_id: str
    tail: int | None = None
    pod: str | None = None
    role: str | None = None
    attempt: int | None = None
    to_stderr: bool = False
    _first_attempt: int | None = None
    _versions: dict[tuple[int, str], Row] = field(default_factory=dict)
    _printed: dict[tuple[int, str], list[bytes]] = field(default_factory=dict)

    def follow(self) -> Job:
        """Print output, and changes of status, until the job ends."""
        said, give_up_at = "", float("inf")
        while True:
            try:
                job = self.session.reports.job(self.job_id)
                self.print_news(job)
            except Outage as outage:
                state = str(outage)
            else:
                state = _state_of(job)
                if job.status in ENDED or (self.attempt is not None and job.attempt > self.attempt):
                    give_up_at = min(give_up_at, time.monotonic() + LAST_LINES_SECONDS)
                    if self._has_last_lines(job) or time.monotonic() > give_up_at:
                        note(f"[{state}]")
                        return job
                    state = said
            if state != said:
                note(f"[{state}]")
                said = state
            time.sleep(POLL_SECONDS)

    def print_news(self, job: Job) -> bool:
        """Return whether the job has any output of the kind asked for."""
        reports = self.session.reports
        versions = reports.log_versions(job)
        if self._first_attempt is None:
            newest = max((attempt for attempt, _ in versions), default=0)
            self._first_attempt = job.attempt if in_attempt(job) else newest
        for place, version in versions.items():
            if self._wanted(job, *place) and self._versions.get(place) != version:
                self._print(job, place, reports.log(job, *place))
                self._versions[place] = version
        if not versions and not job.attempt:
            for pod, text in portal_sections(reports.portal_log(job), job.id).items():
                if self._wanted(job, 0, pod):
                    self._print(job, (0, pod), text)
        self.tail = None
        return any(self._printed.values())

    def _wanted(self, job: Job, attempt: int, pod: str) -> bool:
        return (
            (attempt >= (self._first_attempt or 0) if self.attempt is None else attempt == self.attempt)
            and self.pod in (None, pod, pod.removeprefix(f"{job.id}-"))
            and (not self.role or self.role == role_of(job, pod))
        )

    def _has_last_lines(self, job: Job) -> bool:
        if any(row["reach"] == Reach.OPEN for (n, _), row in self._versions.items() if n == job.attempt):
            return False
        # A pod that never started has no log, so one that is missing is awaited only for a moment.
        expected = {(job.attempt, pod) for role in job.progress.roles for pod in role.pod_names(job.id)}
        missing = any(self._wanted(job, *place) for place in expected - self._versions.keys())
        return not missing or self.session.reports.now() > job.changed_at + 2

    def _print(self, job: Job, place: tuple[int, str], text: bytes) -> None:
        lines = re.findall(rb"[^\n]*\n", text if text.endswith(b"\n") or not text else text + b"\n")
        news = unseen(self._printed.get(place, []), lines)
        self._printed[place] = lines
        several = not self.pod and sum(role.count for role in roles_of(job)) > 1
        prefix = f"[{place[1].removeprefix(f'{job.id}-')}] ".encode() if several else b""
        start = 0 if self.tail is None else max(len(news) - self.tail, 0)
        output = b"".join(prefix + line for line in news[start:])
        stream = sys.stderr if self.to_stderr else sys.stdout
        click.echo(for_terminal(output) if stream.isatty() else output, stream, nl=False)


def _state_of(job: Job) -> str:
    reason = headline(why(job.status, job.error, job.detail))
    return reason if reason.startswith(job.status) else ": ".join(filter(None, (job.status, reason)))


def unseen(before: list[bytes], now: list[bytes]) -> list[bytes]:
    """What a tail has gained. It loses lines at its start, and its last line may have been rewritten."""
    settled = before[:-1]
    for dropped in range(max(len(settled), 1)):
        start = int(dropped > 0 and now[:1] == [GAP])
        end = start + len(settled) - dropped
        if now[start:end] == settled[dropped:]:
            return now[end + 1 :] if before and now[end : end + 1] == before[-1:] else now[end:]
    return now


def for_terminal(output: bytes) -> str:
    """Colours pass. Nothing else that a terminal obeys does: the reader may not be the job's author."""
    parts = COLOUR.split(output.decode(errors="replace"))
    text = "".join(part if place % 2 else printable(part) for place, part in enumerate(parts))
    return text + ("\x1b[0m" if len(parts) > 1 else "")


def portal_sections(encoded: str, job_id: str) -> dict[str, bytes]:
    """Each pod's output in a `jobLog` that DLWorkspace's own manager wrote."""
    try:
        text = base64.b64decode("".join(encoded.split()), validate=True)
    except ValueError:
        text = encoded.encode()
    sections: dict[str, list[bytes]] = {}
    current: list[bytes] = []
    for line in text.splitlines(keepends=True):
        if title := TITLE.fullmatch(line):
            current = [] if title[1] else sections.setdefault(title[2].decode(errors="replace"), [])
        elif not RULE.fullmatch(line):
            current.append(line)
    return {pod: b"".join(lines) for pod, lines in sections.items()} or {job_id: text}
