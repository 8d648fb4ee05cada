"""Who may be ruled out, and who must be fast-tracked."""

import json
import re
import shutil
from datetime import date, timedelta
from pathlib import Path

import pandas as pd
import pytest
from openpyxl import Workbook

import oncotriage
from oncotriage.errors import UserError
from oncotriage.monitoring.holds import MONITOR_LOST
from oncotriage.scoring.cut_offs import TIGHTENED, UNCONFIRMED
from oncotriage.storage.files import write_json
from oncotriage.storage.registry import load_model, save_model
from oncotriage.storage.workspace import Workspace
from oncotriage.vocabulary.catalogue import _by_name, catalogue, find_analyte
from oncotriage.vocabulary.limits import limits
from tests.nightly.clinic import edit_study, night
from tests.scoring import hospital as routes
from tests.scoring.hospital import HIGH_RISK, LOW_RISK, STUDY, TODAY, answer, by_file, by_workspace
from tests.service.support import Laboratory, Service, findings, message, obr, obx, pid
from tests.support import train_here

BANDS = "bands: {npv_goal: 0.975"


def shares(folder):
    bands = pd.Series([each["band"] for each in by_workspace(folder).values()])
    return bands.value_counts(normalize=True).reindex(["rule_out", "fast_track"], fill_value=0)


def test_ordinary_patients_are_ruled_out_safely_and_the_guards_take_few(trained_hospital, hospital):
    result = trained_hospital[1]
    assert result["rule_out_groups"] == ["bowel", "gynae"]
    assert 0 < result["barred"]["rows"] < 0.1 * result["barred"]["of"]
    assert (answer(hospital, LOW_RISK)["band"], answer(hospital, HIGH_RISK)["band"]) == (
        "rule_out",
        "fast_track",
    )
    fresh = routes.patients(4000, 5)
    bands = pd.DataFrame(by_file(hospital, fresh.to_dict("records")).values())["band"]
    assert (
        0.12 < (bands == "rule_out").mean() < 0.22 and fresh["true_risk"][bands == "rule_out"].mean() < 0.025
    )


def test_the_report_counts_those_whom_score_rules_out(trained_hospital, hospital):
    dates = pd.read_csv(hospital / "data/referrals.csv").set_index("referral")["date"]
    served = pd.DataFrame(by_workspace(hospital)).T[dates.str.startswith("2019")]
    barred = trained_hospital[1]["barred"]
    assert (served["band"] == "rule_out").sum() == barred["of"] - barred["rows"]
    assert "The rule-out is in use in bowel and gynae" in Path(trained_hospital[1]["report"]).read_text()


def test_nobody_is_ruled_out_on_a_critical_value_or_beyond_the_models_experience(hospital):
    cases = [
        ({"hb": 210}, "hb: at or above the critical limit of 200 g/L"),
        ({"plt": "<5"}, "plt: at or below the critical limit of 70"),
        ({"calcium": 3.6}, "calcium: at or above the critical limit of 3 mmol/L"),
        ({"calcium": 2.9}, "calcium: above the model's experience"),
        ({"ca125": 35, "age": 30}, "ca125: at or above the guideline threshold of 35 kU/L"),
        ({"age": 18}, "age: below the model's experience"),
        ({"pathway": "gynae", "sex": "M"}, "sex: outside the model's experience in this group"),
        ({"earlier_cancer": "yes"}, "has had cancer before"),
        # The model has no use for these tests.
        ({"WCC": 250, "lymphocytes": 240}, "wbc: at or above the critical limit of 40"),
        ({"fit": "10 ug/g"}, "fit: at or above the guideline threshold"),
        ({"potassium": "?7"}, "potassium: cannot be read"),
        ({"psa": 2.6}, "psa: at or above the guideline threshold of 2.5"),
    ]
    found = by_file(hospital, [LOW_RISK | change for change, _ in cases])
    for (change, reason), given in zip(cases, found.values(), strict=True):
        assert given["band"] == "standard" and given["risk"] > 0 and reason in given["reason"], change
    harmless = [
        {"earlier_cancer": "no"},
        {"fit": "<10"},
        {"psa": 3.4, "age": 50, "hb": 165},
        {"ca125": 34, "age": 30},
    ]
    found = by_file(hospital, [LOW_RISK | change for change in harmless])
    assert [(given["band"], given["reason"]) for given in found.values()] == [("rule_out", None)] * 4


