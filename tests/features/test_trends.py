"""Trends, against a slow and obvious version and against cases worked by hand."""

import math
from datetime import date, datetime, timedelta
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oncotriage
from oncotriage.cohorts.building import build_cohort
from oncotriage.cohorts.features.interface import PatientRow
from oncotriage.errors import UserError
from oncotriage.examples import histories, referrals
from oncotriage.examples.index import example_files
from oncotriage.parsing.values import Note
from oncotriage.storage.workspace import Workspace
from oncotriage.tasks.ingest.extracts import open_tables
from tests.support import LINKED_STUDY, linked_workspace, write_workspace

INDEX = datetime(2015, 6, 15)
STATISTICS = ("slope", "change", "min", "max", "count", "days_since")
NEAREST = "{nearest: labs, days: [-90, 14]}"
NAN = math.nan


def linked(folder, kinds=None):
    workspace = Workspace.open(folder)
    with open_tables(workspace, workspace.study(), kinds) as tables:
        return build_cohort(tables, date(2025, 1, 1), strict=False)


def trends(folder, labs, entry="{trend: labs, days: [-730, 0], codes: hb}", table="", kinds=None):
    study = LINKED_STUDY.replace(NEAREST, entry).replace("value: result", f"value: result{table}")
    return linked(linked_workspace(folder, study, labs=labs), kinds)


def six(cohort, test="hb", row=0):
    return [cohort.measured.values[f"{test}_{each}"][row] for each in STATISTICS]


def slowly(results, window, baseline, slope_days):
    """`results` are (day, known, value or None if it cannot be read). In exact fractions, from the definitions."""
    seen = [(day, value) for day, known, value in results if window[0] <= day <= window[1] and known <= 0]
    read = [(day, value) for day, value in seen if value is not None]
    if any(value is None and all(day >= other for other, _ in read) for day, value in seen):
        return [NAN] * 6, "fault"
    days = sorted({day for day, _ in read})
    if not days:
        return [NAN, NAN, NAN, NAN, 0, NAN], None
    means = [Fraction(sum(v for d, v in read if d == day), sum(d == day for d, _ in read)) for day in days]
    slope = change = NAN
    if days[-1] - days[0] >= slope_days:
        pairs = [(a, b) for a in range(len(days)) for b in range(a)]
        rise = sum((days[a] - days[b]) * (means[a] - means[b]) for a, b in pairs)
        slope = 365.25 * rise / sum((days[a] - days[b]) ** 2 for a, b in pairs)
    if len(days) > 1:
        change = means[-1] - (means[0] if baseline == "first" else sum(means[:-1]) / (len(days) - 1))
    values = [value for _, value in read]
    found = [slope, float(change), min(values), max(values), len(days), -days[-1]]
    return found, "partial" if len(read) < len(seen) else None


DAYS = st.sampled_from([-401, -400, -399, -31, -30, -29, -1, 0, 1, 30]) | st.integers(-450, 40)
RESULT = st.tuples(DAYS, st.sampled_from([0, 0, 1, 45]), st.integers(60, 190) | st.sampled_from([120, None]))


