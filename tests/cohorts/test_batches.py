"""A cohort that is linked in batches is the one that is linked whole."""

from datetime import date

import pandas as pd
import pytest

import oncotriage
from oncotriage.cohorts.batches import batches
from oncotriage.storage.workspace import Workspace
from oncotriage.tasks.follow_up import OutcomeGaps
from oncotriage.tasks.ingest.extracts import open_tables
from oncotriage.tasks.nightly.arrivals import read_feeds
from tests.support import LINKED_STUDY, linked_workspace

AS_OF = date(2025, 1, 1)


def assert_same_rows(ours, expected):
    pd.testing.assert_frame_equal(ours.events, expected.events)
    assert (ours.features, ours.kinds, ours.flow()) == (expected.features, expected.kinds, expected.flow())


def days_of_rows(cohort):
    return {
        use: [sorted(rows.days[start:stop]) for start, stop in zip(rows.start, rows.stop, strict=True)]
        for use, rows in cohort.row_days.items()
    }


def assert_batches_change_nothing(folder, monkeypatch, size):
    workspace, gaps = Workspace.open(folder), OutcomeGaps()
    with open_tables(workspace, workspace.study()) as tables:
        whole = gaps.cohort(workspace, tables, AS_OF)
        monkeypatch.setattr("oncotriage.cohorts.batches.EVENTS_A_BATCH", size)
        everyone, eligible = gaps.everyone_and_eligible(workspace, tables, AS_OF, for_holds=True)
    assert len(batches(len(whole))) > 2
    expected = whole.take(whole.eligible)
    assert_same_rows(everyone, whole)
    assert_same_rows(eligible, expected)
    for view in ("measured", "on_the_day") if expected.on_the_day else ("measured",):
        for part, columns in vars(getattr(expected, view)).items():
            found = pd.DataFrame(getattr(getattr(eligible, view), part))
            pd.testing.assert_frame_equal(found, pd.DataFrame(columns), check_like=part != "values")
    pd.testing.assert_frame_equal(pd.DataFrame(eligible.sampled), pd.DataFrame(expected.sampled))
    assert days_of_rows(eligible) == days_of_rows(expected)
    return eligible


@pytest.mark.parametrize("example", ["referrals", "histories"])
def test_an_example_is_the_same_in_batches(tmp_path, monkeypatch, example):
    oncotriage.init(tmp_path / "study", example, scale=0.02)
    eligible = assert_batches_change_nothing(tmp_path / "study", monkeypatch, 200)
    assert len(eligible) > 100 and eligible.sampled and bool(eligible.row_days) == (example == "histories")


def test_a_label_or_a_fault_that_one_batch_has_survives_the_join(tmp_path, monkeypatch):
    referrals = "\n".join(f"R{n},P{n},2015-06-{15 + n},60" for n in range(3))
    labs = "P0,2015-06-15,DIP,trace\nP1,2015-06-16,HB,9999\nP2,2015-06-17,DIP,clear\nP2,2015-06-17,HB,120"
    linked_workspace(tmp_path, LINKED_STUDY, referrals=referrals, labs=labs)
    measured = assert_batches_change_nothing(tmp_path, monkeypatch, 1).measured
    assert measured.values["dip"].categories.tolist() == ["clear", "trace"]
    assert (measured.faults["hb"] > 0).tolist() == [False, True, False]


def test_scores_are_the_same_in_batches(workspace, tmp_path, monkeypatch):
    whole = oncotriage.score(out=tmp_path / "whole.csv", workspace=workspace)
    monkeypatch.setattr("oncotriage.cohorts.batches.EVENTS_A_BATCH", whole["rows"] // 3)
    oncotriage.score(out=tmp_path / "batches.csv", workspace=workspace)
    assert (tmp_path / "batches.csv").read_bytes() == (tmp_path / "whole.csv").read_bytes()


def test_a_feed_is_the_same_a_few_tests_at_a_time(workspace, monkeypatch):
    opened = Workspace.open(workspace)
    with open_tables(opened, opened.study()) as tables:
        cohort = OutcomeGaps().cohort(opened, tables, AS_OF)

        def results():
            feeds = read_feeds(tables, cohort, 17_000, 18_000)
            return {
                name: pd.DataFrame({"day": each.day, "sample": each.sample, "value": each.value}).to_csv()
                for feed in feeds
                for name, each in feed.inputs.items()
            }

        whole = results()
        monkeypatch.setattr("oncotriage.tasks.nightly.arrivals._RESULTS_AT_ONCE", 5000)
        assert results() == whole and whole["hb"].count("\n") > 100
