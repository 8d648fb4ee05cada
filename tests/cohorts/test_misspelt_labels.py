"""A slip for a listed label is never taken as no event. All data are simulated."""

from datetime import date

import pandas as pd
import pytest

import oncotriage
from oncotriage.errors import UserError
from oncotriage.vocabulary.misspellings import misspellings
from tests.cohorts.test_follow_up_faults import CANCER, ROLES, ROWS, STUDY, checked, fitted
from tests.nightly.clinic import table
from tests.support import night_here, train_here, write_workspace

SLIPS = {
    "cancer": ["cancr", "canser", "cacner", "cancers", "cancer?", "can-cer", "(cancer)"],
    "dead": ["ded", "daed", "died", "deceased"],
    "recurrence": ["reccurence", "recurrance"],
    "lung cancer": ["lung_cancer", "lungcancer", "lung cancr"],
    "1": ["01", "1?", "yes"],
}
OTHERS = {
    "cancer": [
        "0",
        "alive",
        "lost",
        "transplant",
        "censored",
        "cancelled",
        "no cancer",
        "non-cancer",
        "cancer-",
    ],
    "dead": ["alive", "not dead", "left", "well"],
    "relapse": ["released", "no relapse"],
    "diagnosed": ["undiagnosed", "discharged"],
    "symptomatic": ["asymptomatic"],
    "stage 1": ["stage 2", "stage 10", "stage 0"],
    "dukes_a": ["dukes_b"],
    "type ii": ["type iii"],
    "crc": ["rcc"],
    "1": ["0", "2", "10", "11", "-1", "0.1", "t"],
}
FIRST_CASE = ROWS.index[CANCER][0]
MISSPELT = ROWS.assign(status=ROWS["status"].mask(ROWS.index == FIRST_CASE, "cancr"))


@pytest.mark.parametrize("meant", SLIPS)
def test_a_slip_is_known_for_one(meant):
    assert misspellings([meant, *SLIPS[meant]], [meant]) == dict.fromkeys(SLIPS[meant], meant)


@pytest.mark.parametrize("listed", OTHERS)
def test_another_label_is_no_slip(listed):
    assert misspellings(OTHERS[listed], [listed]) == {}


@pytest.mark.parametrize("follow_up", [True, False])
def test_one_slip_stops_every_route_and_is_not_quoted(tmp_path, follow_up):
    study = STUDY if follow_up else STUDY.replace(" time: followed,", "").replace(", competing: [dead]", "")
    roles = ROLES if follow_up else {"outcome": "status", "positive": "cancer"}
    (stop,) = checked(tmp_path, MISSPELT, study)["stops"]
    assert f"data/people.csv, row {FIRST_CASE + 2}." in stop and "`relabel`" in stop and "cancr" not in stop
    for command in (
        lambda: oncotriage.cohort(tmp_path / "cohort.csv", tmp_path),
        lambda: train_here(tmp_path, date(2025, 1, 1)),
        lambda: oncotriage.fit(MISSPELT, features=["age"], **roles),
    ):
        with pytest.raises(UserError, match="A rare label of 'status' looks like a misspelling of 'cancer'"):
            command()
    roles = roles | {"censored": "alive"} if follow_up else roles
    with pytest.raises(UserError, match=f"(unknown cause|misspell 'cancer') in row {FIRST_CASE + 1}"):
        oncotriage.evaluate(MISSPELT.assign(risk=0.2), risk="risk", **roles)


def test_a_common_slip_for_a_competing_label_is_quoted():
    with pytest.raises(UserError, match="The label 'ded' of 'status' looks like a misspelling of 'dead'"):
        fitted(ROWS.replace({"status": {"dead": "ded"}}))


@pytest.mark.parametrize(("meant", "cause"), [("cancer", 1), ("other", 0)])
def test_relabel_settles_a_slip_either_way(tmp_path, meant, cause):
    study = STUDY.replace("date: seen}", f"date: seen, relabel: {{status: {{cancr: {meant}}}}}}}")
    rows = MISSPELT.replace({"status": {"cancer": " Cancer "}})
    causes = oncotriage.load_cohort(write_workspace(tmp_path, study, people=rows))["outcome_cause"]
    assert (causes[FIRST_CASE], (causes == 1).sum()) == (cause, CANCER.sum() - 1 + cause)


def test_a_night_goes_on_and_logs_no_negative_for_a_slip(tmp_path):
    study = STUDY.replace("[0, 730]", "[0, 30]").replace("[2011, 2016]", "[2011, 2012]")
    rows = ROWS.assign(followed=ROWS["followed"].mask(CANCER, 10), age=ROWS["age"] + 15 * CANCER)
    write_workspace(tmp_path, study + "monitor: {drift_report: false}\n", people=rows)
    train_here(tmp_path, date(2013, 6, 1))
    night_here(tmp_path, date(2013, 6, 2))
    later = rows[CANCER & rows["seen"].between("2013-06-03", "2013-07-31")]
    rows.loc[later.index[0], "status"] = "cancr"
    rows.to_csv(tmp_path / "data/people.csv", index=False)

    (incident,) = night_here(tmp_path, date(2014, 4, 1))["incidents"]
    assert incident["kind"] == "feed" and "misspelling of 'cancer'" in str(incident)
    logged = table(tmp_path, "outcomes").set_index("referral").reindex(later["person"])
    assert logged["days_to_end"].isna().iloc[0] and pd.isna(logged["outcome"].iloc[0])
    assert (logged["outcome"].iloc[1:] == 1).all()
    assert "not_scored" not in set(table(tmp_path, "predictions")["band"])
