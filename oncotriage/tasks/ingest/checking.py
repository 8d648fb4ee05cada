"""Accounting for every row of the extracts, and stopping when too many are faulty or a column is in doubt."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass

import pandas as pd

from oncotriage.cohorts.cohort import Cohort
from oncotriage.cohorts.quality.counting import TableCount, count_rows, set_aside, too_many_faults
from oncotriage.cohorts.quality.linkage import linkage_doubts
from oncotriage.cohorts.quality.lost_cells import doubtful_columns
from oncotriage.cohorts.quality.outcome_labels import misspelt_outcomes
from oncotriage.cohorts.quality.periods import period_doubts
from oncotriage.cohorts.tables import Tables
from oncotriage.errors import UserError
from oncotriage.storage.exports import write_table
from oncotriage.storage.workspace import Workspace
from oncotriage.tasks.results import Record

_MOST_SHOWN = 5


@dataclass(frozen=True)
class Checked:
    counts: dict[str, TableCount]
    stops: list[str]  # why a run cannot go on

    def require_sound(self) -> "Checked":
        if self.stops:
            raise UserError("\n".join(self.stops))
        return self

    def as_dict(self) -> dict[str, Record]:
        return {name: asdict(count) for name, count in self.counts.items()}


def check_tables(workspace: Workspace, tables: Tables, listing: bool = True) -> Checked:
    """Count each table's rows and, if `listing`, list those set aside in the workspace."""
    counts = {name: count_rows(tables, name) for name in tables.files}
    return judge_tables(workspace, tables, counts, all_set_aside(tables) if listing else None)


def all_set_aside(tables: Tables) -> pd.DataFrame:
    return pd.concat([set_aside(tables, name) for name in tables.files], ignore_index=True)


def judge_tables(
    workspace: Workspace,
    tables: Tables,
    counts: dict[str, TableCount],
    rows: pd.DataFrame | Iterable[pd.DataFrame] | None,
) -> Checked:
    listed = "`oncotriage check` lists each row."
    if rows is not None:
        write_table(rows, workspace.rejected_rows)
        listed = f"Each row is listed in {workspace.rejected_rows}."
    stops = []
    for name, count in counts.items():
        doubts = [*_date_doubts(tables, name), *doubtful_columns(tables.study, name, count)]
        if fault := too_many_faults(tables, name, count):
            doubts = [" ".join([*doubts, str(fault), listed])]
        stops += [*_absent_tests(tables, name), *doubts]
    stops += dict.fromkeys(misspelt_outcomes(tables))
    return Checked(counts, [*stops, *dict.fromkeys(reason for _, reason in _table_doubts(tables))])


def doubted_tables(tables: Tables) -> dict[str, str]:
    """The tables whose doubts no row's problem can stand for, each with a reason. What rests on them is unsafe.

    A rejected index event, or result, still names its patient. A rejected event of any other kind looks like none.
    """
    study = tables.study
    counted = [use.table for use in study.uses if not use.of_tests]
    counted += [outcome.table for outcome in study.outcome.definitions if outcome.table]
    counted += study.cohort.history_tables
    events = [name for name in tables.files if name in counted]
    doubts = [*_table_doubts(tables), *((name, why) for name in events for why in _date_doubts(tables, name))]
    return dict(reversed(doubts))


def _absent_tests(tables: Tables, table: str) -> list[str]:
    return [
        f"No file of the table {table!r} has the column {test!r}, which its `tests` lists."
        for test in tables.study.tables[table].tests or ()
        if all(test in file.absent for file in tables.files[table])
    ]


def _table_doubts(tables: Tables) -> list[tuple[str, str]]:
    return [*linkage_doubts(tables), *period_doubts(tables)]


def _date_doubts(tables: Tables, table: str) -> list[str]:
    """With many files alike, the first few."""
    return [f"{file.name}, {doubt}" for file in tables.files[table] for doubt in file.facts.doubts][
        :_MOST_SHOWN
    ]


def why_empty(tables: Tables, cohort: Cohort) -> str | None:
    """Why a cohort has no eligible index event, if it has none."""
    if cohort.eligible.any():
        return None
    table = tables.study.cohort.table
    ((rows, usable, later),) = tables.query(
        f"""select count(*), count(*) filter (problem is null),
            count(*) filter (problem is null and known::date > $day) from {tables.rows(table)}""",
        day=cohort.as_of,
    )
    if len(cohort):
        reasons = cohort.events["excluded"].value_counts()
        why = f'all {len(cohort):,} index events are excluded, {reasons.iloc[0]:,} as "{reasons.index[0]}"'
    elif later:
        why = (
            f"all the index events of the table {table!r} are after {cohort.as_of}. If the dates were shifted to "
            "hide them, give a later `--as-of`; if not, check the table's `date` and `date_origin`"
        )
    elif usable:
        why = f"no row of the table {table!r} gives an index event by {cohort.as_of}"
    else:
        why = f"every row of the table {table!r} was rejected" if rows else f"the table {table!r} has no rows"
    return f"The cohort is empty: {why}."
