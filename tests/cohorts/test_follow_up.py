"""Patients who leave or die: each event's time and cause, as known on any day."""

from datetime import date, timedelta
from itertools import product

import numpy as np
import pandas as pd
import pytest

import oncotriage
from oncotriage.cohorts.building import build_cohort
from oncotriage.errors import UserError
from oncotriage.examples import referrals_follow_up
from oncotriage.stats.outcome import CENSORED, COMPETING, EVENT, UNKNOWN
from oncotriage.storage.workspace import Workspace
from oncotriage.tasks.ingest.extracts import open_tables
from tests.support import cohort_of, write_workspace

START = date(2015, 1, 1)
DATED = """
name: dated
tables:
  referrals: {file: data/referrals*.csv, patient: patient, date: referred}
  diagnoses: {file: data/diagnoses*.csv, patient: patient, date: date, code: icd10, complete_to: 2021-01-01}
cohort: {table: referrals, id: patient}
features: [{columns: [age]}]
outcome: {table: diagnoses, days: [0, 100], followed_to: last_seen, died: death}
split: {develop: [2011, 2016]}
"""
STILL_FOLLOWED = DATED.replace("date: referred}", 'date: referred, relabel: {last_seen: {"": "9999-12-31"}}}')
STATED = """
name: stated
tables:
  referrals: {file: data/referrals*.csv, patient: patient, date: referred}
cohort: {table: referrals, id: patient}
features: [{columns: [age]}]
outcome: {column: status, time: time, days: [0, 1826], positive: [1], competing: [2]}
split: {develop: [2011, 2016]}
"""
# The days to a diagnosis, to the end of follow-up and to death; then the time and the cause.
PATIENTS = {
    "followed": (None, None, None, 100, CENSORED),
    "open_ended": (None, "9999-12-31", "9999-12-31", 100, CENSORED),
    "no_date": (None, "0000-00-00", "1900-01-01", 100, CENSORED),
    "to_the_horizon": (None, 100, None, 100, CENSORED),
    "lost": (None, 99, None, 99, CENSORED),
    "case": (40, 300, None, 40, EVENT),
    "case_when_last_seen": (40, 40, None, 40, EVENT),
    "case_at_death": (40, 40, 40, 40, EVENT),
    "case_then_died": (40, None, 60, 40, EVENT),
    "diagnosed_later": (41, 40, None, 40, CENSORED),
    "died": (None, 30, 30, 30, COMPETING),
    "died_still_registered": (None, None, 30, 30, COMPETING),
    "died_that_day": (None, None, 0, 0, COMPETING),
    "diagnosed_after_death": (50, None, 30, 30, COMPETING),
    "died_once_lost": (None, 20, 30, 20, CENSORED),
    "died_after_the_horizon": (None, None, 101, 100, CENSORED),
    "last_seen_before": (None, -5, None, 0, UNKNOWN),
    "unreadable": (None, "soon", None, 0, UNKNOWN),
}


def on(days):
    return START + timedelta(days) if isinstance(days, int) else days


def dated(folder, patients=PATIENTS, study=DATED, **files):
    rows = [(name, START, 60, on(ends), on(died)) for name, (_, ends, died, *_) in patients.items()]
    coded = [(name, on(row[0]), "C18") for name, row in patients.items() if row[0] is not None]
    tables = {
        "referrals": pd.DataFrame(rows, columns=["patient", "referred", "age", "last_seen", "death"]),
        "diagnoses": pd.DataFrame(coded, columns=["patient", "date", "icd10"]),
    }
    return write_workspace(folder, study, **tables | files)


def stated(folder, status, time, study=STATED, **columns):
    rows = {"patient": [f"P{n:04}" for n in range(len(time))], "referred": START, "age": 60}
    return write_workspace(
        folder, study, referrals=pd.DataFrame(rows | {"status": status, "time": time} | columns)
    )


def built(folder, as_of=date(2025, 1, 1), **options):
    workspace = Workspace.open(folder)
    with open_tables(workspace, workspace.study()) as tables:
        return build_cohort(tables, as_of, **options)


def fates(cohort):
    return {row.id: (row.time, row.cause) for row in cohort.events.itertuples()}


def flow(cohort):
    return {step["step"]: step["develop"] for step in cohort.flow()}