@pytest.mark.parametrize("model", ["{learners: [logistic]}", "{equation: {terms: [age, hb, square(hb)]}}"])
def test_an_extreme_value_is_named_and_never_lowers_the_band_below_that_at_the_edge(tmp_path, model):
    routes.build(tmp_path, STUDY.replace("{learners: [logistic]}", model))
    rows = routes.patients(300, 7).to_dict("records")
    order = {"rule_out": 0, "standard": 1, "fast_track": 2}
    for edge, extreme in [(90, 30), (174, 255)]:
        at_edge, beyond = (by_file(tmp_path, [row | {"hb": hb} for row in rows]) for hb in (edge, extreme))
        for key, given in beyond.items():
            assert order[given["band"]] >= max(order[at_edge[key]["band"]], 1) and "hb: " in given["reason"]


def test_every_limit_is_possible_and_has_a_source():
    for limit in limits():
        low, high = catalogue()[limit.test].possible
        assert low < limit.value < high and "://" in limit.source


def test_an_older_result_never_stands_in_for_a_nearer_one(hospital):
    nearer = {
        "A": ("hb", "55 see comment"), "B": ("hb", "55 phoned"), "C": ("hb", "24"), "D": ("calcium", "3.6 CRITICAL"),
        "E": ("plt", "3600"), "F": ("calcium", "?7"), "G": ("hb", "55,no such date"), "H": ("hb", "5,5,,"),
        "I": ("fit", "400"), "clean": ("hb", "haemolysed"),
    }  # fmt: skip
    labs = [f"{who},2019-11-14,{test},{LOW_RISK[test]}," for who in nearer for test in routes.TESTS]
    labs += [
        f"{who},{'31/02/2020' if who == 'G' else TODAY},{test},{text}{',' * (who != 'G')}"
        for who, (test, text) in nearer.items()
    ]
    routes.add_extracts(hospital, [f"{who},{who},{TODAY},bowel,35,F" for who in nearer], labs)
    for found in (by_workspace(hospital), routes.by_night(hospital)):
        assert found["clean"]["band"] == "rule_out"
        for who, (test, _) in list(nearer.items())[:-1]:
            assert found[who]["band"] != "rule_out" and found[who]["reason"].startswith(test), who
        assert found["A"]["risk"] == answer(hospital, LOW_RISK | {"hb": 55})["risk"]


def test_a_repeat_of_the_same_sample_settles_it_only_if_it_is_the_later(hospital):
    labs = [
        f"{who},{TODAY},{test},{LOW_RISK[test]}," for who in "ABC" for test in ("plt", "calcium", "ca125")
    ]
    pairs = {"A": ["?150", "150"], "B": ["150", "?55"], "C": ["150", "see comment"]}
    labs += [f"{who},{TODAY},hb,{text}," for who, texts in pairs.items() for text in texts]
    routes.add_extracts(hospital, [f"{who},{who},{TODAY},bowel,35,F" for who in pairs], labs)
    found = by_workspace(hospital)
    assert [found[who]["band"] for who in pairs] == ["rule_out", "not_scored", "rule_out"]


def test_a_voided_result_leaves_only_a_fast_track_standing(hospital):
    voided = "30 haemolysed, unreliable"
    rows = [LOW_RISK | {"ca125": voided}, HIGH_RISK | {"ca125": voided}, HIGH_RISK | {"hb": voided}]
    low, high, required, twice = by_file(hospital, [*rows, rows[1] | {"plt": "?3"}]).values()
    assert (low["band"], twice["band"], required["band"]) == ("not_scored", "not_scored", "fast_track")
    assert (high["band"], high["reason"]) == (
        "fast_track",
        "ca125: the laboratory calls it unreliable, so it was left out",
    )
    assert high["risk"] == answer(hospital, HIGH_RISK | {"ca125": ""})["risk"]


