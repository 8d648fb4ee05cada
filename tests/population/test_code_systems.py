"""A population's sites, earlier cancers and SQL, in more than one system of codes."""

import re
from datetime import date

import duckdb
import pytest

import oncotriage
from oncotriage.casefinding.queries import _Query
from oncotriage.errors import UserError
from oncotriage.schemas.settings_file import parse_settings
from oncotriage.schemas.study import Study
from tests.population.test_cohort import CUT_OFF, STUDY, cohort_of, on
from tests.support import matching_cells

PLAIN = re.sub(r"  - \{\w+: diagnoses.*\n", "", STUDY)
BOTH = PLAIN.replace("[C00-C97], exclude: [C44]", "[malignant], exclude: [non_melanoma_skin]").replace(
    "[bladder, ovary]", "{bladder: {codes: [C67, 188]}}"
)
ROWS = {
    "people": [(name, date(1960, 1, 1), "F") for name in "ABCDE"],
    "diagnoses": [
        ("A", on(-900), "174.9"),
        ("B", on(30), "188.9"),
        ("C", on(30), "C67.9"),
        ("D", on(-900), "173.3"),
        ("E", on(10), "197.0"),
        ("E", on(30), "188.9"),
    ],
}


def test_icd9_stops_a_population_until_its_sites_have_codes(tmp_path):
    with pytest.raises(UserError, match="ICD-9"):
        cohort_of(tmp_path, PLAIN, **ROWS)
    assert "ICD-9" in oncotriage.check(tmp_path)["stops"][0]
    outcomes = cohort_of(tmp_path, BOTH, **ROWS).filter(like="bladder").iloc[:, 0]
    assert outcomes.to_dict() == {"B": 1, "C": 1, "D": 0, "E": 1}


@pytest.mark.parametrize(
    ("codes", "cells"),
    [
        (["malignant"], ["C18.7", "C7A.0", "D3A.0", "153.3", "209.4", "363406005", "153000009"]),
        (["C43-C44"], ["C4A.9", "C43.1", "C45"]),
        (["C45-C50"], ["C4A.9", "C49.1", "C50"]),
        (["B13..", "44054006"], ["B130.", "b130.", "B14..", "44054006", "440540061"]),
    ],
)
def test_the_sql_matches_what_the_cohort_does(codes, cells):
    query = _Query(parse_settings(BOTH.encode(), Study, "study.yaml"), [], CUT_OFF)
    sql = f"select icd10 from (select unnest($cells) as icd10) e where {query.coded('diagnoses', codes, [])}"
    found = [cell for (cell,) in duckdb.execute(sql, {"cells": cells}).fetchall()]
    assert found == matching_cells(cells, codes) != []