def rejected(checked):
    return pd.read_csv(checked["rejected_rows"])[["row", "reason"]].to_numpy().tolist()


def test_each_patient_has_the_time_and_cause_that_came_first(tmp_path):
    cohort = built(dated(tmp_path))
    assert fates(cohort) == {name: row[3:] for name, row in PATIENTS.items()}
    assert flow(cohort) == {
        "Index events": 18,
        "already had the outcome": 0,
        "Eligible": 18,
        "outcome pending or unknown": 1,
        "follow-up ended before the index date": 1,
        "Analysed": 16,
        "With the outcome": 4,
        "Died first, or had a competing event": 4,
        "Censored before the horizon": 3,
        "Censored, and diagnosed after follow-up ended": 1,
        "Died, with a diagnosis dated after death": 1,
    }
    unlabelled = set(cohort.events["id"][np.isnan(cohort.outcome)])
    assert unlabelled == {"lost", "diagnosed_later", "died_once_lost", "last_seen_before", "unreadable"}


@pytest.mark.parametrize("days", [1, 30, 39, 40, 99])
def test_an_open_window_has_no_label_and_is_censored_on_the_day(tmp_path, days):
    cohort = built(dated(tmp_path), on(days))
    assert fates(cohort) == {
        name: (time, cause) if time <= days else (days, CENSORED)
        for name, (*_, time, cause) in PATIENTS.items()
    }
    assert np.isnan(cohort.outcome).all()
    assert not cohort.analysed.any()


def test_a_patients_table_gives_the_same_and_a_newcomer_keeps_their_row(tmp_path):
    rows = pd.read_csv(dated(tmp_path) / "data/referrals.csv", dtype=str)
    study = DATED.replace(
        "date: referred}",
        "date: referred, look_up: patients}\n  patients: {file: data/patients.csv, patient: patient}",
    )
    newcomer = pd.DataFrame({"patient": ["new"], "referred": START, "age": 60})
    referrals = pd.concat([rows[list(newcomer)], newcomer])
    dated(tmp_path, study=study, referrals=referrals, patients=PATIENTS)
    rows[["patient", "last_seen", "death"]].to_csv(tmp_path / "data/patients.csv", index=False)
    assert fates(built(tmp_path)) == {name: row[3:] for name, row in PATIENTS.items()} | {"new": (0, UNKNOWN)}

    (tmp_path / "study.yaml").write_text(study.replace("followed_to: last_seen, ", ""))
    rows.loc[rows["patient"] == "died", ["patient", "death"]].to_csv(
        tmp_path / "data/patients.csv", index=False
    )
    found = fates(built(tmp_path))  # a table of only the dead
    assert (found["died"], found["new"]) == ((30, COMPETING), (100, CENSORED))


@pytest.mark.parametrize(("yes", "no"), [("1", "0"), ("Dead", "Alive"), ("Y", "")])
def test_death_as_a_flag_is_on_the_day_that_follow_up_ends(tmp_path, yes, no):
    patients = {"a": (None, 30, yes), "b": (None, 30, no), "c": (None, None, yes), "d": (None, None, no)}
    found = fates(built(dated(tmp_path, patients)))
    assert found == {"a": (30, COMPETING), "b": (30, CENSORED), "c": (0, UNKNOWN), "d": (100, CENSORED)}


def test_a_few_deaths_take_their_order_of_day_and_month_from_the_index_dates(tmp_path):
    rows = "patient,referred,age,last_seen,death\na,25/01/2015,60,,03/02/2015\nb,25/01/2015,60,,\n"
    assert fates(built(dated(tmp_path, referrals=rows)))["a"] == (9, COMPETING)


def test_faults_are_listed_with_their_rows(tmp_path):
    patients = {
        "a": (None, None, None),
        "b": (None, None, -1),
        "c": (None, "soon", None),
        "d": (None, -5, None),
    }
    checked = oncotriage.check(dated(tmp_path, patients))
    assert rejected(checked) == [
        [3, "death: death before the index date"],
        [4, "last_seen: not a date (outcome left unknown)"],
        [5, "last_seen: before the index date (outcome left unknown)"],
    ]
    assert [checked["tables"]["referrals"][key] for key in ("accepted", "rejected", "faulty")] == [3, 1, 2]


