"""Accounting for every row of the extracts, and stopping when too many are faulty."""

from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from oncotriage.cohorts.counting import TableCount, count_rows, set_aside, too_many_faults
from oncotriage.cohorts.tables import Tables
from oncotriage.errors import UserError
from oncotriage.storage.exports import write_table
from oncotriage.storage.workspace import Workspace


@dataclass(frozen=True)
class Checked:
    counts: dict[str, TableCount]
    stops: list[str]  # why a run cannot go on

    def require_sound(self) -> "Checked":
        if self.stops:
            raise UserError("\n".join(self.stops))
        return self


def check_tables(workspace: Workspace, tables: Tables) -> Checked:
    """Count each table's rows, and list those set aside in the workspace."""
    counts = {name: count_rows(tables, name) for name in tables.files}
    rows = pd.concat([set_aside(tables, name) for name in tables.files], ignore_index=True)
    return judge_tables(workspace, tables, counts, rows)


def judge_tables(
    workspace: Workspace,
    tables: Tables,
    counts: dict[str, TableCount],
    rows: pd.DataFrame | Iterable[pd.DataFrame],
) -> Checked:
    write_table(rows, workspace.rejected_rows)
    faults = [too_many_faults(tables, name, count) for name, count in counts.items()]
    return Checked(
        counts, [f"{fault} Each row is listed in {workspace.rejected_rows}." for fault in faults if fault]
    )