def test_an_earlier_cancer_a_rejected_row_and_a_table_in_doubt_each_have_their_answer(hospital):
    labs = [f"{who},{TODAY},{test},{LOW_RISK[test]}," for who in "ABC" for test in routes.TESTS]
    routes.add_extracts(
        hospital, [f"A,A,{TODAY},bowel,35,F", f"B,B,{TODAY},bowel,35,F", "C,C,soon,bowel,35,F"], labs
    )
    (hospital / "data/diagnoses_old.csv").write_text("patient,date,icd10\nB,2018-03-01,C50.9\n")
    for found in (by_workspace(hospital), routes.by_night(hospital)):
        assert [found[who]["band"] for who in "ABC"] == ["rule_out", "standard", "not_scored"]
        assert "has had cancer before" in found["B"]["reason"] and "date" in found["C"]["reason"]
    (hospital / "data/labs_rounded.csv").write_text(
        "patient,date,test,result\n" + f"9.43E+09,{TODAY},hb,55\n" * 30
    )
    for found in (by_workspace(hospital), routes.by_night(hospital)):
        assert (found["A"]["band"], "'labs' is in doubt" in found["A"]["reason"]) == ("not_scored", True)


def test_a_rule_out_is_used_only_where_validation_confirmed_it(tmp_path):
    result = routes.build(tmp_path, hidden_in_validation="gynae")
    assert result["rule_out_groups"] == ["bowel"] and result["verdict"]["groups"]["gynae"]["rule_out"] == "no"
    assert "Nobody is ruled out in gynae" in Path(result["report"]).read_text()
    workspace = Workspace(tmp_path)
    child = save_model(workspace, load_model(workspace).recalibrated({"gynae": (-1.0, 1.0)}))
    for model in (result["model"], child):
        bowel, gynae = by_file(tmp_path, [LOW_RISK, LOW_RISK | {"pathway": "gynae"}], model=model).values()
        assert (bowel["band"], gynae["band"], gynae["reason"]) == ("rule_out", "standard", UNCONFIRMED)
    assert {tuple(model["unconfirmed_groups"]) for model in oncotriage.status(tmp_path)["models"]} == {
        ("gynae",)
    }


def test_only_a_person_brings_a_rule_out_into_use_later_and_a_failure_takes_it_away(tmp_path):
    result = routes.build(tmp_path, STUDY.replace(", validate: [2019, 2019]", ""))
    assert result["rule_out_groups"] == [] and answer(tmp_path, LOW_RISK)["reason"] == UNCONFIRMED
    assert oncotriage.validate(tmp_path)["rule_out_groups"] == []
    with pytest.raises(UserError, match="has not seen"):
        oncotriage.validate(tmp_path, start="2018-01-01", by="the safety officer")
    with Service(tmp_path) as service:
        assert service.score(LOW_RISK)[0]["band"] == "standard"
        assert oncotriage.validate(tmp_path, by="the safety officer")["rule_out_groups"] == ["bowel", "gynae"]
        assert service.score(LOW_RISK)[0]["band"] == "rule_out"
    diagnoses = pd.read_csv(tmp_path / "data/diagnoses.csv")
    diagnoses.loc[diagnoses["date"] >= "2019-12", "icd10"] = "C18"
    diagnoses.to_csv(tmp_path / "data/diagnoses.csv", index=False)
    assert oncotriage.validate(tmp_path)["rule_out_groups"] == []
    assert answer(tmp_path, LOW_RISK)["band"] == "standard"


