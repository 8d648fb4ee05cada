"""A study and a cohort for a table that belongs to no workspace: features, and a column with the outcome."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from oncotriage.cohorts.cleaning.rows import ONE_GROUP
from oncotriage.cohorts.cohort import DEVELOP, VALIDATE, Cohort
from oncotriage.cohorts.eligibility import first_reason, rule_failures
from oncotriage.cohorts.outcomes.completeness import Completeness
from oncotriage.cohorts.quality.statuses import biased_by_blanks, label_warnings, misspelt_label
from oncotriage.errors import UserError
from oncotriage.parsing.measurements import labels
from oncotriage.parsing.yes_or_no import yes_or_no_labels
from oncotriage.schemas.settings_file import Change, changed_settings
from oncotriage.schemas.study import Study
from oncotriage.stats.arrays import Floats
from oncotriage.stats.outcome import CENSORED, COMPETING, EVENT, UNKNOWN, Outcome
from oncotriage.storage.extracts.frames import FRAME, column_text
from oncotriage.tasks.notebook.columns import find_columns, possible_features, read_features
from oncotriage.tasks.scoring.files import USUAL_IDS
from oncotriage.vocabulary.labels import categorical, category, identifiers
from oncotriage.vocabulary.misspellings import misspellings

_DAY = date(2000, 1, 1)  # a cohort's events have a date, and these all share one
_ROW = "row number"


@dataclass(frozen=True)
class TableRoles:
    """What `fit` is told of a plain table's columns."""

    outcome: str | None = None
    positive: object = None
    time: str | None = None
    horizon: float | None = None
    competing: object = None
    patient: str | None = None
    group: str | None = None
    units: Mapping[str, str] | None = None


def table_cohort(
    frame: pd.DataFrame, roles: TableRoles, features: Sequence[str] | None, changes: Sequence[Change]
) -> tuple[Study, Cohort, list[str]]:
    """With warnings of whatever is left out."""
    outcome = roles.outcome or "outcome"
    if not (roles.outcome or find_columns(frame, [], [outcome])):
        raise UserError("fit: name the `outcome` column, or the `workspace` whose cohort this is.")
    if "outcome_cause" in frame and not roles.time:
        raise UserError("fit: this cohort has follow-up. Name its `workspace`, so that the censored count.")
    if bool(roles.time) != bool(roles.horizon) or (roles.horizon or 0) < 0:
        raise UserError("fit: `time` and a `horizon` above 0, in the same unit, go together.")
    named = list(filter(None, [outcome, roles.time, roles.patient, roles.group]))
    headers = find_columns(frame, named, ["split", *USUAL_IDS])
    cells = {name: column_text(frame[column]) for name, column in headers.items()}
    patient = roles.patient or next((name for name in USUAL_IDS[::-1] if name in headers), None)
    names, warnings = (
        possible_features(frame, [*named, "split"]) if features is None else (list(features), [])
    )
    if not names:
        raise UserError(f"{FRAME} has no column to learn from.")
    study = _study(roles, outcome, patient, names, changes)

    if "split" in cells:
        split = labels("split", cells["split"])
        if not set(split.categories) <= {DEVELOP, VALIDATE}:
            raise UserError(f"{FRAME}'s `split` has labels other than {DEVELOP} and {VALIDATE}. Rename them.")
        kept = np.asarray(split == DEVELOP)
        frame, cells = frame[kept], {name: column[kept] for name, column in cells.items()}
    size, numbers = len(frame), pd.Series(np.arange(len(frame))).astype("str")
    measured, kinds, lost = read_features(
        frame, list(dict.fromkeys([*names, *study.rule_columns])), study, {}
    )
    statuses = labels(outcome, cells[outcome])
    times = _times(frame[headers[roles.time]], cells[roles.time]) if roles.time else None
    found = _outcome(statuses, times, roles, study.outcome.horizon)
    if roles.time:
        warnings += label_warnings(outcome, statuses, _listed(roles.positive), _listed(roles.competing))
    patients = (
        pd.Series(identifiers(cells[patient])).astype("str").fillna(_ROW + numbers) if patient else numbers
    )
    failed = list(rule_failures(study.cohort.include, measured, size))
    events = pd.DataFrame(
        {
            "id": numbers,
            "patient": patients,
            "date": np.datetime64(_DAY, "s"),
            "group": labels(roles.group, cells[roles.group])
            if roles.group
            else categorical([ONE_GROUP] * size),
            "outcome": found.labels,
            "time": found.time,
            "cause": found.cause,
            "known": np.datetime64(_DAY, "s") + np.timedelta64(study.outcome.horizon, "D"),
            "matured": True,
            "split": DEVELOP,
            "excluded": first_reason(failed, size),
            "unsuited": first_reason([], size),
            "earlier_outcome": False,
            "unclear_history": False,
        }
    )
    cohort = Cohort(
        events, measured, None, {}, kinds, names, _DAY, Completeness(), [why for why, _ in failed]
    )
    warnings += [
        f"{step[DEVELOP]:,} rows are left out: {step['step']}."
        for step in cohort.flow()
        if step["kind"] == "excluded" and step[DEVELOP]
    ]
    return study, cohort, [*warnings, *lost]


