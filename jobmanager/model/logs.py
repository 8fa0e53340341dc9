"""The tail of a pod's output: how reads that overlap are joined, and how the portal wants it laid out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

MAX_LINES = 2000
MAX_LINE_BYTES = 16 * 1024
MAX_POD_BYTES = 256 * 1024
# Every UPDATE of a row copies its log into MySQL's binary log twice.
MAX_ROW_BYTES = 512 * 1024

GAP = b"[jobmanager: lines are missing here; the files in /job/logs have them all]\n"
BANNER = "=" * 60 + "\n"


class Line(NamedTuple):
    # RFC 3339 with nine decimals, so that text order is time order.
    stamp: str
    text: bytes


class Reach(StrEnum):
    OPEN = "open"
    COMPLETE = "complete"
    # The pod has gone, and its last lines could not be read.
    CUT = "cut"


@dataclass(frozen=True, slots=True)
class Tail:
    text: bytes = b""
    # The last line's stamp, and how many stored lines have it.
    stamp: str = ""
    ties: int = 0
    reach: Reach = Reach.OPEN

    def extended(self, lines: Sequence[Line], lost_before: bool = False) -> "Tail":
        """Add a read that starts at or before our last line. If it does not, mark the gap."""
        stamps = [line.stamp for line in lines]
        if not lines or (stamps[-1], stamps.count(stamps[-1])) < (self.stamp, self.ties):
            return self
        if self.stamp in stamps:
            # Our last line is taken anew, since it may have been unfinished.
            last = min(stamps.index(self.stamp) + self.ties, len(lines)) - 1
            kept, fresh = self.text[: self.text.rfind(b"\n", 0, -1) + 1], lines[last:]
        else:
            kept = self.text + GAP if self.stamp or lost_before else self.text
            fresh = [line for line in lines if line.stamp > self.stamp]
        text = last_part(kept + b"".join(line.text for line in fresh), MAX_POD_BYTES)
        return Tail(text, stamps[-1], stamps.count(stamps[-1]), self.reach)


def as_shown(raw: bytes) -> bytes:
    """One line as a terminal leaves it: a progress bar's last state only."""
    return raw.rstrip(b"\r\n").rpartition(b"\r")[2][-MAX_LINE_BYTES:] + b"\n"


def last_part(text: bytes, limit: int) -> bytes:
    if len(text) <= limit and text.count(b"\n") <= MAX_LINES + 1:
        return text
    end = text[-max(limit - len(GAP), 1) :]
    whole_lines = end[end.find(b"\n", 0, -1) + 1 :] if len(end) < len(text) else end
    return GAP + b"".join(whole_lines.splitlines(keepends=True)[-MAX_LINES:])


class PodLog(NamedTuple):
    attempt: int
    pod: str
    tail: Tail

    @property
    def text(self) -> bytes:
        return self.tail.text + (GAP if self.tail.reach is Reach.CUT else b"")


def portal_log(logs: Iterable[PodLog]) -> str:
    """Each pod's tail between banners, within MAX_ROW_BYTES. Short logs leave their share to long ones."""
    with_text = [log for log in logs if log.text]
    several_attempts = len({log.attempt for log in with_text}) > 1
    room, sections = MAX_ROW_BYTES, {}
    for place, log in enumerate(sorted(with_text, key=lambda log: len(log.text))):
        title = f"logs from pod: {log.pod}" + (f" (attempt {log.attempt})" if several_attempts else "")
        head, foot = f"{BANNER}{title}\n{BANNER}", f"{BANNER}end of {title}\n{BANNER}"
        share = max(room // (len(with_text) - place) - len(head) - len(foot), 256)
        # Cut after decoding, since a replacement character is three bytes.
        body = last_part(log.text.decode(errors="replace").encode(), share).decode(errors="ignore")
        if (size := len(head) + len(body.encode()) + len(foot)) <= room:
            sections[log.attempt, log.pod], room = head + body + foot, room - size
    return "".join(sections[place] for place in sorted(sections))