def test_what_the_study_tightens_holds_at_once_and_status_names_the_rest(hospital):
    before, study = shares(hospital), (hospital / "study.yaml").read_text()
    assert oncotriage.status(hospital)["study_changes"] == {"in_force": [], "waiting": []}

    def changed(old, new):
        (hospital / "study.yaml").write_text(study.replace(old, new))
        return shares(hospital), oncotriage.status(hospital)["study_changes"]

    now, changes = changed(BANDS, BANDS + ", rule_out: 0")
    assert (now["rule_out"], changes["in_force"]) == (0, ["bands.rule_out"])
    assert answer(hospital, LOW_RISK)["reason"] == TIGHTENED
    now, _ = changed(BANDS, BANDS + ", rule_out: 0.1, fast_track: 0.97")
    assert (
        0.4 < now["rule_out"] / before["rule_out"] < 0.55 and now["fast_track"] > before["fast_track"] + 0.1
    )
    assert changed("0.975", "0.9999")[0]["rule_out"] == 0
    now, changes = changed(BANDS, BANDS + ", rule_out: 0.5, fast_track: 0.5")
    assert now.equals(before) and changes == {
        "in_force": [],
        "waiting": ["bands.rule_out", "bands.fast_track"],
    }
    _, changes = changed("group: pathway", "group: pathway, include: [{column: hb, at_least: 80}]")
    assert changes["in_force"] == ["cohort.include"]
    assert answer(hospital, LOW_RISK | {"hb": 79})["reason"] == (
        "fails the rule: hb at least 80; hb: at or below the critical limit of 80 g/L"
    )


def test_a_studys_own_rules_hold_on_every_route_before_and_after_training(hospital):
    rules = ", never_rule_out: [{ferritin: {below: 15}}, {mass: yes}]"
    rules += ", always_fast_track: {pathway: bowel, ca125: {above: 20}}"
    edit_study(hospital, BANDS, BANDS + rules)
    changes = {
        "A": {"ferritin": 9, "mass": "no"},
        "B": {"mass": "Y"},
        "C": {"ca125": 21},
        "D": {"ca125": 21, "hb": ""},
        "E": {"mass": "0"},
    }
    rows = [{"referral": who} | LOW_RISK | change for who, change in changes.items()]
    labs = [
        f"{row['referral']},{TODAY},{test},{row.get(test, '')},"
        for row in rows
        for test in (*routes.TESTS, "ferritin")
    ]
    routes.add_extracts(hospital, [], labs)
    pd.DataFrame(rows).assign(patient=list(changes), date=TODAY).to_csv(
        hospital / "data/referrals_today.csv", index=False
    )
    expected = ["standard", "standard", "fast_track", "fast_track", "rule_out"]
    with Service(hospital) as service:
        every = [
            routes.by_http(service, rows),
            by_file(hospital, rows),
            by_workspace(hospital),
            routes.by_night(hospital),
        ]
    model = train_here(hospital)["model"]
    edit_study(hospital, rules, "")
    for found in [*every, by_file(hospital, rows, model=model)]:
        assert [found[who]["band"] for who in changes] == expected
        assert found["A"]["reason"] == "the study never rules out: ferritin below 15"
        assert found["C"]["reason"] == "the study always fast-tracks: pathway bowel, ca125 above 20"


def test_a_rule_that_names_nothing_stops_training(hospital):
    edit_study(hospital, BANDS, BANDS + ", never_rule_out: {feritin: {below: 15}}")
    for command in (oncotriage.check, train_here):
        with pytest.raises(UserError, match="feritin"):
            command(hospital)


@pytest.mark.parametrize("loss", ["emptied", "deleted", "folder deleted", "an old copy"])
def test_nobody_is_ruled_out_while_the_monitors_state_is_lost(hospital, loss):
    database = hospital / "monitoring/monitor.db"
    night(hospital, "2020-02-01")
    old = database.read_bytes()
    night(hospital, "2020-02-02")
    assert answer(hospital, LOW_RISK)["band"] == "rule_out"
    if loss == "folder deleted":
        shutil.rmtree(database.parent)
        shutil.rmtree(hospital / ".oncotriage")
    elif loss == "deleted":
        database.unlink()
    else:
        database.write_bytes(old if loss == "an old copy" else b"")
    assert answer(hospital, LOW_RISK)["reason"] == MONITOR_LOST and shares(hospital)["rule_out"] == 0
    assert oncotriage.status(hospital)["monitor_lost"]
    night(hospital, "2020-02-02")
    assert (
        answer(hospital, LOW_RISK)["band"] == "rule_out" and not oncotriage.status(hospital)["monitor_lost"]
    )


