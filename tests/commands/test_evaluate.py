import json
from pathlib import Path

import pandas as pd
import pytest

import oncotriage
from oncotriage.errors import UserError

REFERENCE = Path(__file__).parents[1] / "stats" / "reference"
SMALL = pd.read_csv(REFERENCE / "small.csv.gz", float_precision="round_trip")


def values(file, **options):
    result = oncotriage.evaluate(file, "outcome", "risk", "risk_b", [0.03], resamples=100, **options)
    return {each["name"]: each["value"] for each in result["estimates"]}


def test_the_command_gives_rs_values_and_writes_nothing(cli, tmp_path):
    wanted = json.loads((REFERENCE / "expected.json").read_text())["predictions"]["ties"]
    arguments = [
        "evaluate",
        REFERENCE / "ties.csv.gz",
        "--outcome",
        "outcome",
        "--risk",
        "risk",
        "--compare",
        "risk_b",
        "--threshold",
        "0.03",
    ]
    estimates = cli.json(*arguments, cwd=tmp_path)["estimates"]
    found = {each["name"]: each for each in estimates}
    assert len(found) == len(estimates)
    assert [found["auc"]["lower"], found["auc"]["upper"]] == pytest.approx(wanted["auc"]["ci"], rel=1e-9)
    assert found["auc_difference"]["value"] == pytest.approx(wanted["delong_paired"]["difference"], rel=1e-9)
    assert found["npv_at_0.03"]["lower"] == pytest.approx(
        wanted["thresholds"]["0.03"]["npv"]["ci"][0], rel=1e-9
    )
    assert f"{wanted['calibration_slope']['estimate']:.3f}" in cli(*arguments, cwd=tmp_path).stdout
    assert not list(tmp_path.iterdir())


SAVED = {
    "plain.csv": lambda frame, path: frame.to_csv(path, index=False),
    "german.csv": lambda frame, path: frame.to_csv(
        path, index=False, sep=";", decimal=",", encoding="utf-16"
    ),
    "words.csv": lambda frame, path: (
        frame.assign(outcome=frame.outcome.map({0: " No", 1: "YES"})).rename(columns=str.upper).to_csv(path)
    ),
    "percent.csv": lambda frame, path: frame.assign(
        risk=[f"{100 * risk:.10f}%" for risk in frame.risk]
    ).to_csv(path),
    "sheet.xlsx": lambda frame, path: frame.to_excel(path, startrow=2, index=False),
    "flags.parquet": lambda frame, path: frame.astype({"outcome": bool}).to_parquet(path),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_the_same_figures(name, tmp_path):
    SAVED[name](SMALL, tmp_path / name)
    assert values(tmp_path / name) == pytest.approx(values(SMALL), rel=1e-9)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("outcome,rsk\n1,0.5", {}, "no column 'risk'. Did you mean 'rsk'"),
        ("outcome,risk\n", {}, "no row with both"),
        ("outcome,risk\n1,0.5\nSECRET,0.2", {}, "'outcome' is not 0 or 1.* row 3"),
        ("outcome,risk\n1,SECRET\n0,SECRET", {}, "'risk' is not a number in 2 rows, first in row 2"),
        ("outcome,risk\n1,-0.4\n0,0.2", {}, r"outside 0 to 1 in row 2\. For a score"),
        ("outcome,risk\n1,5 g/L\n0,2 g/dL", {"score": True}, "changes its unit"),
        ("outcome,risk\n1,0.5", {"positive": "cancer"}, "no cell of column 'outcome' is 'cancer'"),
        ("outcome,risk\n1,0.5", {"thresholds": [3]}, "write 3% as 0.03"),
        ("outcome,risk\n1,0.5", {"prevalence": 7}, "--prevalence is a share"),
        ("outcome,risk\n1,0.5", {"report": "predictions.csv"}, "name an .html file"),
        ("outcome,risk,id\n1,0.5,SECRET", {"patient": "id", "by": "id"}, "identifies patients"),
    ],
)
def test_bad_input_is_named_and_never_quoted(text, options, message, tmp_path):
    (tmp_path / "in.csv").write_text(text + "\n")
    with pytest.raises(UserError, match=message) as raised:
        oncotriage.evaluate(tmp_path / "in.csv", "outcome", "risk", **options)
    assert "secret" not in str(raised.value).lower()


