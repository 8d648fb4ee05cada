"""Published models outside training: on a file of patients, or on a workspace's cohort."""

from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd

from oncotriage.cohorts.building import build_cohort
from oncotriage.cohorts.cleaning import RAGGED
from oncotriage.cohorts.cohort import DEVELOP, Cohort
from oncotriage.errors import UserError
from oncotriage.models.derived.choice import adopt
from oncotriage.models.published.calculator import Calculator
from oncotriage.models.published.inputs import find_input
from oncotriage.models.published.predictor import Published
from oncotriage.models.published.use import score_as_it_stands
from oncotriage.schemas.catalogue import find_analyte
from oncotriage.schemas.derivation_settings import UpdateChoice
from oncotriage.schemas.labels import SEX_COLUMNS, categorical, fold
from oncotriage.schemas.measurements import Measurements, measure
from oncotriage.schemas.model_file import ModelFile
from oncotriage.schemas.readings import ValueRules
from oncotriage.schemas.values import find_decimal_mark
from oncotriage.stats.arrays import Floats
from oncotriage.storage.extracts.reading import read_extract
from oncotriage.storage.workspace import Workspace
from oncotriage.tasks.checking import check_tables
from oncotriage.tasks.ingest import open_tables
from oncotriage.tasks.scoring import output_table

USUAL_IDS = ("id", "referral_id", "patient_id", "patient", "participant", "person", "nhs_number")


def score_file_alone(path: Path, file: ModelFile, id_column: str | None = None) -> pd.DataFrame:
    """One row out for each row of a file that has a column for each of the model's inputs."""
    predictor = Published.alone(file)
    names = [name for declared in predictor.inputs for name in spellings(declared.name)]
    units = ["unit", *(f"{name}_unit{s}" for name in names for s in ("", "s"))]
    wanted = {
        fold(name): name for name in [*units, *USUAL_IDS, *names] if fold(name) != fold(id_column or "")
    }
    extract = read_extract(path, required=[id_column] if id_column else [], optional=list(wanted.values()))
    held = {name: find_input(name, extract.columns) for name in file.inputs}
    if absent := [name for name, column in held.items() if column is None]:
        raise UserError(
            f"{path} has no column {', '.join(absent)}. `oncotriage library {file.name}` lists the model's inputs."
        )
    cells = {name: extract.columns[column or ""] for name, column in held.items()}
    numbers = [declared.name for declared in predictor.inputs if declared.type == "number"]
    rules = ValueRules(find_decimal_mark([cells[name] for name in numbers], str(path)))
    tests = [name for name in numbers if fold(name) != "age"]
    measured = Measurements({}, {})
    for declared in predictor.inputs:
        column = cells[declared.name]
        if fold(declared.name) in SEX_COLUMNS and declared.type == "category":
            _refuse_zero_and_one(column, declared.name, path)
        if declared.name in numbers:
            column = _with_units(column, declared.name, extract.columns, alone=tests == [declared.name])
        measured |= measure(declared.name, declared, column, rules)
    scores = score_as_it_stands(predictor, measured, len(extract), [(RAGGED, extract.ragged)]).frame()
    found = id_column or next((name for name in USUAL_IDS if name in extract.columns), None)
    ids = extract.columns[found] if found else extract.row
    return output_table(scores.assign(id=ids), found or "row", predictor, file.name)


def spellings(name: str) -> list[str]:
    analyte = find_analyte(name)
    others = [analyte.code, analyte.name, *analyte.codes] if analyte else []
    return [*others, *(sorted(SEX_COLUMNS) if fold(name) in SEX_COLUMNS else []), name]


def _refuse_zero_and_one(column: pd.Categorical, name: str, path: Path) -> None:
    labels = {label.strip().removesuffix(".0") for label in column.remove_unused_categories().categories}
    if "0" in labels and labels <= {"0", "1", ""}:
        raise UserError(
            f"{path}: {name} is coded 0 and 1, which does not say who is male. Write it as F and M."
        )


def _with_units(
    cells: pd.Categorical, name: str, columns: Mapping[str, pd.Categorical], alone: bool
) -> pd.Categorical:
    """Cells with their row's unit, from a column such as `fit_unit`, or `unit` where there is one test."""
    named = [*(f"{own}_unit{s}" for own in spellings(name) for s in ("", "s")), *["unit"] * alone]
    units = next((columns[column] for column in named if column in columns), None)
    if units is None:
        return cells
    values, stated = (pd.Series(column).astype("str").fillna("").str.strip() for column in (cells, units))
    bare = values.str.contains(r"\d$") & stated.str.contains(r"[^-.?]")
    return categorical(values.where(~bare, values + " " + stated))


def cautions(file: ModelFile, risks: Floats) -> list[str]:
    """What whoever has just used the model should know."""
    return list(filter(None, [file.caution, Calculator(file).doubt(risks)]))


def workspace_cohort(workspace: Workspace, as_of: date, outcomes: bool = True) -> Cohort:
    with open_tables(workspace, workspace.study()) as tables:
        check_tables(workspace, tables).require_sound()
        return build_cohort(tables, as_of, outcomes=outcomes, on_the_day=False)


def update_on_workspace(
    workspace: Workspace, file: ModelFile, choice: UpdateChoice, as_of: date
) -> tuple[ModelFile, dict[str, Any]]:
    """The model updated on the development period, which leaves the validation period to judge it."""
    study = workspace.study()
    if study.cohort.matched or study.report.case_control:
        raise UserError("Cases and controls show no absolute risk, so a model cannot be updated on them.")
    developed = adopt(file, choice, workspace_cohort(workspace, as_of).labelled(DEVELOP), study)
    assert isinstance(developed.predictor, Published)
    return developed.predictor.file, developed.evidence