def test_nobody_is_ruled_out_once_the_nights_have_stopped_for_a_fortnight(hospital):
    def last_night_ran(days_ago):
        noted, ran = hospital / "models/last_night.json", date.today() - timedelta(days_ago)
        write_json(noted, json.loads(noted.read_text()) | {"ran": str(ran)})

    night(hospital, "2020-02-01")
    last_night_ran(14)
    watched = answer(hospital, LOW_RISK)
    assert watched["band"] == "rule_out"
    for days_ago in (-1000, 15):
        last_night_ran(days_ago)
        assert answer(hospital, LOW_RISK) == watched | {"band": "standard", "reason": MONITOR_LOST}
    assert shares(hospital)["rule_out"] == 0 and answer(hospital, HIGH_RISK)["band"] == "fast_track"
    assert "over 14 days old" in " ".join(oncotriage.status(hospital)["problems"])
    with Service(hospital) as service:
        assert routes.by_http(service, [LOW_RISK | {"referral": "N"}])["N"]["reason"] == MONITOR_LOST
    night(hospital, "2020-02-01")
    assert answer(hospital, LOW_RISK) == watched


def test_a_damaged_note_of_the_last_night_is_a_lost_monitor(hospital):
    night(hospital, "2020-02-01")
    watched, noted = answer(hospital, LOW_RISK), hospital / "models/last_night.json"
    sound = json.loads(noted.read_text())
    wrong = [sound | {key: value} for key in sound for value in ("yesterday", "", None, 5, [])]
    lacking = [{key: sound[key] for key in sound if key != lost} for lost in sound]
    for damaged in [
        *(json.dumps(each).encode() for each in [*wrong, *lacking, []]),
        b"",
        b'{"form',
        b"\xff\0",
    ]:
        noted.write_bytes(damaged)
        assert answer(hospital, LOW_RISK) == watched | {"band": "standard", "reason": MONITOR_LOST}
    write_json(noted, sound | {"ran": "yesterday"})
    assert "models/last_night.json is damaged" in " ".join(oncotriage.status(hospital)["problems"])
    with Service(hospital) as service:
        assert routes.by_http(service, [LOW_RISK | {"referral": "N"}])["N"]["reason"] == MONITOR_LOST
    night(hospital, "2020-02-01")
    assert watched["band"] == "rule_out" and answer(hospital, LOW_RISK) == watched


def test_a_cohorts_file_scores_as_its_workspace_whatever_units_the_study_states(tmp_path):
    units = "value: result, units: {calcium: local}, unit_factors: {calcium: {local: 1.05}}"
    routes.build(tmp_path, STUDY.replace("value: result", units))
    oncotriage.cohort(tmp_path / "cohort.csv", tmp_path)
    from_file, linked = (
        by_file(tmp_path, pd.read_csv(tmp_path / "cohort.csv").head(300).to_dict("records")),
        by_workspace(tmp_path),
    )
    assert [given["risk"] for given in from_file.values()] == pytest.approx(
        [linked[key]["risk"] for key in from_file]
    )