def test_a_marker_whose_low_values_are_worse():
    flipped = values(SMALL.assign(risk_b=-SMALL.risk_b), compare_lower_is_worse=True, compare_threshold=-0.05)
    assert flipped == values(SMALL, compare_threshold=0.05)


def test_subgroups_are_found_by_name_and_add_up():
    frame = SMALL.assign(Sex=[0, 1] * 237, age=range(474), seen=["02/13/2018", "01/02/2019"] * 237)
    result = oncotriage.evaluate(
        frame.assign(age=frame.age % 60 + 30), "outcome", "risk", date="seen", resamples=100
    )
    parts = pd.DataFrame(result["subgroups"])
    assert parts.groupby("by")["events"].sum().to_dict() == {"sex": 36, "age": 36, "year": 36}
    assert parts.query("by != 'age'")["subgroup"].tolist() == ["0", "1", "2018", "2019"]


def test_cancers_gained_and_lost_by_severity():
    frame = pd.DataFrame(
        {
            "outcome": [1, 1, 1, 0],
            "risk": [0.9, 0.8, 0.1, 0.2],
            "rule": ["no", "yes", "yes", "no"],
            "stage": [4, 4, 1, None],
        }
    )
    result = oncotriage.evaluate(
        frame, "outcome", "risk", "rule", severity="stage", suppress_up_to=0, resamples=100
    )
    found = [
        each
        for each in result["comparisons"][0]["exchanges"]
        if (each["match"], each["by"]) == ("equal_referrals", "severity")
    ]
    assert [(each["subgroup"], each["gained"], each["lost"]) for each in found] == [("1", 0, 1), ("4", 1, 0)]


def test_matched_sets_and_shared_patients_are_resampled_together():
    frame = SMALL.assign(set=SMALL.index // 2, person=(SMALL.index + 1) // 2 + SMALL.index // 6 * 1000)
    by_set, linked = (
        oncotriage.evaluate(frame, "outcome", "risk", matched_set="set", **more)
        for more in ({}, {"patient": "person"})
    )
    by_six = oncotriage.evaluate(frame.assign(set=SMALL.index // 6), "outcome", "risk", matched_set="set")
    assert linked["estimates"] == by_six["estimates"] != by_set["estimates"]
    assert next(each for each in by_set["estimates"] if each["name"] == "oe_ratio")["value"] is None


@pytest.mark.parametrize("column", ["patient_id", "NHS Number"])
def test_repeated_patients_do_not_narrow_the_intervals(column):
    def auc(rows):
        result = oncotriage.evaluate(rows, "outcome", "risk", resamples=100)
        assert not result["subgroups"]
        found = next(each for each in result["estimates"] if each["name"] == "auc")
        return found["upper"] - found["lower"], "Patients repeat" in str(result["warnings"])

    once = SMALL[["outcome", "risk"]].assign(**{column: range(len(SMALL))})
    width, told = auc(once)
    assert not told
    assert auc(pd.concat([once] * 4)) == (pytest.approx(width, rel=0.05), True)


@pytest.mark.parametrize(
    ("risks", "advice"), [([0.2, 0.9, 1.1], "if it is a total"), ([0.2, 9, 11], "by 100")]
)
def test_one_risk_above_1_is_not_taken_for_a_column_of_percentages(risks, advice):
    with pytest.raises(UserError, match=advice):
        oncotriage.evaluate(pd.DataFrame({"cancer": [0, 1, 1], "risk": risks}), outcome="cancer", risk="risk")
