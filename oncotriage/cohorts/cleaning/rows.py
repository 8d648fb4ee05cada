"""The cells of one file as typed rows. No row is dropped: one that cannot be used carries its `problem`.

Every table has `patient`, `date`, `known` (the day on which the row became known), `rank`, `withdrawn` and
`problem`. Coded events add `code`; results add `value`, `note`, `written`, `unit` and `label`. The cohort's
table adds `id`, `group`, and those five for each column that the study uses, as `value:age` and so on.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, cast, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncotriage.cohorts.cleaning.births import Births
from oncotriage.cohorts.cleaning.follow_up import FollowUpReader
from oncotriage.cohorts.cleaning.layout import Layout, code_name
from oncotriage.cohorts.cleaning.patient_ids import read_patients
from oncotriage.cohorts.cleaning.values import CleanedColumns, in_catalogue, read_columns, read_results
from oncotriage.cohorts.cleaning.verdicts import value_verdicts
from oncotriage.parsing.dates import BLANK, ENTRY, PLACEHOLDER, UNCLEAR, DateRules, Dates, judge_dates
from oncotriage.parsing.file_facts import SMALL_SHARE, FileFacts
from oncotriage.parsing.measurements import labels, replaced
from oncotriage.parsing.values import FIRST_FAULT, FIRST_MISSING, Note
from oncotriage.schemas.settings.tables import DateOrder, Table
from oncotriage.schemas.tables import table_contract
from oncotriage.vocabulary.labels import (
    BLANKS,
    SEX_COLUMNS,
    SEX_UNKNOWN,
    categorical,
    identifiers,
    normalise,
    relabelled,
    tidy,
)

ONE_GROUP = "all"
RAGGED = "the row has too few or too many fields"
WITHDRAWN = "cancelled"
_LOOKED_AT = 10_000  # rows, to learn a file's period
PRELIMINARY, FINAL, CORRECTED, _CANCELLED = range(4)
_STATUS_WORDS = {  # the letters are HL7's
    PRELIMINARY: "p|r|s|i|preliminary|provisional|interim|partial|pending",
    FINAL: "f|u|final|authorised|authorized|verified|complete|completed|confirmed"
    "|validated|resulted|released|auth (verified)",
    CORRECTED: "c|a|corrected|correction|amended|revised|updated",
    _CANCELLED: "x|d|w|cancelled|canceled|deleted|withdrawn|void|rejected|entered in error|entered-in-error",
}
STATUSES = dict.fromkeys(BLANKS, FINAL) | {
    word: rank for rank, words in _STATUS_WORDS.items() for word in words.split("|")
}


class _Problems:
    """The first problem found in each row."""

    def __init__(self, rows: int) -> None:
        self._reasons: list[str] = []
        self._codes = np.full(rows, -1, np.int16)

    def add(self, reason: str, rows: NDArray[Any]) -> None:
        if not len(rows) or (rows.dtype == bool and not rows.any()):
            return
        self._codes[rows] = np.where(self._codes[rows] < 0, len(self._reasons), self._codes[rows])
        self._reasons.append(reason)

    def column(self) -> pd.Categorical:
        return categorical(self._reasons, self._codes)


def clean_rows(
    cells: Mapping[str, pd.Categorical],
    ragged: NDArray[np.bool_],
    unmatched: Mapping[str, NDArray[np.bool_]],
    layout: Layout,
    place: str,
    facts: FileFacts,
) -> CleanedColumns:
    """`unmatched` has, for each looked-up column, the rows whose patient was not found. What whole columns show is
    added to `facts`."""
    table, problems = layout.table, _Problems(len(ragged))
    problems.add(RAGGED, ragged)
    rows: CleanedColumns = {"patient": read_patients(cells[table.patient], table.id_length, facts)}
    rows |= _dates(cells, layout, facts, problems)
    rows |= _status(cells, layout, problems)
    if code := table.roles.get("code"):
        rows["code"] = relabelled(cells[code], lambda text: code_name(text, table))
    if layout.event_id:
        rows |= {"id": identifiers(cells[layout.event_id]), "group": _groups(cells, layout)}
        rows |= _columns(cells, rows["date"], layout, place, facts)
        follow_up = FollowUpReader(
            cells, layout, rows["date"], unmatched, partial(_later_dates, layout, facts), facts
        )
        rows |= follow_up.columns()
        for reason, impossible in follow_up.rejections:
            problems.add(reason, impossible)
    elif table.value:
        rows |= read_results(cells, layout, rows)
        rows["withdrawn"] |= _taken_back(replaced(cells[table.value], layout.relabel(table.value)), rows)
    for name, verdict in value_verdicts(cells, rows, layout).items():
        facts.verdicts.setdefault(name, verdict)

    for reason, failing in table_contract(table, layout.event_id).failures(rows).items():
        problems.add(reason, failing)
    rows["withdrawn"] &= pd.isna(problems.column())  # a row that names no event cannot cancel one
    problems.add(WITHDRAWN, rows["withdrawn"])
    if needed := [column for column in layout.for_scoring if column in unmatched]:
        problems.add(f"{table.patient}: not in the table {table.look_up!r}", unmatched[needed[0]])
    if "note" in rows:
        _add_result_problems(rows["code"], rows["note"], problems)
    implied = implied_columns(table, layout.wide)
    return {name: rows[name] for name in rows if name not in implied} | {"problem": problems.column()}


def implied_columns(table: Table, wide: bool) -> dict[str, str]:
    """SQL for the columns that follow from the table's settings alone. They are not stored."""
    implied = {} if table.available else {"known": "date"}
    if not (table.status or table.value or wide):  # a file of results may show a status that is not named
        implied |= {"rank": f"{FINAL}::tinyint", "withdrawn": "false"}
    return implied


