"""Trends and derived features give one answer by every route, and keep the safety rules."""

import shutil
from datetime import date

import numpy as np
import pandas as pd
import pytest

import oncotriage
from oncotriage.cohorts.dependencies import resting_on
from oncotriage.service.fields import wanted_inputs
from tests.features.routes import answer_of, linked_row, scorer_of, values_of
from tests.nightly import clinic
from tests.service.support import Laboratory, Service, findings, message, obr, obx, pid

STUDY = clinic.STUDY.replace("npv_goal: 0.975", "npv_goal: 0.94").replace(
    "days: [-30, 7]}",
    "days: [-30, 7], codes: [alb, plt]}\n  - {trend: labs, days: [-365, 0], codes: hb}"
    "\n  - derived: {par: platelets / albumin, fall: hb_change / hb_max, load: age / grip}",
)
COMPLETE = "service: {hl7: {port: 0, complete_from: {labs: 2017-01-01}, keep_days: 800}}"


def year_of(year):
    """Each patient has two earlier haemoglobins, and a `grip` that only a formula takes. Neither tells of cancer."""
    tables, random = clinic.year_of(year), np.random.default_rng([year, 2])
    referrals = tables["referrals"]
    earlier = [
        referrals[["patient"]].assign(
            date=referrals["date"] - pd.to_timedelta(random.integers(*days, len(referrals)), "D"),
            test="hb",
            result=(132 + 16 * random.normal(size=len(referrals)).clip(-3, 3)).round(),
        )
        for days in [(40, 100), (100, 170)]
    ]
    referrals = referrals.assign(grip=(30 + 5 * random.normal(size=len(referrals)).clip(-3, 3)).round(1))
    return tables | {"referrals": referrals, "labs": pd.concat([tables["labs"], *earlier])}


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("routes")
    (folder / "study.yaml").write_text(STUDY + COMPLETE)
    for year in (2018, 2019, 2020):
        clinic.write(folder, year, year_of(year))
    clinic.train(folder)
    assert clinic.night(folder, "2020-01-31")["incidents"] == []
    return folder


@pytest.fixture
def folder(watched, tmp_path):
    return shutil.copytree(watched, tmp_path / "clinic")


def latest(folder):
    return clinic.table(folder, "predictions").drop_duplicates("referral", keep="last").set_index("referral")


def panel(results, *stated, **facts):
    """One message with a referral, and each (day, test, result) under an order of its own."""
    facts = {"pathway": "bowel", "age": 40, "sex": "F", "grip": 25, "date": "2020-01-20"} | facts
    orders = [
        segment
        for number, (day, test, result) in enumerate(results)
        for segment in (obr(f"O{number}", f"{pd.Timestamp(day):%Y%m%d}"), obx(test, result))
    ]
    referral = [obr("R", ""), *(obx(*fact, kind="ST") for fact in facts.items()), *stated]
    return message(pid("P"), *referral, *orders, sent="20200131")


def test_every_route_gives_the_same_answer(folder):
    as_of, tables = date(2020, 1, 31), year_of(2020)
    oncotriage.cohort(folder / "cohort.csv", folder, as_of=as_of)
    oncotriage.score(out=folder / "all.parquet", workspace=folder, as_of=as_of)
    oncotriage.score(folder / "cohort.csv", out=folder / "file.parquet", workspace=folder)
    whole, by_file = (
        pd.read_parquet(folder / f"{name}.parquet").set_index("referral") for name in ("all", "file")
    )
    answer = ["risk", "band", "reason"]
    assert by_file[answer].to_csv().splitlines() == whole[answer].to_csv().splitlines()

    referrals = tables["referrals"].query("'2020-01-05' <= date <= '2020-01-20'")
    expected = whole.loc[referrals["referral"]]
    assert {"rule_out", "standard", "fast_track"} <= set(expected["band"])
    night = latest(folder).loc[expected.index]
    assert list(night["band"]) == list(expected["band"])
    assert list(night["risk"]) == pytest.approx(list(expected["risk"]), nan_ok=True)

    rows = pd.read_csv(folder / "cohort.csv", dtype=str).set_index("referral").loc[expected.index]
    scorer = scorer_of(folder)
    inputs = {each.name for each in scorer.predictor.inputs}
    assert {"hb_slope", "hb_min", "hb_days_since", "par", "fall", "load"} <= inputs - {"grip"} == inputs
    with Service(folder) as service, Laboratory(service.mllp_port) as laboratory:
        card = {each["name"]: each for each in service.http.get("/v1/model").json()["inputs"]}
        assert (card["hb_slope"]["title"], card["hb_min"]["unit"]) == ("haemoglobin, slope a year", "g/L")
        assert card["hb_slope"]["unit"] == "g/L a year"
        assert card["grip"]["required"] and "load" not in card
        # A derived value is worked out from its parts, whatever the caller says that it is.
        answers = service.score(*rows.drop(columns="par").assign(load="9").fillna("").to_dict("records"))
        assert [each["band"] for each in answers] == list(expected["band"])
        assert [each["risk"] for each in answers] == pytest.approx(list(expected["risk"]))
        for number, patient in enumerate(referrals.head(20).itertuples()):
            results = tables["labs"].query("patient == @patient.patient")[["date", "test", "result"]]
            facts = {"pathway": patient.pathway, "age": patient.age, "sex": patient.sex, "grip": patient.grip}
            sent = panel(results.to_numpy(), date=f"{patient.date:%F}", **facts)
            risk = expected["risk"][patient.referral]
            assert answer_of(scorer, linked_row(scorer, [sent], "R"))["risk"] == pytest.approx(risk)
            if not number:
                assert float(findings(laboratory.ask(sent))["RISK"]) == pytest.approx(100 * risk, abs=5.1e-5)