def test_a_worse_result_that_is_not_the_nearest_still_counts(hospital):
    others = {
        "A": f"{TODAY} 14:00,hb,55",
        "B": f"{TODAY} 14:00,hb,?55",
        "C": "2020-01-20,ca125,400",
        "D": "2019-10-01,hb,55",
    }
    labs = [f"{who},{TODAY} 08:00,{test},{LOW_RISK[test]}," for who in others for test in routes.TESTS]
    routes.add_extracts(
        hospital,
        [f"{who},{who},{TODAY},bowel,35,F" for who in others],
        [*labs, *(f"{who},{line}," for who, line in others.items())],
    )
    found = by_workspace(hospital)
    assert [found[who]["band"] for who in others] == ["standard", "not_scored", "standard", "rule_out"]
    assert found["A"]["reason"] == "hb: a recent result is, or may be, past a limit"
    with Service(hospital, "--mllp-port", 0) as service, Laboratory(service.mllp_port) as laboratory:
        for who, line in others.items():
            when, test, text = line.split(",")
            panel = [obx(key, value, kind="ST") for key, value in LOW_RISK.items()]
            laboratory.ask(
                message(pid(who), obr(f"other-{who}", re.sub(r"\D", "", when)), obx(test, text, kind="ST"))
            )
            given = findings(laboratory.ask(message(pid(who), obr(who, "202002030800"), *panel)))
            assert (given["BAND"], given["REASON"].strip('"') or None) == (
                found[who]["band"],
                found[who]["reason"],
            )


def test_a_result_is_found_however_a_file_or_request_names_it(hospital):
    changes = [
        {"ca125": "", "CA125 (kU/L)": 5000}, {"ca125": "", "Potassium (mmol/L)": 7.2}, {"K": 7.2}, {"Na": 115},
        {"Serum potassium": 7.2}, {"Total PSA": 80}, {"Leukocytes": 250}, {"bun": 150}, {"HGB": 55},
        {"wcc": ">40"}, {"sodium": "<125"}, {"ca125": "above range - dilution pending"}, {"ca125": "****"},
        {"hb": "150 note: belongs to another patient"}, {"hb": "12-May"},
    ]  # fmt: skip
    rows = [{"referral": f"N{number}"} | LOW_RISK | change for number, change in enumerate(changes)]
    rows.append({"referral": "clean"} | LOW_RISK | {"hb": "", "Hb (g/dL)": 15})
    from_file = by_file(hospital, rows)
    assert [who for who, given in from_file.items() if given["band"] == "rule_out"] == ["clean"]
    with Service(hospital) as service:
        assert routes.by_http(service, rows) == from_file


def test_a_workbooks_error_is_a_fault_and_a_second_header_in_another_order_is_refused(hospital):
    book = Workbook()
    for row in (["referral", *LOW_RISK], ["A", *(LOW_RISK | {"ca125": "#VALUE!"}).values()]):
        book.active.append(row)
    book.save(hospital / "rows.xlsx")
    assert oncotriage.score(hospital / "rows.xlsx", out=hospital / "out.csv", workspace=hospital)[
        "reasons"
    ] == {"ca125: not a number": 1}
    (hospital / "rows.csv").write_text(
        "pathway,hb,calcium,ca125\nbowel,150,2.3,8\npathway,hb,ca125,calcium\nbowel,150,8,3.6\n"
    )
    with pytest.raises(UserError, match="row 3: a second header"):
        oncotriage.score(hospital / "rows.csv", out=hospital / "out.csv", workspace=hospital)


def test_a_renamed_test_a_repeat_and_a_stale_version_hide_nothing(hospital):
    edit_study(hospital, "value: result}", "value: result, status: status, available: seen}")
    pd.read_csv(hospital / "data/labs.csv").assign(status="", seen="").to_csv(
        hospital / "data/labs.csv", index=False
    )
    today = {
        "renamed": ["HGB,95,final,02"], "repeated": ["hb,55,final,02", "hb,150,final,02"],
        "stale": ["hb,55,corrected,02", "hb,150,final,03"], "early": ["hb,55,final,02", "hb,150,preliminary,03"],
        "corrected": ["hb,55,final,02", "hb,150,corrected,03"],
        "reissued": ["hb,55,corrected,01", "hb,,cancelled,02", "hb,150,Validated,03"],
    }  # fmt: skip
    routes.add_extracts(hospital, [f"{who},{who},{TODAY},bowel,35,F" for who in today], [])
    lines = [f"{who},2020-01-20,{test},{LOW_RISK[test]},," for who in today for test in routes.TESTS]
    lines += [f"{who},2020-02-01,{row[:-2]}2020-02-{row[-2:]}" for who, rows in today.items() for row in rows]
    (hospital / "data/labs_today.csv").unlink()
    (hospital / "data/labs_today.CSV").write_text("\n".join(["patient,date,test,result,status,seen", *lines]))
    risks = {hb: answer(hospital, LOW_RISK | {"hb": hb})["risk"] for hb in (55, 95, 150)}
    for found in (by_workspace(hospital), routes.by_night(hospital)):
        assert [found[who]["risk"] for who in today] == pytest.approx(
            [risks[hb] for hb in (95, 150, 55, 55, 150, 150)]
        )
        assert [found[who]["band"] == "rule_out" for who in list(today)[1:]] == [
            False,
            False,
            False,
            True,
            True,
        ]