@settings(max_examples=10)
@given(
    patients=st.lists(st.lists(st.tuples(st.sampled_from(["hb", "plt"]), RESULT), max_size=12), min_size=25),
    window=st.sampled_from([(-400, 0), (-400, -30), (-60_000, 0)]),
    baseline=st.sampled_from(["first", "mean"]),
    slope_days=st.sampled_from([1, 30, 370]),
)
def test_both_linkers_equal_the_obvious_version(tmp_path_factory, patients, window, baseline, slope_days):
    """Each patient is referred twice, 30 days apart."""
    labs = [
        (f"P{number}", time, time + timedelta(wait), code, "?7" if value is None else value)
        for number, results in enumerate(patients)
        for hour, (code, (day, wait, value)) in enumerate(results)
        for time in [INDEX + timedelta(day, hours=hour)]
    ]
    events = [
        (f"{n}+{later}", f"P{n}", INDEX + timedelta(later), 60)
        for n in range(len(patients))
        for later in (0, 30)
    ]
    entry = (
        f"trend: labs, days: {list(window)}, codes: [hb, plt], baseline: {baseline}, slope_days: {slope_days}"
    )
    study = LINKED_STUDY.replace(NEAREST, f"{{{entry}}}").replace(
        "value: result", "value: result, available: known"
    )
    folder = write_workspace(
        linked_workspace(tmp_path_factory.mktemp("trends"), study),
        study,
        referrals=pd.DataFrame(events, columns=["referral_id", "patient_id", "referral_date", "age"]),
        labs=pd.DataFrame(labs, columns=["patient_id", "sample_date", "known", "test", "result"]),
    )
    cohort, study = linked(folder), Workspace.open(folder).study()
    for row, name in enumerate(cohort.events["id"]):
        number, later = map(int, name.split("+"))
        for test in ("hb", "plt"):
            own = [
                (d - later, d + wait - later, v) for code, (d, wait, v) in patients[number] if code == test
            ]
            expected, doubt = slowly(own, window, baseline, slope_days)
            assert six(cohort, test, row) == pytest.approx(expected, abs=1e-8, nan_ok=True)
            marks = {"fault": cohort.measured.faults, "partial": cohort.measured.partial}
            column = f"{test}_count"
            assert next((n for n, m in marks.items() if column in m and m[column][row]), None) == doubt

            rows = [
                PatientRow(day, "", value, Note.DOUBTFUL if value is None else Note.PLAIN)
                for day, known, value in sorted(own, key=lambda result: result[0])
                if window[0] <= day <= window[1] and known <= 0
            ]
            columns = [study.column(f"{test}_{each}") for each in STATISTICS]
            alone = [each.feature.link_one(each, {each.uses[0]: rows}) for each in columns]
            assert [each.value for each in alone] == pytest.approx(expected, abs=1e-8, nan_ok=True)
            assert (bool(alone[0].fault), alone[0].partial) == (doubt == "fault", doubt == "partial")


def test_a_fall_worked_by_hand_through_a_change_of_unit_and_of_name(tmp_path):
    labs = """
        P1,2013-06-15,HB,14.0 g/dL
        P1,2013-06-14,HB,180
        P1,2014-06-15,Hgb,130
        P1,2014-09-01,HB,haemolysed
        P1,2015-06-15,HB,120
        P1,2015-06-16,HB,60"""
    cohort = trends(tmp_path, labs)
    assert six(cohort) == pytest.approx([-10 * 365.25 / 365, -20, 120, 140, 3, 0])
    assert not (cohort.measured.faults or cohort.measured.partial or cohort.measured.past_limit)
    assert [cohort.kinds[name].unit for name in ("hb_slope", "hb_min", "hb_count")] == [
        "g/L a year",
        "g/L",
        None,
    ]


def test_results_a_day_apart_give_no_slope(tmp_path):
    cohort = trends(tmp_path, "P1,2015-06-10,hb,130\nP1,2015-06-11,hb,124")
    assert six(cohort) == pytest.approx([NAN, -6, 124, 130, 2, 4], nan_ok=True)


@pytest.mark.parametrize(("setting", "read"), [("", 0), (", below_limit: half", 2.5)])
def test_a_censored_result_is_read_as_elsewhere(tmp_path, setting, read):
    labs = "P1,2014-06-15,crp,<5\nP1,2015-06-01,crp,>200"
    cohort = trends(tmp_path, labs, "{trend: labs, days: [-730, 0], codes: crp}", setting)
    assert six(cohort, "crp")[1:4] == pytest.approx([200.0000002 - read, read, 200.0000002], rel=1e-12)


def test_results_count_as_they_stood_on_the_day(tmp_path):
    labs = """
        patient_id,sample_date,test,result,status,known
        P1,2014-01-01,hb,100,F,2014-01-01
        P1,2014-01-01,hb,140,C,2014-01-05
        P1,2014-06-01,hb,90,F,2014-06-01
        P1,2014-06-01,hb,,X,2014-06-02
        P1,2015-06-01,hb,125,F,2015-06-01
        P1,2015-06-01,hb,95,C,2015-06-16
        P1,2015-06-14,hb,85,F,2015-06-16"""
    cohort = trends(tmp_path, labs, table=", status: status, available: known")
    assert six(cohort)[1:] == [-15, 125, 140, 2, 14]