WELL = [
    ("2020-01-19", "alb", 41),
    ("2020-01-19", "plt", 250),
    ("2019-09-15", "hb", 150),
    ("2019-11-15", "hb", 152),
]
TODAY = ("2020-01-19", "hb", 155)


def over_hl7(folder, results, *stated):
    row = linked_row(scorer := scorer_of(folder), [panel([*WELL, *results], *stated)], "R")
    return values_of(scorer, row), answer_of(scorer, row)


@pytest.mark.parametrize(
    ("result", "band", "reason"),
    [
        (("2019-09-01", "hb", "haemolysed"), "rule_out", ""),
        (("2019-09-01", "hb", "?95"), "standard", "hb: an earlier result cannot be read"),
        (("2020-01-20", "hb", "?95"), "not_scored", "hb_slope: marked as doubtful"),
        (("2019-09-01", "hb", 201), "standard", "hb_max: at or above the critical limit of 200 g/L"),
    ],
)
def test_doubt_in_a_history_never_reassures(watched, result, band, reason):
    _, answer = over_hl7(watched, [TODAY, result])
    assert answer["band"] == band, answer["reason"]
    assert reason in (answer["reason"] or "")


def test_messages_that_may_lack_results_rule_nobody_out_unless_the_trends_are_stated(folder):
    values, answer = over_hl7(folder, [TODAY])
    assert answer["band"] == "rule_out"
    (folder / "study.yaml").write_text(STUDY)
    _, doubted = over_hl7(folder, [TODAY])
    assert (doubted["band"], doubted["risk"]) == ("standard", answer["risk"])
    assert "may not hold all of the history" in doubted["reason"]
    stated = [obx(name, value) for name, value in values.items() if name.startswith("hb_")]
    assert over_hl7(folder, [], *stated)[1] == answer


@pytest.mark.parametrize(
    ("grip", "reason"),
    [
        ("", "grip: missing"),
        ("?25", "grip: marked as doubtful"),
        (0, "load: its formula has no value for these inputs"),
    ],
)
def test_a_formula_without_a_sound_part_gives_no_score(watched, grip, reason):
    sent = panel([*WELL, TODAY], obx("load", 1.6), grip=grip)
    answer = answer_of(scorer := scorer_of(watched), linked_row(scorer, [sent], "R"))
    assert (answer["band"], answer["reason"]) == ("not_scored", reason)


def test_a_fault_in_a_part_holds_its_formula_and_a_refit_leaves_that_out(folder):
    tables = year_of(2020)
    tables["referrals"].loc[tables["referrals"]["date"] >= clinic.CHANGE, "grip"] *= 10
    clinic.write(folder, 2020, tables)
    (incident,) = clinic.night(folder, "2020-02-10")["incidents"]
    assert incident["subject"] == "grip"
    held = tables["referrals"].query("'2020-02-01' <= date <= '2020-02-10'")["referral"]
    assert set(latest(folder)["reason"][held]) == {f"held: {incident['kind']} incident 1 on grip"}
    model = scorer_of(folder).model
    assert resting_on(model.study, model.kinds, ["grip"]) == ["grip", "load"]
    assert {"hb_slope", "fall"} < set(resting_on(model.study, model.kinds, ["hb"]))


def test_a_rule_can_name_a_derived_feature(folder):
    (folder / "study.yaml").write_text(
        STUDY.replace("0.94}", "0.94, never_rule_out: {PAR: {above: 6}}}") + COMPLETE
    )
    assert over_hl7(folder, [TODAY])[1]["reason"] == "the study never rules out: PAR above 6"
    assert "par" not in [each.name.lower() for each in wanted_inputs(scorer_of(folder))]


def test_a_fault_holds_for_as_long_as_its_results_are_in_the_window(folder):
    tables = clinic.with_haemoglobin_in_g_per_dl(year_of(2020), "2020-02-01", "2020-02-10")
    clinic.write(folder, 2020, tables)
    (incident,) = clinic.night(folder, "2020-02-10")["incidents"]
    assert (incident["kind"], incident["subject"]) == ("units", "hb")
    assert clinic.night(folder, "2020-04-15")["incidents"] == []
    later = tables["referrals"].query("'2020-04-01' <= date <= '2020-04-15'")
    faulty = tables["labs"].query("test == 'hb' and '2020-02-01' <= date <= '2020-02-10'")["patient"]
    is_held = (latest(folder)["reason"][later["referral"]] == "held: units incident 1 on hb").to_numpy()
    assert is_held[later["patient"].isin(faulty)].all()
    assert 0.1 < is_held.mean() < 0.5