@pytest.mark.parametrize(
    ("rule", "change", "reason"),
    [
        ("never_rule_out: {haemoglobin: {above: 145}}", {}, "the study never rules out"),
        ("always_fast_track: {cea: {above: 50}}", {"cea": ">=50"}, "the study never rules out"),
        ("never_rule_out: {cea: '>50'}", {"cea": ">50"}, "the study never rules out"),
        ("never_rule_out: {feritin: {below: 15}}", {}, "feritin: has no value"),
        ("never_rule_out: {pathway: bowle}", {}, "a group that the model does not have"),
        ("rule_out_by_group: {bowle: 0}", {}, "a group that the model does not have"),
    ],
)
def test_a_rule_is_never_without_effect_in_silence(hospital, rule, change, reason):
    edit_study(hospital, BANDS, f"{BANDS}, {rule}")
    given = answer(hospital, LOW_RISK | change)
    assert given["band"] == "standard" and reason in given["reason"]


def test_a_critical_flag_bars_a_rule_out_and_standing_advice_does_not(hospital):
    advice = (
        "NTE|1||Results from different methods cannot be used interchangeably. Contact the lab with any query"
    )
    extras = {
        "advised": [advice], "unknown test": ["OBX|9|NM|10334-1^CA125^LN||5000|kU/L||HH|||F"],
        "no value": ["OBX|9|NM|psa|||||>|||F"], "other's": ["NTE|1||Result belongs to another patient"],
    }  # fmt: skip
    panel = [obx(key, value, kind="ST") for key, value in LOW_RISK.items()]
    with Service(hospital, "--mllp-port", 0) as service, Laboratory(service.mllp_port) as laboratory:
        found = [
            findings(laboratory.ask(message(pid(n), obr(f"R{n}"), *panel, *extra)))["BAND"]
            for n, extra in enumerate(extras.values())
        ]
    assert found == ["rule_out", "standard", "standard", "not_scored"]


def test_a_diagnosis_that_cannot_be_read_may_be_an_earlier_cancer(hospital):
    history = {
        "A": ",C50",
        "B": "1900-01-01,C50",
        "C": "2018-05-01,174.9",
        "D": "2018-05-01,254837009",
        "E": ",I10",
    }
    labs = [f"{who},{TODAY},{test},{LOW_RISK[test]}," for who in history for test in routes.TESTS]
    routes.add_extracts(hospital, [f"{who},{who},{TODAY},bowel,35,F" for who in history], labs)
    with (hospital / "data/diagnoses.csv").open("a") as diagnoses:
        diagnoses.writelines(f"{who},{row}\n" for who, row in history.items())
    found = by_workspace(hospital)
    assert [found[who]["band"] for who in history] == [*["standard"] * 4, "rule_out"]


def test_a_rule_holds_though_threads_have_each_loaded_the_catalogue(hospital):
    find_analyte.cache_clear()
    first = find_analyte("hb")
    catalogue.cache_clear()  # as when another thread's copy is stored later
    _by_name.cache_clear()
    assert find_analyte("haemoglobin") is not first
    edit_study(hospital, BANDS, f"{BANDS}, never_rule_out: {{haemoglobin: {{above: 145}}}}")
    assert answer(hospital, LOW_RISK)["band"] == "standard"
