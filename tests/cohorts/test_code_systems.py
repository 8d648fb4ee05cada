"""A code means what its system says, and codes that no list speaks for never pass as negatives."""

import json
from datetime import date
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import oncotriage
from oncotriage.days import A_DAY
from oncotriage.errors import UserError
from oncotriage.monitoring.days import day_of
from oncotriage.storage.workspace import Workspace
from oncotriage.tasks.nightly.data_window import DataWindow
from oncotriage.vocabulary.codes import CodeIndex
from tests.cohorts.test_events_and_matching import MATCHED_STUDY, person
from tests.support import (
    LINKED_STUDY,
    cohort_of,
    linked_workspace,
    matching_cells,
    train_here,
    write_workspace,
)

READ = ["B13..", "B34..", "C10..", "C10E.", "C04..", "D00..", "G30.."]
SNOMED = ["363406005", "254837009", "44054006", "38341003"]
ATLAS = """"Concept Set ID","Name","Concept ID","Concept Code","Concept Name","Domain","Vocabulary"
"7","Colon","4180790","363406005","Malignant tumor of colon","Condition","SNOMED"
"""


def coded(folder, cells, codes="[cancer]", system="", feature=""):
    """One referral for each cell, which is dated a month after it."""
    study = LINKED_STUDY.replace("[C00-C97]", codes).replace("  - {nearest: labs, days: [-90, 14]}", feature)
    study = study.replace("code: icd10", f"code: icd10, code_system: {system}") if system else study
    return linked_workspace(
        folder,
        study,
        referrals="\n".join(f"R{n:03d},P{n},2015-01-01,60" for n in range(len(cells))),
        diagnoses="\n".join(f'P{n},2015-02-01,"{cell}"' for n, cell in enumerate(cells)),
    )


def outcomes(folder, *arguments, **options):
    return cohort_of(coded(folder, *arguments, **options))["outcome"].fillna(-1).tolist()


def night(folder):
    opened, days = Workspace.open(folder), (day_of(date(2014, 1, 1)), day_of(date(2020, 1, 1)))
    return DataWindow.read(opened, opened.study(), SimpleNamespace(kinds={}), *days)


@pytest.mark.parametrize(
    ("codes", "wanted", "others"),
    [
        (["cancer"], ["D63.0*C18.7", "C18.7†D63.0*", "Sigmoid colon (C18.7)", "C18.7-Colon"], ["D63.0*"]),
        (["cancer"], ["Colon [153.3]", "153.3 colon", "1533.0", "C7A.010"], ["polyp of 150 mm", "D3A.00"]),
        (["cancer"], ["1400", "208.91", "2330", "20930", "209.71"], ["20940", "2113", "V1005", "15.3"]),
        (["C43-C44"], ["C4A.9", "c4a0", "C43.9", "C44"], ["C45.0", "C41"]),
        (["C45-C50"], ["C49.9", "C50"], ["C4A.9"]),
        (["C43"], ["C43.9"], ["C4A.9"]),
        (["C73-C80"], ["C7A.00", "C7B.8"], ["C81"]),
        (["C76-C80", "D37-D48"], ["C79.5", "D39"], ["C7A.00", "D3A.00"]),
        (["443392"], ["443392", "443392.0"], ["4433920", "44339"]),
        (["363406005"], ["363406005"], ["3634060051000119100"[:16], "44054006"]),
        (["153"], ["153", "153.3", "1539"], ["15.3", "154"]),
        (["B13..", "H33z."], ["B13..", "B130.", "B13..00", "H33z0"], ["b13..", "H33Z.", "B14..", "B13.9"]),
        (["hb", "weight loss"], ["HB", "weight_loss"], ["hba1c"]),
        (["0104*", "718-7"], ["0104020L0AAAAAA", "718-7"], ["0106020M0", "7180-3"]),
    ],
)
def test_what_a_list_matches(codes, wanted, others):
    assert matching_cells(wanted + others, codes) == wanted


def test_ctv3_codes_stand_for_themselves():
    assert CodeIndex(["B13", "B130", "XE1vV"], "ctv3").matching(["B13..", "XE1vV"]) == [0, 2]


@pytest.mark.parametrize(
    ("cells", "codes", "said"),
    [
        (READ, "[cancer]", "Read codes"),
        (READ, "[C00-C97]", "Read codes"),
        (["B13", "C10", "C10E", "H33z"], "[cancer]", "Read codes"),
        (SNOMED, "[cancer]", "SNOMED CT"),
        (["C18.7", "C61", *SNOMED], "[cancer]", "SNOMED CT"),
        (["4180790", "201826"], "[363406005]", "OMOP"),
        (["4019", "1533", "C187"], "[C00-C97]", "ICD-9"),
        (["4019", "1733", "C187"], "[cancer], exclude: [C44]", "`codes` and `exclude`"),
        (["150", "160", "170"], "[cancer]", "`code_system`"),
        (["colon cancer", "piles"], "[cancer]", "no known system"),
    ],
)
def test_codes_without_a_list_stop_the_run(tmp_path, cells, codes, said):
    assert said in oncotriage.check(coded(tmp_path, cells, codes))["stops"][0]
    with pytest.raises(UserError, match=said):
        cohort_of(tmp_path)


