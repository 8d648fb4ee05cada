"""A cohort's rows, scored from its file or its DataFrame, are as cautious as in their workspace."""

import pandas as pd

import oncotriage
from oncotriage.scoring.data_doubts import UNKNOWN_DOUBT
from tests.nightly import clinic
from tests.scoring import hospital as routes
from tests.scoring.hospital import LOW_RISK, TODAY

TROUBLES = {
    "clean": None,
    "unreadable": f"{TODAY},ca125,?400",
    "undated": "someday,calcium,3.6",
    "critical before": "2020-01-20,hb,55",
    "unused and critical": f"{TODAY},sodium,118",
    "unused and unreadable": f"{TODAY},potassium,?7",
    "unused and critical before": "2020-01-20,wbc,90",
    "fine at this age": f"{TODAY},psa,2",
    "unclear history": None,
    "commented": f"{TODAY},hb,{LOW_RISK['hb']} (checked on film)",
    "unused and commented": f"{TODAY},sodium,140 (checked)",
}


def test_every_doubt_reaches_the_file_and_the_frame(hospital):
    ids = {trouble: f"T{number}" for number, trouble in enumerate(TROUBLES)}
    usual = {test: LOW_RISK[test] for test in routes.TESTS} | {"wbc": 6}
    labs = [f"{who},2020-02-02,{test},{value}," for who in ids.values() for test, value in usual.items()]
    labs += [f"{ids[trouble]},{line}," for trouble, line in TROUBLES.items() if line]
    routes.add_extracts(hospital, [f"{who},{who},{TODAY},bowel,35,F" for who in ids.values()], labs)
    (hospital / "data/diagnoses_old.csv").write_text(f"patient,date,icd10\n{ids['unclear history']},?,C50\n")

    expected = pd.DataFrame(routes.by_workspace(hospital)).T
    ruled_out = [trouble for trouble, who in ids.items() if expected["band"][who] == "rule_out"]
    assert ruled_out == ["clean", "fine at this age", "commented", "unused and commented"]
    assert expected["reason"][ids["commented"]] == "hb: came with a comment"
    oncotriage.cohort(hospital / "cohort.csv", hospital, TODAY)
    oncotriage.score(hospital / "cohort.csv", out=hospital / "out.csv", workspace=hospital)
    frame = oncotriage.load_cohort(hospital, TODAY)
    assert frame["ca125"].dtype == float
    for found in (pd.read_csv(hospital / "out.csv"), oncotriage.load_model(hospital).predict(frame)):
        answers = found.set_index("referral")[["band", "reason"]].astype(object).fillna("")
        assert answers.compare(expected.loc[answers.index, ["band", "reason"]].fillna("")).to_dict() == {}
        assert set(ids.values()) <= set(answers.index)


def test_a_hold_that_has_outlasted_its_incident_reaches_the_file(tmp_path):
    (tmp_path / "study.yaml").write_text(clinic.STUDY)
    for year in (2018, 2019):
        clinic.write(tmp_path, year, clinic.year_of(year))
    faulty = clinic.with_haemoglobin_in_g_per_dl(clinic.year_of(2020), "2020-02-10", "2020-02-20")
    clinic.write(tmp_path, 2020, faulty)
    clinic.train(tmp_path)
    clinic.night(tmp_path, "2020-02-05")
    assert clinic.night(tmp_path, "2020-04-15")["incidents"] == []
    found = oncotriage.load_model(tmp_path).predict(oncotriage.load_cohort(tmp_path, "2020-04-15"))
    oncotriage.score(out=tmp_path / "out.csv", workspace=tmp_path, as_of="2020-04-15")
    found, expected = found.set_index("referral"), pd.read_csv(tmp_path / "out.csv", index_col="referral")
    assert found["reason"].str.startswith("held").sum() > 100
    assert found["band"].tolist() == expected["band"][found.index].tolist()


def test_a_users_own_words_bar_a_rule_out_and_are_not_repeated(hospital):
    doubts = ["ask about Mrs Example", "height: impossible value", ""]
    found = routes.by_file(hospital, [LOW_RISK | {"data_doubts": text} for text in doubts])
    assert [(each["band"], each["reason"]) for each in found.values()] == [
        ("standard", UNKNOWN_DOUBT), ("rule_out", None), ("rule_out", None),
    ]  # fmt: skip
