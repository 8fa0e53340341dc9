import json
import logging
import random

import pytest

from jobmanager.loop.journal import JsonLines, TextLines
from jobmanager.model.logs import GAP, MAX_POD_BYTES, MAX_ROW_BYTES, Line, PodLog, Tail, as_shown, portal_log


def line(number, stamp=None):
    return Line(f"2030-01-01T00:00:00.{number if stamp is None else stamp:09}Z", b"%d\n" % number)


@pytest.mark.parametrize("seed", range(50))
def test_overlapping_reads_give_each_line_once(seed):
    chance = random.Random(seed)
    stamps = sorted(chance.choices(range(1, 60), k=100))
    lines = [line(number, stamp) for number, stamp in enumerate(stamps)]
    tail = Tail()
    for end in [*chance.choices(range(1, 100), k=15), 100]:
        # A read starts at a stamp no later than the last one stored, and may break anywhere.
        since = chance.choice([each.stamp for each in lines if each.stamp <= tail.stamp] or [""])
        tail = tail.extended([each for each in lines[:end] if each.stamp >= since])
    assert tail.text == b"".join(each.text for each in lines)


def test_a_read_that_does_not_overlap_marks_the_gap():
    assert Tail().extended([line(1)]).extended([line(5)]).text == b"1\n" + GAP + b"5\n"


def test_an_unfinished_line_is_completed():
    tail = Tail().extended([line(1), Line(line(2).stamp, b"loa\n")])
    assert tail.extended([Line(line(2).stamp, b"loaded\n")]).text == b"1\nloaded\n"


def test_a_progress_bar_keeps_its_last_state():
    assert as_shown(b"10%\r50%\r100%\r\n") == b"100%\n"


def test_a_long_log_keeps_its_end_and_says_so():
    tail = Tail().extended([line(number) for number in range(5000)])
    assert tail.text == GAP + b"".join(b"%d\n" % number for number in range(3000, 5000))
    wide = Tail().extended([Line(line(number).stamp, b"x" * 999 + b"\n") for number in range(1000)])
    assert wide.text.startswith(GAP + b"x" * 999)
    assert len(wide.text) <= MAX_POD_BYTES


@pytest.mark.parametrize("pods", [1, 3, 300, 4096])
def test_the_row_stays_within_its_cap_whatever_the_bytes(pods):
    noise = Tail((b"\xff" * 99 + b"\n") * (2000 if pods < 9 else 20) + b"the end\n")
    text = portal_log(PodLog(1, f"pod-{number}", noise) for number in range(pods))
    assert len(text.encode()) <= MAX_ROW_BYTES
    assert text.count("the end\n") >= min(pods, 300)


def test_users_text_cannot_forge_a_line_of_the_operators_log():
    facts = {"msg": "a\nERROR \x1b[2J", "job": "first job", "user": "u", "old": "queued", "new": "error"}
    record = logging.makeLogRecord(facts | {"levelname": "INFO"})
    assert TextLines().format(record).endswith(r'job="first job" user=u queued -> error: a\nERROR \x1b[2J')
    assert json.loads(JsonLines().format(record))["message"] == facts["msg"]
