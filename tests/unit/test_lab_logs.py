import re
import time

import pytest

from lab.simulated.logs import MAX_RECORD_BYTES, Log, Query

LONG = b"x" * (MAX_RECORD_BYTES + 5)
STAMP = re.compile(rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9}Z ")

CASES = {
    "bytes pass untouched": (b"\xff\x00a\rb\n\n", "", b"\xff\x00a\rb\n\n"),
    "CRLF becomes LF": (b"a\r\n", "", b"a\n"),
    "an unfinished line is not shown": (b"a\nb", "", b"a\n"),
    "unless it fills a record": (LONG, "", LONG[:MAX_RECORD_BYTES]),
    "a long line has one timestamp": (LONG + b"\nb\n", "timestamps=true", b"T " + LONG + b"\nT b\n"),
    "the tail counts records": (LONG + b"\nb\n", "tailLines=2", b"xxxxx\nb\n"),
    "a tail of none": (b"a\n", "tailLines=0", b""),
    "the limit counts timestamps": (b"abcdef\n", "timestamps=true&limitBytes=33", b"T ab"),
    "since the past": (b"a\n", "sinceTime=2001-01-01T00%3A00%3A00Z", b"a\n"),
    "since the future": (b"a\n", "sinceTime=2200-01-01T00%3A00%3A00Z", b""),
}


@pytest.mark.parametrize("case", CASES)
def test_reading(case):
    written, query, expected = CASES[case]
    log = Log()
    log.write(written)
    assert STAMP.sub(b"T ", b"".join(log.read(Query.parse(query)))) == expected


def test_a_follower_crosses_a_rotation_and_a_later_reader_does_not():
    log = Log()
    log.write(b"one\n")
    follower = log.read(Query(follow=True, since=time.time() - 60))
    assert next(follower) == b"one\n"
    log.write(b"two\n")
    log.rotate()
    log.write(b"three")
    log.close()
    assert b"".join(follower) == b"two\nthree"
    assert b"".join(log.read(Query())) == b"three"
