"""A blank date of follow-up is no negative, unless that is how the column marks those who stayed."""

import pytest

import oncotriage
from oncotriage.errors import UserError
from oncotriage.stats.outcome import CENSORED, COMPETING, EVENT, UNKNOWN
from tests.cohorts.test_follow_up import STILL_FOLLOWED, built, dated, fates, rejected

UNKNOWN_BLANK = "last_seen: blank, where most of the followed have a date"
KEPT_BLANK = "last_seen: blank, taken as not lost to follow-up"


def alike(name, count, diagnosed=None, last_seen=None):
    return {f"{name}{number}": (diagnosed, last_seen, None) for number in range(count)}


def test_a_blank_is_unknown_where_the_followed_have_a_date(tmp_path):
    patients = {
        "blank": (None, None, None),
        "zeros": (None, "0000-00-00", None),
        "blank_case": (40, None, None),
        "died": (None, None, 30),
        "open_ended": (None, "9999-12-31", None),
    }
    found = fates(built(dated(tmp_path, patients | alike("seen", 40, last_seen=400))))
    assert [found[name][1] for name in patients] == [UNKNOWN, UNKNOWN, UNKNOWN, COMPETING, CENSORED]
    checked = oncotriage.check(tmp_path)
    counts = checked["tables"]["referrals"]
    assert (counts["blanked"], counts["changes"]) == ({UNKNOWN_BLANK: 3}, {KEPT_BLANK: 1})
    assert counts["columns"]["last_seen"]["blank"] == "unknown"
    assert rejected(checked) == [[row, f"{UNKNOWN_BLANK} (outcome left unknown)"] for row in (2, 3, 4)]


def test_a_blank_date_of_leaving_is_still_followed_and_is_counted(tmp_path):
    patients = alike("stays", 30) | alike("left_early", 50, last_seen=20) | alike("left", 12, last_seen=400)
    assert fates(built(dated(tmp_path, patients)))["stays0"] == (100, CENSORED)
    counts = oncotriage.check(tmp_path)["tables"]["referrals"]
    assert (counts["blanked"], counts["changes"]) == ({}, {KEPT_BLANK: 30})
    assert counts["columns"]["last_seen"]["blank"] == "still followed"


@pytest.mark.parametrize(
    ("blanks", "fault", "cause"),
    [(alike("blank", 100), "max_rejected", CENSORED), (alike("blank", 25, 40), "would understate", EVENT)],
    ids=["many", "just the cases"],
)
def test_unknown_blanks_that_matter_stop_a_run_until_they_are_settled(tmp_path, blanks, fault, cause):
    patients = blanks | alike("seen", 300, last_seen=400)
    (stop,) = (stop for stop in oncotriage.check(dated(tmp_path / "a", patients))["stops"] if fault in stop)
    assert "last_seen" in stop and '{"": "9999-12-31"}' in stop
    with pytest.raises(UserError, match=fault):
        oncotriage.cohort(tmp_path / "cohort.csv", tmp_path / "a")
    settled = oncotriage.load_cohort(dated(tmp_path / "b", patients, STILL_FOLLOWED))
    assert settled.set_index("patient")["outcome_cause"]["blank0"] == cause


def test_a_study_can_say_that_a_blank_is_unknown(tmp_path):
    study = STILL_FOLLOWED.replace('"9999-12-31"', "unknown")
    assert fates(built(dated(tmp_path, alike("blank", 3), study)))["blank0"][1] == UNKNOWN