@pytest.mark.parametrize(
    ("cells", "codes", "system", "expected"),
    [
        (["4019", "1533", "C187", "162.9, C34.90", "56210"], "[cancer]", "", [0, 1, 1, 1, 0]),
        (["1733", "C44.3", "1533"], "[cancer], exclude: [non_melanoma_skin]", "", [0, 0, 1]),
        (["1533", "C187"], "[C00-C97, icd9:none]", "", [0, 1]),
        (["153", "401"], "[cancer]", "icd9", [1, 0]),
        (["153", "1530"], "[153]", "other", [1, 0]),
        (READ, "[B0...-B6...]", "", [1, 1, 0, 0, 0, 0, 0]),
        (["B1z00", "B1Z00", "b1z00", "G30.."], "[B1z..]", "", [1, 0, 0, 0]),
        (["B13", "b13", "C10"], "[B13..]", "read", [1, 0, 0]),
        (["C18.7", *SNOMED], "[cancer, 363406005, 254837009]", "", [1, 1, 1, 0, 0]),
        (["C18.7", "NULL", "-", "I10X", "C61X 8140/3"], "[C00-C97]", "", [1, 0, 0, 0, 1]),
    ],
)
def test_outcomes_in_each_system(tmp_path, cells, codes, system, expected):
    assert outcomes(tmp_path, cells, codes, system) == expected


def test_a_rare_slip_leaves_only_its_own_outcome_unknown(tmp_path):
    assert outcomes(tmp_path, ["see letter", "C18", *["I10"] * 150]) == [-1, 1, *[0] * 150]
    assert any(
        "1 rows of 'diagnoses' hold no code" in text for text in oncotriage.check(tmp_path)["warnings"]
    )


@pytest.mark.parametrize(
    ("content", "cells"),
    [
        ('code,term\n363406005,"Tumour, colon"\n', ["363406005", "44054006"]),
        ("\ufeffid,name,active\r\n363406005,Colon,y\r\n", ["363406005", "44054006"]),
        ("CTV3ID,CTV3PreferredTermDesc\nXE1vV,Colon\nB13..,Colon\n", ["XE1vV", "XE1vv", "C10.."]),
        ("code,term\nC1000,Diabetes\nC10..,Diabetes\n", ["C1000", "B13.."]),
        ("icd10_code,description\nC18,Colon\n", ["C187", "C61X"]),
        ("code\n363406005.0\n", ["363406005", "44054006"]),
        ("C18\nC19\n", ["C187", "C61X"]),
        (ATLAS, ["4180790", "41807900", "201826"]),
        (ATLAS, ["363406005", "44054006"]),
    ],
)
def test_a_list_in_a_file(tmp_path, content, cells):
    (tmp_path / "codelist.csv").write_text(content)
    assert outcomes(tmp_path, cells, "[codelist.csv]") == [1] + [0] * (len(cells) - 1)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (None, "no such code list"),
        ("term,note\ncolon,x\n", "no column of codes"),
        ("code,term\n", "lists no codes"),
        ("code\n1.08281E+15\n", "rounded"),
        ("Concept ID,Vocabulary,Exclude,Descendants\n443392,SNOMED,false,true\n", "includedConcepts.csv"),
    ],
)
def test_a_list_that_cannot_be_used(tmp_path, content, said):
    if content:
        (tmp_path / "codelist.csv").write_text(content)
    with pytest.raises(UserError, match=said):
        outcomes(tmp_path, SNOMED, "[codelist.csv]")


def test_a_list_is_locked_with_its_model(tmp_path):
    random = np.random.default_rng(0)
    age, day = (
        random.integers(20, 90, 900),
        np.datetime64("2015-01-01") + random.integers(0, 1400, 900) * A_DAY,
    )
    ids, cancer = [f"P{n}" for n in range(900)], random.random(900) < (age / 100) ** 3
    study = LINKED_STUDY.replace("[C00-C97]", "[colon.csv]") + "model: {trials: 1, learners: [logistic]}\n"
    write_workspace(
        tmp_path,
        study.replace("  - {nearest: labs, days: [-90, 14]}\n", ""),
        referrals=pd.DataFrame({"referral_id": ids, "patient_id": ids, "referral_date": day, "age": age}),
        labs="patient_id,sample_date,test,result\n",
        diagnoses=pd.DataFrame(
            {
                "patient_id": ids,
                "diagnosis_date": day + 9 * A_DAY,
                "icd10": np.where(cancer, SNOMED[0], SNOMED[2]),
            }
        ),
    )
    (tmp_path / "colon.csv").write_text(ATLAS)
    model = train_here(tmp_path)["model"]
    manifest = json.loads((tmp_path / "models" / model / "model.json").read_text())
    assert manifest["study"]["code_lists"] == {"colon.csv": ["omop:4180790", "snomed:363406005"]}
    (tmp_path / "colon.csv").unlink()
    assert oncotriage.reproduce(workspace=tmp_path, model=model)["reproduced"]
    assert oncotriage.score(out=tmp_path / "scores.csv", workspace=tmp_path)["rows"] == 900


