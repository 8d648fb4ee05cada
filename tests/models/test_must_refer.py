"""A must-refer finding in a study's model is explained as what decides the score. All data are simulated."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from oncotriage.models.published.files import parse_model_file
from oncotriage.models.published.predictor import Published
from oncotriage.tasks.scoring.published import workspace_cohort
from tests.models.test_derivation import workspace_of
from tests.reports.pages import tables
from tests.support import train_here

SCORE = """
name: mine
title: My score
kind: points
outcome: cancer
citation: Nobody
population: {description: Adults}
inputs: {pain: {finding: yes}, mass: {finding: yes}, jaundice: {finding: yes}}
terms: [{when: {pain: yes}, weight: 4}]
must_refer: {when: [{mass: yes}, {jaundice: yes}], score: 100}
examples: [{inputs: {pain: yes}, gives: 4}]
"""


@pytest.fixture
def workspace(tmp_path):
    row = np.arange(800)
    findings = {"pain": row % 2 == 0, "mass": row % 10 == 0, "jaundice": row < 0, "outcome": row % 4 == 0}
    people = pd.DataFrame(findings).astype(int).assign(year=2020 + row // 400)
    (tmp_path / "mine.yaml").write_text(SCORE)
    return workspace_of(tmp_path, people, "model: {published: mine.yaml}")


def test_the_finding_takes_the_whole_rise_from_the_average(workspace):
    rows = workspace_cohort(workspace, date(2025, 1, 1))
    predictor = Published.for_cohort(parse_model_file(SCORE, "mine.yaml"), rows)
    values = {"pain": np.array([1.0, 1]), "mass": np.array([1.0, 0]), "jaundice": np.zeros(2)}
    parts = predictor.contributions(values, rows.groups[:2])
    assert {name: part.tolist() for name, part in parts.items()} == {
        "pain": [0, 2], "mass": [98, 0], "jaundice": [0, 0],
    }  # fmt: skip


def test_the_report_never_gives_it_an_importance_of_nothing(workspace):
    found = tables(train_here(workspace.root, date(2025, 1, 1))["exact_report"])
    had, never_had = (found["importance"][name,] for name in ("mass", "jaundice"))
    assert float(had["Mean absolute SHAP value"][0]) == pytest.approx(2 * 0.1 * 0.9 * 98, rel=0.1)
    assert never_had["Mean absolute SHAP value"][0] == "\N{EN DASH}"
    assert "must-refer" in had["Effect"][0] and "must-refer" in never_had["Effect"][0]
