"""The cells of one file as typed rows. No row is dropped: one that cannot be used carries its `problem`.

Every table has `patient`, `date`, `known` (the day on which the row became known), `rank`, `withdrawn` and
`problem`. Coded events add `code`; results add `value`, `note`, `written`, `unit` and `label`. The cohort's
table adds `id`, `group`, and those five for each column that the study uses, as `value:age` and so on.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncotriage.schemas.catalogue import find_analyte
from oncotriage.schemas.dates import read_dates
from oncotriage.schemas.labels import BLANKS, categorical, fold, identifiers, patient_keys, relabelled, tidy
from oncotriage.schemas.measurements import labels, replaced
from oncotriage.schemas.readings import Readings, ValueRules, read_values
from oncotriage.schemas.study import Study
from oncotriage.schemas.table_settings import Table
from oncotriage.schemas.tables import failures, table_schema
from oncotriage.schemas.values import FIRST_FAULT, FIRST_MISSING, Note, find_decimal_mark

ONE_GROUP = "all"
RAGGED = "the row has too few or too many fields"
WITHDRAWN = "cancelled"
PARTS = ("value", "note", "written", "unit", "label")
PRELIMINARY, FINAL, _CORRECTED, _CANCELLED = range(4)
_STATUS_WORDS = {  # the letters are HL7's
    PRELIMINARY: "p|r|s|i|preliminary|provisional|interim|partial|pending",
    FINAL: "f|u|final|authorised|authorized|verified|complete|completed|confirmed",
    _CORRECTED: "c|a|corrected|correction|amended|revised|updated",
    _CANCELLED: "x|d|w|cancelled|canceled|deleted|withdrawn|void|rejected|entered in error|entered-in-error",
}
_STATUSES = dict.fromkeys(BLANKS, FINAL) | {
    word: rank for rank, words in _STATUS_WORDS.items() for word in words.split("|")
}


@dataclass(frozen=True)
class Layout:
    """What the study reads from one table."""

    table: Table
    event_id: str | None = None
    group: str | None = None
    measured: tuple[str, ...] = ()

    @classmethod
    def of(cls, study: Study, name: str) -> "Layout":
        if name != study.cohort.table:
            return cls(study.tables[name])
        wanted = [*study.column_features, *study.rule_columns, *study.outcome_columns, *study.carried_columns]
        first_spelling = {fold(column): column for column in reversed(wanted)}
        measured = tuple(dict.fromkeys(first_spelling[fold(column)] for column in wanted))
        return cls(study.tables[name], study.cohort.id, study.cohort.group, measured)

    @property
    def required(self) -> list[str]:
        return [*self.table.roles.values(), *filter(None, [self.event_id, self.group])]

    @property
    def personal(self) -> list[str]:
        """The columns that a look-up may give."""
        return list(dict.fromkeys([*self.measured, *filter(None, [self.table.born, self.group])]))

    def relabel(self, column: str) -> Mapping[str, str] | None:
        return next((own for name, own in self.table.relabel.items() if fold(name) == fold(column)), None)


class _Problems:
    """The first problem found in each row."""

    def __init__(self, rows: int) -> None:
        self._reasons: list[str] = []
        self._codes = np.full(rows, -1, np.int32)

    def add(self, reason: str, rows: NDArray[Any]) -> None:
        self._codes[rows] = np.where(self._codes[rows] < 0, len(self._reasons), self._codes[rows])
        self._reasons.append(reason)

    def column(self) -> pd.Categorical:
        return categorical(self._reasons, self._codes)


def clean_rows(
    cells: Mapping[str, pd.Categorical],
    ragged: NDArray[np.bool_],
    unmatched: NDArray[np.bool_],
    layout: Layout,
    place: str,
) -> dict[str, Any]:
    """`unmatched` are the rows whose patient could not be looked up."""
    table, problems = layout.table, _Problems(len(ragged))
    problems.add(RAGGED, ragged)
    rows: dict[str, Any] = {"patient": patient_keys(cells[table.patient], table.id_length)}
    rows |= _dates(cells, layout, place, problems)
    rows |= _status(cells, layout, problems)
    if table.code:
        rows["code"] = relabelled(cells[table.code], lambda text: code_name(text, table))
    numeric = [cells[name] for name in [table.value, *layout.measured] if name and name in cells]
    rules = ValueRules(table.decimal or find_decimal_mark(numeric, place), table.below_limit, table.units)
    if layout.event_id:
        rows["id"] = identifiers(cells[layout.event_id])
        rows |= _cohort_columns(cells, layout, rules, rows["date"], place)
    elif table.value:
        rows |= _results(cells, layout, rules, rows)
    schema = table_schema(table, layout.event_id)
    guarded = pd.DataFrame({name: rows[name] for name in {*schema.columns, "known"}}, copy=False)
    for reason, positions in failures(schema, guarded).items():
        problems.add(reason, positions)
    rows["withdrawn"] &= pd.isna(problems.column())  # a row that names no event cannot cancel one
    problems.add(WITHDRAWN, rows["withdrawn"])
    problems.add(f"{table.patient}: not in the table {table.look_up!r}", unmatched)
    if "note" in rows:
        _add_result_problems(rows["code"], rows["note"], problems)
    return rows | {"problem": problems.column()}


def code_name(code: str, table: Table) -> str | None:
    """A code in lower case, or the name that the study gives it. `NA` is sodium here, not a blank."""
    name = tidy(code).rstrip(".")
    name = name.removesuffix(".0") if name[:-2].isdigit() and table.value else name
    return table.rename.get(name, name) or None


def _dates(
    cells: Mapping[str, pd.Categorical], layout: Layout, place: str, problems: _Problems
) -> dict[str, Any]:
    table = layout.table
    if not table.date:
        undated = np.full(len(cells[table.patient]), "NaT", "datetime64[s]")
        return {"date": undated, "known": undated}
    dates = read_dates(cells[table.date], table.dates, f"{place}, column {table.date}")
    for code, reason in enumerate(dates.problem.categories):
        problems.add(f"{table.date}: {reason}", dates.problem.codes == code)
    known = dates.moment
    if table.available:
        available = read_dates(cells[table.available], table.dates, f"{place}, column {table.available}")
        problems.add(f"{table.available}: not a date", np.asarray(available.problem == "not a date"))
        known = np.where(np.isnat(available.moment), known, available.moment)
    return {"date": dates.moment, "known": known}


def _status(cells: Mapping[str, pd.Categorical], layout: Layout, problems: _Problems) -> dict[str, Any]:
    rank = np.full(len(cells[layout.table.patient]), FINAL, np.int8)
    if column := layout.table.status:
        stated = replaced(cells[column], layout.relabel(column))
        rank = np.array([*(_STATUSES.get(tidy(text), -1) for text in stated.categories), FINAL], np.int8)[
            stated.codes
        ]
        problems.add(f"{column}: not a known status (map it with `relabel`)", rank < 0)
    return {"rank": rank, "withdrawn": rank == _CANCELLED}


def _parts(readings: Readings, label: pd.Categorical) -> dict[str, Any]:
    return dict(
        zip(PARTS, (readings.value, readings.note, readings.written, readings.unit, label), strict=True)
    )


def _results(
    cells: Mapping[str, pd.Categorical], layout: Layout, rules: ValueRules, rows: dict[str, Any]
) -> dict[str, Any]:
    table = layout.table
    assert table.value
    texts = replaced(cells[table.value], layout.relabel(table.value))
    readings = read_values(rows["code"], texts, rules, cells.get(table.unit or ""))
    # Only a test outside the catalogue can turn out to be a category.
    unlisted = np.where(_in_catalogue(rows["code"]), -1, texts.codes)
    label = labels(
        table.value, pd.Categorical.from_codes(unlisted, dtype=texts.dtype).remove_unused_categories()
    )
    says_cancelled = np.append(texts.categories.str.contains("cancel", case=False), False)[texts.codes]
    corrected_to_nothing = (
        (rows["rank"] == _CORRECTED) & (readings.note >= FIRST_MISSING) & _in_catalogue(rows["code"])
    )
    return _parts(readings, label) | {"withdrawn": rows["withdrawn"] | says_cancelled | corrected_to_nothing}


def _in_catalogue(codes: pd.Categorical) -> NDArray[np.bool_]:
    listed = np.array([*(find_analyte(code) is not None for code in codes.categories.tolist()), False])
    return np.asarray(listed[codes.codes])


def _add_result_problems(codes: pd.Categorical, notes: NDArray[np.int8], problems: _Problems) -> None:
    listed = _in_catalogue(codes)
    for note in map(Note, np.unique(notes[notes >= FIRST_MISSING])):
        problems.add(note.text, (notes == note) & (listed | (note < FIRST_FAULT)))


def _cohort_columns(
    cells: Mapping[str, pd.Categorical], layout: Layout, rules: ValueRules, dates: NDArray[Any], place: str
) -> dict[str, Any]:
    nothing = categorical([], np.full(len(dates), -1))
    group = categorical([ONE_GROUP], np.zeros(len(dates), np.int8))
    if layout.group:
        group = labels(layout.group, cells[layout.group], layout.relabel(layout.group))
    columns: dict[str, Any] = {"group": group, "filled": np.zeros(len(dates), np.int16)}
    for name in layout.measured:
        texts = cells.get(name, nothing)
        if layout.table.born and fold(name) == "age":
            texts = ages(cells[layout.table.born], dates, layout.table, place)
        readings = read_values(name, replaced(texts, layout.relabel(name)), rules)
        label = nothing if find_analyte(name) else labels(name, texts, layout.relabel(name))
        columns |= {f"{part}:{name}": column for part, column in _parts(readings, label).items()}
        columns["filled"] += readings.note != Note.BLANK
    return columns


def ages(born: pd.Categorical, dates: NDArray[Any], table: Table, place: str) -> pd.Categorical:
    """Completed years on each date, as the text that an age column would hold."""
    births = pd.DatetimeIndex(read_dates(born, table.dates, f"{place}, column {table.born}").moment)
    days = pd.DatetimeIndex(dates)
    birthday_to_come = days.month * 100 + days.day < births.month * 100 + births.day
    years = np.array(days.year - births.year - birthday_to_come, float)
    without_century = np.append(~born.categories.str.contains(r"\d{4}"), False)[born.codes]
    years[without_century] %= 100
    codes, distinct = pd.factorize(years)
    return categorical([f"{age:g}" for age in distinct], codes)