def test_a_night_goes_on_with_outcomes_unknown_since_the_system_changed(tmp_path):
    linked_workspace(
        tmp_path,
        referrals="R1,P1,2015-01-01,60\nR2,P2,2015-01-01,60\nR3,P3,2016-01-01,60\nR4,P4,2016-01-01,60\n"
        "R5,P3,2018-01-01,60",
        diagnoses="P1,2015-02-01,C18.7\nP3,2016-02-01,363406005",
    )
    data_window = night(tmp_path)
    np.testing.assert_array_equal(data_window.cohort.outcome[:4], [1, 0, np.nan, np.nan])
    assert data_window.cohort.events["earlier_outcome"].tolist() == [False] * 4 + [True]
    assert "SNOMED CT" in data_window.doubted["diagnoses"]


def test_a_feature_is_not_absent_where_its_codes_are_not_understood(tmp_path):
    feature = "  - {name: diabetes, any: {table: diagnoses, codes: [E11]}}"
    linked_workspace(
        tmp_path,
        LINKED_STUDY.replace("  - {nearest: labs, days: [-90, 14]}", feature).replace("C00-C97", "cancer"),
        referrals="\n".join(f"R{n},P{n},2015-01-01,60" for n in range(3)),
        diagnoses="P0,2014-06-01,E11.9\nP1,2014-06-01,250.00\nP2,2014-06-01,I10\nP8,2014-06-01,401.9\nP9,2014-06-01,401.9",
    )
    with pytest.raises(UserError, match="ICD-9 codes, and the feature 'diabetes'"):
        cohort_of(tmp_path)
    measured = night(tmp_path).cohort.measured
    np.testing.assert_array_equal(measured.values["diabetes"], [1, np.nan, 0])
    assert measured.faults["diabetes"].astype(bool).tolist() == [False, True, False]


def test_mimics_two_systems_are_told_apart_as_its_own_column_says(public_data):
    rows = pd.read_csv(public_data / "mimic_demo/hosp/diagnoses_icd.csv.gz", dtype=str)
    code, nine = rows["icd_code"].str.strip(), rows["icd_version"] == "9"
    in_nine = code.str.match(r"1[4-9]\d|20[0-8]|209[0-37]|23[0-4]")
    expected = np.where(nine, in_nine, code.str.match("C|D0"))
    index = CodeIndex(code.tolist())
    assert index.matching(["cancer"]) == np.flatnonzero(expected).tolist()
    assert expected[nine].any() and expected[~nine].any()
    assert nine[list(index.cells_by_system["icd9",])].all()
    assert not nine[list(index.cells_by_system["icd10",])].any()
    assert ("other",) not in index.cells_by_system


@pytest.mark.parametrize(
    ("file", "column", "system"),
    [
        ("omop_mimic_demo/condition_occurrence.csv.gz", "condition_concept_id", "omop"),
        ("omop_synthea/CONDITION_OCCURRENCE.csv.gz", "condition_concept_id", "omop"),
        ("omop_synthea/CONDITION_OCCURRENCE.csv.gz", "condition_source_value", "snomed"),
    ],
)
def test_omop_samples_show_their_system(public_data, file, column, system):
    cells = sorted(set(pd.read_csv(public_data / file, dtype=str)[column]) - {"0"})  # 0 is "not mapped"
    assert CodeIndex(cells).cells_by_system == {(system,): set(range(len(cells)))}


def test_a_built_in_list_says_nothing_of_local_codes(tmp_path):
    with pytest.raises(UserError, match="no known system"):
        outcomes(tmp_path, ["2097", "1533"], "[cancer]", "other")


def test_a_matched_study_finds_its_cases_in_both_systems(tmp_path):
    register = pd.DataFrame([person(name) for name in "abcdefghij"])
    diagnoses = "p,day,code\na,2016-01-01,153.3\nb,2017-01-01,C18.7\nc,2010-01-01,153.9\nc,2018-01-01,C18\n"
    write_workspace(tmp_path, MATCHED_STUDY, register=register, diagnoses=diagnoses)
    with pytest.raises(UserError, match="ICD-9"):
        cohort_of(tmp_path)
    write_workspace(tmp_path, MATCHED_STUDY.replace("codes: C18", "codes: [C18, 153]"))
    outcome = cohort_of(tmp_path)["outcome"]
    assert list(outcome[outcome == 1].index) == ["a@2016-01-01", "b@2017-01-01"]