def _dates(
    cells: Mapping[str, pd.Categorical], layout: Layout, facts: FileFacts, problems: _Problems
) -> CleanedColumns:
    table = layout.table
    if not table.date:
        undated = np.full(len(cells[table.patient]), "NaT" if table.is_register else ENTRY, "datetime64[s]")
        return {"date": undated, "known": undated}
    dates = _recorded(judge_dates(cells[table.date], _date_rules(layout, facts)), table.date, facts)
    for code, reason in enumerate(dates.problem.categories):
        problems.add(f"{table.date}: {reason}", dates.problem.codes == code)
    known, some = dates.moment, dates.moment[:: len(dates.moment) // _LOOKED_AT + 1]
    if len(days := np.sort(some[~np.isnat(some)]).astype("datetime64[D]")):
        strays = int(SMALL_SHARE * len(days))
        facts.dates = (days[strays].item(), days[-1 - strays].item())
    if column := table.available:
        available = _recorded(judge_dates(cells[column], _date_rules(layout, facts)), column, facts)
        for code, reason in enumerate(available.problem.categories):
            if reason not in (BLANK, PLACEHOLDER):
                problems.add(f"{column}: {reason}", available.problem.codes == code)
        facts.changes[f"{column}: {PLACEHOLDER}, taken as blank"] = int(
            (available.problem == PLACEHOLDER).sum()
        )
        known = np.where(np.isnat(available.moment), known, available.moment)
    return {"date": dates.moment, "known": known}


def _date_rules(layout: Layout, facts: FileFacts) -> DateRules:
    """One column of Excel's day numbers speaks for the file's others."""
    excel = any(verdict.get("date_origin") == "excel" for verdict in facts.verdicts.values())
    return DateRules.of(layout.table, layout.timezone, excel or facts.source.workbook)


def _later_dates(layout: Layout, facts: FileFacts, column: str, cells: pd.Categorical) -> Dates:
    """A column as sparse as that of deaths may not show its order of day and month. The index dates then do."""
    rules = _date_rules(layout, facts)
    dates = judge_dates(cells, rules)
    shown = facts.verdicts.get(layout.table.date or "", {}).get("date_order")
    if dates.verdict.get("date_order") == UNCLEAR and shown in get_args(DateOrder):
        dates = judge_dates(cells, replace(rules, order=cast(DateOrder, shown)))
    return _recorded(dates, column, facts)


def _recorded(dates: Dates, column: str, facts: FileFacts) -> Dates:
    if dates.verdict:
        facts.verdicts[column] = dates.verdict
    facts.doubts += [f"column {column}: {doubt}" for doubt in dates.doubts]
    facts.changes[f"{column}: on another day by the hospital's clocks"] = dates.moved
    return dates


def _columns(
    cells: Mapping[str, pd.Categorical], days: NDArray[Any], layout: Layout, place: str, facts: FileFacts
) -> CleanedColumns:
    """The measured columns of the cohort's table, with `age` from a date of birth."""
    texts, born = dict(cells), layout.table.born
    if born:
        births = Births.read(cells[born], days, _date_rules(layout, facts))
        for name in layout.measured:
            if normalise(name) == "age":
                texts[name] = births.ages(days)
            elif normalise(name) == normalise(born) and not layout.table.date:
                texts[name] = births.in_plain_form()  # a register's ages are worked out later, on any day
        if any(normalise(name) in ("age", normalise(born)) for name in layout.measured):
            _recorded(births.dates, born, facts)
    columns = read_columns(texts, layout)
    for name in layout.measured:
        if normalise(name) in SEX_COLUMNS and name in cells:
            unknown = _sex_is_unknown(cells[name], columns[f"label:{name}"], layout.relabel(name))
            columns[f"note:{name}"][unknown], columns[f"value:{name}"][unknown] = Note.NO_RESULT, np.nan
    return columns


def _sex_is_unknown(
    cells: pd.Categorical, sexes: pd.Categorical, relabel: Mapping[str, str] | None
) -> NDArray[np.bool_]:
    """The cells that say so, as against those not understood. 0 says so only where women have another label."""
    words = [*SEX_UNKNOWN, "0"] if "F" in sexes.categories else SEX_UNKNOWN
    return np.asarray(labels("", cells, relabel).isin(words))


def _status(cells: Mapping[str, pd.Categorical], layout: Layout, problems: _Problems) -> CleanedColumns:
    rank = np.full(len(cells[layout.table.patient]), FINAL, np.int8)
    if column := layout.table.status:
        stated = replaced(cells[column], layout.relabel(column))
        rank = np.array([*(STATUSES.get(tidy(text), -1) for text in stated.categories), FINAL], np.int8)[
            stated.codes
        ]
        problems.add(f"{column}: not a known status (map it with `relabel`)", rank < 0)
    return {"rank": rank, "withdrawn": rank == _CANCELLED}


def _taken_back(texts: pd.Categorical, rows: CleanedColumns) -> NDArray[np.bool_]:
    """The results that say that they are cancelled, or that are corrected to nothing."""
    says_cancelled = np.append(texts.categories.str.contains("cancel", case=False), False)[texts.codes]
    to_nothing = (rows["rank"] == CORRECTED) & (rows["note"] >= FIRST_MISSING) & in_catalogue(rows["code"])
    return np.asarray(says_cancelled | to_nothing)


def _groups(cells: Mapping[str, pd.Categorical], layout: Layout) -> pd.Categorical:
    if layout.group:
        return labels(layout.group, cells[layout.group], layout.relabel(layout.group))
    return categorical([ONE_GROUP], np.zeros(len(cells[layout.table.patient]), np.int8))


def _add_result_problems(codes: pd.Categorical, notes: NDArray[np.int8], problems: _Problems) -> None:
    listed = in_catalogue(codes)
    for note in map(Note, np.unique(notes[notes >= FIRST_MISSING])):
        problems.add(note.text, (notes == note) & (listed | (note < FIRST_FAULT)))


def ages(born: pd.Categorical, dates: NDArray[Any], table: Table) -> pd.Categorical:
    """Completed years on each date, as the text of an age column. An unreadable date of birth gives a faulty age."""
    return Births.read(born, dates, DateRules.of(table)).ages(dates)