def test_a_file_without_the_columns_is_unknown_and_not_followed(tmp_path):
    dated(tmp_path, referrals_2="patient,referred,age\nlater,2015-02-01,60\n")
    assert fates(built(tmp_path))["later"] == (0, UNKNOWN)
    (tmp_path / "data/referrals.csv").unlink()
    with pytest.raises(UserError, match="no column 'last_seen'"):
        built(tmp_path)
    assert len(built(tmp_path, outcomes=False)) == 1


def test_a_status_with_a_time(tmp_path):
    status = [1, 1, 1, 2, 0, "moved", 0, "", 1, 0]
    stated(tmp_path, status, [10, 1826, 1827, 10, 10, 10, 2000, 10, "", -3])
    cohort = built(tmp_path)
    nan = np.nan
    np.testing.assert_array_equal(cohort.outcome, [1, 1, 0, 0, nan, nan, 0, nan, nan])
    assert cohort.analysed.tolist() == [True] * 7 + [False] * 2
    assert rejected(oncotriage.check(tmp_path)) == [[11, "time: a negative time"]]


@pytest.mark.parametrize(
    ("unit", "times"),
    [
        ("months", [60, 60, 59, 61]),
        ("years", [5, 5, "4.9", "5.1"]),
        ("years", ["5,0", "5,0", "4,9", "5,1"]),
        ("days", [on(1825), on(1825), on(1824), on(1826)]),
    ],
)
def test_time_in_other_units_or_as_a_date(tmp_path, unit, times):
    study = STATED.replace("days: [0, 1826]", f"days: [0, 1825], time_unit: {unit}")
    cohort = built(stated(tmp_path, [1, 0, 0, 1], times, study))
    np.testing.assert_array_equal(cohort.outcome, [1, 0, np.nan, 0])


def test_those_who_entered_too_late_to_reach_the_horizon_train_but_do_not_validate(tmp_path):
    entered = [0, 0, 0, 500, 500]  # the extract was taken on day 2,000
    stated(tmp_path, [0, 0, 1, 0, 1], [2000, 700, 50, 1500, 50], referred=list(map(on, entered)))
    cohort = built(tmp_path)
    assert cohort.complete_to == on(2000)
    assert (len(cohort.labelled("develop")), len(cohort.for_training())) == (3, 5)

    stated(tmp_path, [0, 0, 1, 0, 1], [2000, 2000, 50, 1500, 50], referred=list(map(on, entered)))
    assert len(built(tmp_path).for_training()) == 3  # nobody is lost, so it is a yes-or-no study


def test_a_hole_censors_on_its_eve_and_with_nobody_lost_no_label_changes(tmp_path):
    referrals_follow_up.write(tmp_path, scale=0.05, years=range(2011, 2016))
    study = (
        (tmp_path / "study.yaml")
        .read_text()
        .replace("  - {nearest", "  # ")
        .replace("    - {present", "    # ")
    )
    (tmp_path / "study.yaml").write_text(study.replace("  labs:", "  # "))
    for path in (tmp_path / "data").glob("diagnoses*"):
        rows = pd.read_csv(path)
        rows[~rows["diagnosis_date"].between("2013-03-01", "2013-10-31")].to_csv(path, index=False)
    cohort = built(tmp_path)
    ((first, _),) = cohort.completeness.holes
    before = cohort.events[
        cohort.events["date"].between(str(first - timedelta(60)), str(first - timedelta(2)))
    ]
    assert not before["matured"].any()
    assert (before["cause"] != UNKNOWN).all()
    assert (before["date"] + pd.to_timedelta(before["time"], "D")).max() == pd.Timestamp(first - timedelta(1))

    for path in (tmp_path / "data").glob("referrals*"):
        pd.read_csv(path).assign(last_seen="2020-01-01", date_of_death="").to_csv(path, index=False)
    followed = built(tmp_path)
    keys = ", followed_to: last_seen, died: date_of_death"
    (tmp_path / "study.yaml").write_text((tmp_path / "study.yaml").read_text().replace(keys, ""))
    plain = built(tmp_path)
    np.testing.assert_array_equal(followed.outcome, plain.outcome)
    pd.testing.assert_frame_equal(
        followed.for_training().events[list(plain.events)], plain.for_training().events
    )


