from tests.chaos.checker import RULES
from tests.chaos.faults import TARGETS
from tests.chaos.soak import soak


def test_a_short_run_breaks_no_rule(tmp_path):
    counts, violations = soak(tmp_path, jobs=80, seconds=20, seed=1)
    assert not any(violations.values()), violations
    assert counts["jobs finished"] and counts["jobs killed"] and counts["pods started"]


def test_the_checker_finds_every_kind_of_planted_bug(tmp_path):
    _, violations = soak(tmp_path, jobs=50, seconds=1, seed=1, spare=TARGETS, patience=8, broken=True)
    assert [rule for rule in RULES if not violations[rule]] == []