def test_a_table_with_a_column_for_each_test(tmp_path):
    study = LINKED_STUDY.replace(NEAREST, "{trend: labs, days: [-730, 0], codes: [hb, Marker]}")
    labs = "patient_id,sample_date,Hb (g/dL),MARKER\nP1,2014-06-15,13,4\nP1,2015-01-01,,9\nP1,2015-06-15,12,"
    cohort = linked(linked_workspace(tmp_path, study.replace(", code: test, value: result", ""), labs=labs))
    assert (six(cohort)[1:], six(cohort, "marker")[1:]) == ([-10, 120, 130, 2, 0], [5, 4, 9, 2, 165])


def test_a_test_outside_the_catalogue_keeps_the_unit_that_the_model_learnt(tmp_path):
    entry = "{trend: labs, days: [-730, 0], codes: marker, take: [change, count]}"
    learnt = trends(tmp_path, "P1,2014-06-15,marker,4 mg/L\nP1,2015-06-15,marker,5 mg/L", entry)
    later = trends(
        tmp_path, "P1,2014-06-15,marker,4000 ug/L\nP1,2015-06-15,marker,5000 ug/L", entry, "", learnt.kinds
    )
    assert learnt.measured.values["marker_change"] == 1
    assert later.measured.faults["marker_change"] == Note.WRONG_UNIT


def test_a_slopes_unit_is_not_taken_for_its_tests(tmp_path):
    entry = "{trend: labs, days: [-730, 0], codes: marker, take: [slope]}"
    results = "P1,2014-06-15,marker,4 mg/L\nP1,2015-06-15,marker,5 mg/L"
    kinds = trends(tmp_path, results, entry).kinds
    assert kinds["marker_slope"].unit == "mg/l a year"
    later = trends(tmp_path, results, entry, "", kinds)
    assert later.measured.values["marker_slope"] == pytest.approx(365.25 / 365)
    assert later.kinds == kinds


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("days: [-730, 7], codes: hb", "cannot reach past the index date"),
        ("days: [-730, 0]", "`codes` is missing"),
        ("days: [-730, 0], codes: [hb, haemoglobin]", "listed twice"),
        ("days: [-730, 0], codes: hb, take: [slop]", "'slope', 'change'"),
        ("days: [-30, 0], codes: hb, slope_days: 90", "too short for a slope"),
        ("days: [-730, 0], codes: neutrophil", "'neutrophil_count' is the name of a test"),
    ],
)
def test_a_bad_entry_is_named_with_its_line(tmp_path, entry, message):
    with pytest.raises(UserError, match=f"line 10: .*{message}"):
        trends(tmp_path, "", f"{{trend: labs, {entry}}}")


def test_labels_have_no_trend(tmp_path):
    with pytest.raises(UserError, match="'dipstick' in 'labs' holds labels"):
        trends(tmp_path, "P1,2015-01-01,dipstick,trace", "{trend: labs, days: [-730, 0], codes: dipstick}")


def test_check_warns_of_an_absent_test_and_of_histories_that_are_cut_short(tmp_path):
    trends(tmp_path, "P1,2015-01-01,hb,130", "{trend: labs, days: [-730, 0], codes: [hb, mvc]}")
    warnings = " ".join(oncotriage.check(tmp_path)["warnings"])
    assert "has no test 'mvc'" in warnings
    assert "starts after the windows of 100%" in warnings


def test_the_examples_histories_leave_its_other_features_alone_and_improve_its_model(tmp_path):
    cohorts = {}
    for name, example in {"referrals": referrals, "histories": histories}.items():
        example.write(tmp_path / name, scale=0.1, years=range(2015, 2018))
        (tmp_path / name / "study.yaml").write_bytes(example_files(name)["study.yaml"])
        cohorts[name] = linked(tmp_path / name)
    plain = cohorts["referrals"]
    pd.testing.assert_frame_equal(
        plain.measured.frame(), cohorts["histories"].measured.frame()[list(plain.measured.values)]
    )
    frame, losses = oncotriage.load_cohort(tmp_path / "histories"), []
    later = frame.query("split == 'validate'").dropna(subset="outcome")
    for features in (plain.features, cohorts["histories"].features):
        model = oncotriage.fit(frame, tmp_path / "histories", learners=["logistic"], features=features)
        risk = model.predict(later)["risk"]
        losses.append(-np.log(risk.where(later["outcome"] == 1, 1 - risk)))
    assert (losses[0] - losses[1]).mean() > 0.01
