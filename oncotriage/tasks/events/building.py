"""From cleaned files to a cohort of index events: to check, to write out, or to train on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from oncotriage.cohorts.building import require_rule_columns, unknown_hold_out
from oncotriage.cohorts.cohort import Cohort
from oncotriage.cohorts.dependencies import column_of, with_parts
from oncotriage.cohorts.quality.data_warnings import data_warnings
from oncotriage.cohorts.quality.follow_up import blanks_fault, follow_up_fault
from oncotriage.cohorts.quality.table_codes import TableCodes
from oncotriage.cohorts.tables import Tables
from oncotriage.errors import UserError
from oncotriage.memory import park
from oncotriage.parsing.measurements import SMALLEST_COUNT, Column
from oncotriage.parsing.value_rules import ValueRules
from oncotriage.progress import step
from oncotriage.schemas.study import Study
from oncotriage.stats.outcome import UNKNOWN
from oncotriage.storage.exports import write_table
from oncotriage.storage.logs.monitor_store import restrictions
from oncotriage.storage.model_files import citing_lines
from oncotriage.tasks.events.data_doubts import with_doubts
from oncotriage.tasks.events.stops import too_few_to_train, training_stops
from oncotriage.tasks.follow_up import Cohorts, OutcomeGaps
from oncotriage.tasks.ingest.checking import Checked, check_tables, why_empty
from oncotriage.tasks.results import CheckResult, CohortResult
from oncotriage.tasks.run import CleanedFiles, Run, clean_extracts
from oncotriage.vocabulary.catalogue import find_analyte
from oncotriage.vocabulary.labels import categorical


@dataclass(frozen=True)
class BuiltCohort:
    """The cohorts wait on disk, as fitting needs the memory and only some of their rows."""

    eligible: Callable[[], Cohort]
    everyone: Callable[[], Cohort]  # without the features
    checked: Checked
    follow_up: OutcomeGaps
    warnings: list[str]


@contextmanager
def _tables(run: Run, files: CleanedFiles) -> Iterator[Tables]:
    with citing_lines(run.study, run.workspace.root), Tables(run.study, files, run.scratch) as tables:
        yield tables


def build(run: Run, files: CleanedFiles) -> BuiltCohort:
    with _tables(run, files) as tables:
        with step("Checking every row"):
            checked = check_tables(run.workspace, tables).require_sound()
        with step("Linking results and outcomes"):
            follow_up = OutcomeGaps.read(run.workspace)
            everyone, eligible = follow_up.everyone_and_eligible(run.workspace, tables, run.as_of)
            if reason := why_empty(tables, everyone) or _design_fault(run.study, everyone):
                raise UserError(reason)
            warnings = data_warnings(tables, everyone, eligible)
    return BuiltCohort(park(eligible, run.scratch), park(everyone, run.scratch), checked, follow_up, warnings)


def _design_fault(study: Study, cohort: Cohort) -> str | None:
    return unknown_hold_out(study.split, cohort) or follow_up_fault(study, cohort)


def check(run: Run) -> CheckResult:
    workspace, study = run.workspace, run.study
    with _tables(run, clean_extracts(run)) as tables:
        checked = check_tables(workspace, tables)
        cohort = OutcomeGaps.read(workspace).cohort(
            workspace, tables, run.as_of, on_the_day=False, strict=False
        )
        require_rule_columns(tables, cohort.measured, cohort.features)
        systems = TableCodes(tables, run.as_of).systems()
        warnings = data_warnings(tables, cohort, cohort)
        reasons = [why_empty(tables, cohort), _design_fault(study, cohort)]
        stops = [*checked.stops, *cohort.stops.values(), *filter(None, reasons)]
    stops = stops or training_stops(study, cohort, workspace.root)
    if shortage := too_few_to_train(study, cohort):
        warnings.append(f"`train` would stop for want of data. {shortage}")
    present = {
        name: int((~pd.isna(cohort.measured.values[name]))[cohort.eligible].sum()) for name in cohort.features
    }
    return {
        "study": study.name,
        "simulated": study.simulated,
        "tables": checked.as_dict(),
        "rejected_rows": str(workspace.rejected_rows),
        "code_systems": systems,
        "flow": cohort.flow(),
        "complete_to": cohort.complete_to.isoformat() if cohort.complete_to else None,
        "patients_in_both_periods": cohort.patients_in_both_periods(),
        "features": {
            name: cohort.kinds[name].model_dump() | {"present": count / max(int(cohort.eligible.sum()), 1)}
            for name, count in present.items()
            if count >= SMALLEST_COUNT or name not in cohort.sampled  # a stray test code may be anything
        },
        "warnings": warnings,
        "stops": stops,
    }


def sound_cohort(run: Run, to_fit: bool = False, listing: bool = True) -> Cohorts:
    """From tables that are sound. See `check_tables` for `listing`."""
    workspace = run.workspace
    with _tables(run, clean_extracts(run)) as tables:
        check_tables(workspace, tables, listing).require_sound()
        cohorts = OutcomeGaps.read(workspace).everyone_and_eligible(
            workspace, tables, run.as_of, for_holds=not to_fit, on_the_day=to_fit
        )
        if reason := why_empty(tables, cohorts.everyone) or blanks_fault(run.study.outcome, cohorts.everyone):
            raise UserError(reason)
    return cohorts


def write_cohort(run: Run, out: Path) -> CohortResult:
    everyone, rows = sound_cohort(run)
    write_table(with_doubts(cohort_frame(run.study, rows), run.study, rows, restrictions(run.workspace)), out)
    return {"out": str(out), "rows": len(rows), "features": len(rows.features), "flow": everyone.flow()}


def cohort_frame(study: Study, rows: Cohort) -> pd.DataFrame:
    """With the group and the rules' columns, so that it can be given straight to `score`."""
    columns: dict[str, Any] = {study.cohort.id: rows.events["id"]}
    if study.cohort.group:
        columns[study.cohort.group] = rows.events["group"]
    if "matched_set" in rows.events:
        columns["matched_set"] = rows.events["matched_set"]
    carried = filter(None, map(rows.measured.find, [*study.rule_columns, *study.cohort.keep]))
    for name in [*with_parts(rows.kinds, rows.features), *carried]:
        columns.setdefault(name, _in_stated_unit(study, rows, name))
    columns |= {"outcome": rows.events["outcome"].astype("Int8"), "split": rows.events["split"]}
    if study.outcome.has_follow_up:
        time, cause = rows.follow_up.time, rows.follow_up.cause
        columns["outcome_days"] = np.where(cause == UNKNOWN, np.nan, time)
        columns["outcome_cause"] = pd.arrays.IntegerArray(cause, cause == UNKNOWN)
        columns["outcome_matured"] = rows.events["matured"].astype("int8")
    return pd.DataFrame(columns)


def _in_stated_unit(study: Study, cohort: Cohort, name: str) -> Column:
    """A value without a unit is in the one that the study states, in the files that we write as in those we read."""
    source, column = column_of(study, cohort.kinds, name), cohort.measured.values[name]
    code, analyte, rules = source.code, find_analyte(source.code), ValueRules.of(study.table_of(source))
    if not (analyte and (unit := rules.unit(code)) and isinstance(column, np.ndarray)):
        return column
    if factor := rules.factor(code, unit):
        return (column / factor).round(10)
    # A count cannot be written as the percentage that it came from, so it states its own unit.
    return categorical([None if np.isnan(value) else f"{value} {analyte.unit}" for value in column.tolist()])
