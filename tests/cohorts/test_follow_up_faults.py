"""Follow-up whose every cell can be read, and which would still give a wrong risk. All data are simulated."""

import numpy as np
import pandas as pd
import pytest

import oncotriage
from oncotriage.errors import UserError
from tests.support import write_workspace

STUDY = """
name: faults
tables:
  people: {file: data/people.csv, patient: person, date: seen}
cohort: {table: people, id: person, group: clinic}
features: [{columns: [age]}]
outcome: {column: status, time: followed, days: [0, 730], positive: [cancer], competing: [dead]}
split: {develop: [2011, 2016]}
model: {learners: [logistic], trials: 2}
"""
ROLES = {"outcome": "status", "time": "followed", "horizon": 730, "positive": "cancer", "competing": "dead"}


def people(size=1200):
    random = np.random.default_rng(1)
    status = random.choice(["cancer", "dead", "alive"], size, p=[0.2, 0.1, 0.7])
    return pd.DataFrame(
        {
            "person": [f"P{number}" for number in range(size)],
            "seen": pd.date_range("2011-01-01", periods=size),
            "clinic": random.choice(["north", "south"], size),
            "age": random.integers(40, 90, size),
            "status": status,
            "followed": random.integers(1, np.where(status == "alive", 3000, 730)),
        }
    )


ROWS = people()
ALIVE, CANCER, ODD = ROWS["status"] == "alive", ROWS["status"] == "cancer", ROWS.index % 2 == 1


def checked(folder, rows, study=STUDY):
    return oncotriage.check(write_workspace(folder, study, people=rows))


def fitted(rows, **roles):
    return oncotriage.fit(rows, features=["age"], learners=["logistic"], **ROLES | roles)


@pytest.mark.parametrize(
    ("column", "blank", "effect"),
    [
        ("followed", ALIVE, "overstate"),
        ("status", ALIVE & ODD, "overstate"),
        ("followed", CANCER & ODD, "understate"),
    ],
)
def test_blanks_that_depend_on_the_outcome_stop_every_route(tmp_path, column, blank, effect):
    rows, message = ROWS.assign(**{column: ROWS[column].mask(blank)}), f"would {effect} the risk"
    (stop,) = checked(tmp_path, rows)["stops"]
    assert message in stop
    with pytest.raises(UserError, match=message):
        oncotriage.fit(oncotriage.load_cohort(tmp_path), tmp_path)
    with pytest.raises(UserError, match=message):
        fitted(rows)
    with pytest.raises(UserError, match=f"{message}|has no time"):
        oncotriage.evaluate(rows.assign(risk=0.2), risk="risk", censored="alive", **ROLES)


@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        ROWS.assign(followed=ROWS["followed"].mask(ROWS.index % 7 == 0)),
        ROWS.assign(status=ROWS["status"].mask(ALIVE)),
        ROWS.assign(status=ROWS["status"].mask(ALIVE & ODD), followed=ROWS["followed"].mask(ALIVE & ODD)),
    ],
    ids=["clean", "blank by chance", "blank for all the living", "both blank"],
)
def test_other_blanks_stop_nothing(tmp_path, rows):
    result = checked(tmp_path, rows)
    assert (result["stops"], result["warnings"]) == ([], [])


def test_days_that_are_declared_as_months_stop_check(tmp_path):
    study = STUDY.replace("time: followed", "time: followed, time_unit: months")
    (stop,) = checked(tmp_path, ROWS.assign(followed=ROWS["followed"].clip(upper=1000)), study)["stops"]
    assert "`time_unit` if it is not months" in stop


@pytest.mark.parametrize(
    "times", [ROWS["followed"].map("{:,}".format), pd.to_timedelta(ROWS["followed"], "D")]
)
def test_a_plain_tables_times_must_be_numbers(times):
    with pytest.raises(UserError, match="plain numbers"):
        fitted(ROWS.assign(followed=times))


def test_a_label_that_is_absent_or_not_listed_is_named(tmp_path):
    rows = ROWS.assign(status=ROWS["status"].mask(CANCER & ODD, "Carcinoma"))
    rows.loc[0, "status"] = "moved to 4 Elm Road"
    in_a_study = checked(tmp_path, rows, STUDY.replace("[cancer]", "[cancer, tumour]"))["warnings"]
    for absent, censored in (in_a_study, fitted(rows, positive=["cancer", "tumour"]).warnings):
        assert "has the positive label 'tumour'" in absent
        assert "'alive'" in censored and "'carcinoma'" in censored and "elm" not in censored.lower()


def test_diagnoses_just_after_the_last_visit_are_warned_of(tmp_path):
    study = STUDY.replace("column: status, time: followed", "table: found, time: followed")
    study = study.replace(", positive: [cancer], competing: [dead]", "").replace(
        "cohort:",
        "  found: {file: data/found.csv, patient: person, date: day, code: icd10, complete_to: 2021-01-01}\ncohort:",
    )
    found = ROWS[["person"]].assign(day=ROWS["seen"] + pd.to_timedelta(ROWS["followed"], "D"), icd10="C18")
    for early, warned in [(0, False), (1, True)]:
        rows = ROWS.assign(followed=ROWS["followed"] - early * (CANCER & ODD))
        folder = write_workspace(tmp_path / str(early), study, people=rows, found=found[CANCER])
        assert any("diagnoses come after" in each for each in oncotriage.check(folder)["warnings"]) == warned


def test_a_group_that_is_discharged_early_is_not_scored(tmp_path):
    discharged = (ROWS["clinic"] == "south") & (ROWS["followed"] > 180)
    rows = ROWS.assign(
        status=ROWS["status"].mask(discharged, "alive"), followed=ROWS["followed"].mask(discharged, 180)
    )
    (warning,) = checked(tmp_path, rows)["warnings"]
    assert "'south'" in warning
    for model in (oncotriage.fit(oncotriage.load_cohort(tmp_path), tmp_path), fitted(rows, group="clinic")):
        assert model.warnings == [warning]
        answers = model.predict(rows).groupby(rows["clinic"])
        assert answers["band"].unique()["south"].tolist() == ["not_scored"]
        assert answers["risk"].mean()["north"] == pytest.approx(0.2, abs=0.05)