def _study(
    roles: TableRoles, outcome: str, patient: str | None, names: list[str], changes: Sequence[Change]
) -> Study:
    # A study counts whole days. `time` may be in any unit, so the horizon stands as 1,000 of them.
    follow_up = {"time": roles.time, "time_unit": "days", "days": [0, 1000]} if roles.time else {}
    by = f" by {roles.horizon:g} of {roles.time}" if roles.time else ""
    table = {"file": "data/table", "patient": patient or _ROW, "units": roles.units or {}}
    settings = {
        "name": "table",
        "tables": {"table": table},
        "cohort": {"table": "table", "id": patient or _ROW, "group": roles.group},
        "features": [{"columns": names}],
        "outcome": {"column": outcome, "description": outcome + by, **follow_up},
    }
    return changed_settings(settings, {(): "fit"}, Study, changes)


def _listed(given: object) -> list[str]:
    return [str(label) for label in np.atleast_1d(np.asarray(given, object)) if label is not None]


def _times(column: "pd.Series[Any]", texts: pd.Categorical) -> Floats:
    times = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    if column.dtype.kind in "mM" or (np.isnan(times) & pd.notna(labels("time", texts))).any():
        raise UserError(f"fit: {column.name!r} must hold plain numbers, in the unit of `horizon`.")
    return times


def _outcome(cells: pd.Categorical, times: Floats | None, roles: TableRoles, horizon: int) -> Outcome:
    positive, competing = _listed(roles.positive), _listed(roles.competing)
    if competing and times is None:
        raise UserError("fit: `competing` needs `time` and `horizon`.")
    counts = Counter(cells.dropna())
    if slips := misspellings(counts, [*positive, *competing]):
        raise UserError(
            f"fit: {misspelt_label(roles.outcome or 'outcome', slips, counts)} Correct it or, if it does mean "
            "something else, replace it with `other`."
        )
    known, strange = yes_or_no_labels(cells, positive)
    died = np.asarray(cells.isin([category(label) for label in competing]))
    if (strange & ~died).any():
        raise UserError(
            f"fit: the outcome has {(strange & ~died).sum():,} cells that are not 0 or 1, yes or no, or blank. "
            "Name a case's label as `positive`, or a competing event's as `competing`."
        )
    if times is None or not roles.horizon:
        return Outcome.yes_or_no(known)
    time = times / roles.horizon * horizon
    if (time < 0).any() or np.isinf(time).any():
        raise UserError(f"fit: {roles.time!r} has negative or infinite times.")
    columns = roles.outcome or "outcome", roles.time or ""
    if fault := biased_by_blanks(*columns, pd.isna(cells), np.isnan(time), known == 1):
        raise UserError(f"fit: {fault}")
    conditions = [np.isnan(time), died, known == 1, known == 0]
    return Outcome.of(time, np.select(conditions, [UNKNOWN, COMPETING, EVENT, CENSORED], UNKNOWN), horizon)
