"""A container's log as containerd stores it and as the kubelet reads it."""

import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple
from urllib.parse import parse_qsl

MAX_RECORD_BYTES = 16 * 1024  # containerd stores a longer line as several records
NANOSECONDS = 10**9


class Record(NamedTuple):
    nanoseconds: int
    text: bytes

    @property
    def timestamp(self) -> bytes:
        seconds, fraction = divmod(self.nanoseconds, NANOSECONDS)
        return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(seconds))}.{fraction:09}Z ".encode()


@dataclass(frozen=True)
class Query:
    timestamps: bool = False
    follow: bool = False
    since: float = 0
    tail_lines: int | None = None
    limit_bytes: int | None = None

    @classmethod
    def parse(cls, text: str) -> "Query":
        fields = dict(parse_qsl(text))
        since = time.time() - int(fields["sinceSeconds"]) if "sinceSeconds" in fields else 0
        return cls(
            timestamps=fields.get("timestamps") == "true",
            follow=fields.get("follow") == "true",
            since=datetime.fromisoformat(fields["sinceTime"]).timestamp() if "sinceTime" in fields else since,
            tail_lines=int(fields["tailLines"]) if "tailLines" in fields else None,
            limit_bytes=int(fields["limitBytes"]) if "limitBytes" in fields else None,
        )


class Log:
    def __init__(self) -> None:
        self._file: list[Record] = []
        self._unfinished = b""
        self._closed = False
        self._changed = threading.Condition()

    def write(self, data: bytes) -> None:
        """An unfinished line stays unseen until it ends, fills a record, or the container exits."""
        with self._changed:
            *lines, last = (self._unfinished + data).split(b"\n")
            for line in lines:
                self._store(self._store_full_records(line.removesuffix(b"\r")) + b"\n")
            self._unfinished = self._store_full_records(last)
            self._changed.notify_all()

    def rotate(self) -> None:
        """The kubelet serves only the newest file."""
        with self._changed:
            self._file = []
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            if self._unfinished:
                self._store(self._unfinished)
            self._unfinished, self._closed = b"", True
            self._changed.notify_all()

    def read(self, query: Query) -> Iterator[bytes]:
        room, at_line_start = query.limit_bytes, True
        for records in self._batches(query):
            output = bytearray()
            for record in records:
                if record.nanoseconds >= query.since * NANOSECONDS:
                    output += (
                        record.timestamp + record.text if query.timestamps and at_line_start else record.text
                    )
                at_line_start = record.text.endswith(b"\n")
                if room is not None and len(output) >= room:
                    yield bytes(output[:room])
                    return
            if room is not None:
                room -= len(output)
            if output:
                yield bytes(output)

    def _batches(self, query: Query) -> Iterator[list[Record]]:
        file = self._file
        position = 0 if query.tail_lines is None else max(0, len(file) - query.tail_lines)
        while True:
            with self._changed:
                while query.follow and position == len(file) and file is self._file and not self._closed:
                    self._changed.wait()
                records, position = file[position:], len(file)
                finished = not query.follow or (self._closed and file is self._file)
                if file is not self._file:
                    file, position = self._file, 0
            yield records
            if finished:
                return

    def _store_full_records(self, text: bytes) -> bytes:
        starts = range(0, max(len(text), 1), MAX_RECORD_BYTES)
        for start in starts[:-1]:
            self._store(text[start : start + MAX_RECORD_BYTES])
        return text[starts[-1] :]

    def _store(self, text: bytes) -> None:
        self._file.append(Record(time.time_ns(), text))