def test_the_simulator_loses_a_third_and_states_the_true_risk():
    tables = referrals_follow_up.simulate_followed_year(2011, scale=2)
    rows, coded = (tables[name].to_pandas(date_as_object=False) for name in ("referrals", "diagnoses"))
    lost = rows["last_seen"].notna() & rows["date_of_death"].isna()
    assert lost.mean() == pytest.approx(1 / 3, abs=0.02)
    assert lost[rows["age"] > 70].mean() > 1.4 * lost[rows["age"] < 50].mean()
    cancers = rows.merge(coded[coded["icd10"].str.match("C|D0")])
    lag = (cancers["diagnosis_date"] - cancers["referral_date"]).dt.days
    seen = (lag <= 62) & ~(cancers["diagnosis_date"] > cancers["last_seen"])
    rate, slope = referrals_follow_up.LOSS
    still_followed = (1 - rate * np.exp(slope * (cancers["age"] - 62))) ** lag
    assert (1 / still_followed)[seen].sum() == pytest.approx(
        tables["true_risk"]["true_risk"].to_numpy().sum(), rel=0.03
    )


@pytest.mark.parametrize(
    ("study", "old", "new", "message"),
    [
        (DATED, "[age]", "[age, Last Seen]", "known only after follow-up"),
        (STATED, "[age]", "[time]", "known only after follow-up"),
        (DATED, "died: death", "competing: [2]", "death is `died`"),
        (STATED, "time: time", "followed_to: last_seen", "follow-up is given by `time`"),
        (STATED, "time: time", "time: fu_months", "seems to be in months"),
        (STATED, "days: [0, 1826], ", "", "needs a horizon"),
        (STATED, "competing: [2]", "competing: [1]", "both `positive` and `competing`"),
        (DATED, "died: death", "develop: {died: death}", "same follow-up"),
    ],
)
def test_a_study_that_could_be_misread_is_refused(tmp_path, study, old, new, message):
    with pytest.raises(UserError, match=message):
        Workspace.open(write_workspace(tmp_path, study.replace(old, new))).study()


def test_a_column_of_causes_of_death_is_blank_for_the_living(tmp_path):
    study = STATED.replace("positive: [1], competing: [2]", "positive: [neoplasms], died: dead")
    stated(tmp_path, ["Neoplasms", "Circulatory", "", ""], [9, 9, 9, 2000], study, dead=[1, 1, 0, 0])
    assert built(tmp_path).events["cause"].tolist() == [EVENT, COMPETING, CENSORED, CENSORED]


def test_months_that_are_read_as_days_stop_check(tmp_path):
    stated(tmp_path, np.arange(120) % 3, np.arange(120))
    (stop,) = oncotriage.check(tmp_path)["stops"]
    assert "Nobody in the development period is followed to the horizon" in stop
    assert "`time_unit`" in stop


def test_the_cohorts_file_has_each_time_and_cause(tmp_path):
    rows = cohort_of(dated(tmp_path)).loc[["case", "died", "lost", "unreadable"]]
    found = rows[["outcome", "outcome_days", "outcome_cause"]].fillna(-1).to_numpy().tolist()
    assert found == [[1, 40, 1], [0, 30, 2], [-1, 99, 0], [-1, -1, -1]]


def day_by_day(diagnosed, ends, died, last):
    for day in range(last + 1):
        for cause, when in [(EVENT, diagnosed), (COMPETING, died), (CENSORED, ends), (CENSORED, last)]:
            if day == when:
                return day, cause
    raise AssertionError("follow-up ends on the last day at the latest")


@pytest.mark.parametrize("as_of", [55, 400])
def test_any_order_of_days_agrees_with_living_through_them(tmp_path, as_of):
    days = [None, 0, 1, 54, 55, 56, 99, 100, 101]
    patients = {f"P{n}": each for n, each in enumerate(product(days, repeat=3))}
    cohort = built(dated(tmp_path, patients, STILL_FOLLOWED), on(as_of), trusting=True)
    assert fates(cohort) == {name: day_by_day(*each, min(as_of, 100)) for name, each in patients.items()}


def test_one_mistyped_year_does_not_hide_the_day_of_the_extract(tmp_path):
    patients = {f"P{n}": (None, 50 + n % 11, None) for n in range(300)} | {"typo": (None, "2051-03-01", None)}
    assert built(dated(tmp_path, patients)).complete_to == on(60)
