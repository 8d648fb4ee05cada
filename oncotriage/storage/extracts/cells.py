"""A table's cells, with the place of each row, whatever kind of file they came from."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from numpy.typing import NDArray

from oncotriage.schemas.labels import JOINERS, categorical, fold

ROW, _SHEET, _RAGGED = "\0row", "\0sheet", "\0ragged"  # names that no file's column has


@dataclass(frozen=True)
class Extract:
    """The cells of one table, as text. Empty rows and repeats of the header are gone."""

    columns: dict[str, pd.Categorical]  # under the names that were asked for; an empty cell is "" or missing
    row: NDArray[np.int64]  # as a spreadsheet numbers it; in Parquet, from 1
    sheet: pd.Categorical  # missing outside a workbook
    ragged: NDArray[np.bool_]  # the row has too few or too many fields, so its cells may be out of place

    def __len__(self) -> int:
        return len(self.row)


def cell_text(cell: object) -> str:
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def numbered(columns: dict[str, Any], rows: Any, ragged: Any = None, sheet: str | None = None) -> pa.Table:
    return pa.table(
        {
            **columns,
            ROW: pa.array(rows, pa.int64()),
            _SHEET: pa.repeat(pa.scalar(sheet, pa.string()), len(rows)),
            _RAGGED: pa.array(np.zeros(len(rows), bool) if ragged is None else ragged, pa.bool_()),
        }
    )


def by_column(rows: Collection[list[Any]], positions: dict[str, int]) -> dict[str, pa.Array]:
    return {
        name: pa.array([cell_text(row[position]) if position < len(row) else "" for row in rows], pa.string())
        for name, position in positions.items()
    }


def _as_text(column: pa.ChunkedArray) -> pd.Categorical:
    if pa.types.is_dictionary(column.type) or pa.types.is_null(column.type):
        column = column.cast(pa.large_string())
    encoded = column.dictionary_encode().combine_chunks()
    distinct = encoded.dictionary
    if pa.types.is_floating(distinct.type) and np.all(np.nan_to_num(distinct.to_numpy()) % 1 == 0):
        distinct = pa.array([cell_text(number) for number in distinct.to_pylist()], pa.string())
    return categorical(distinct.cast(pa.large_string()).to_pandas(), encoded.indices.fill_null(-1).to_numpy())


def as_extract(table: pa.Table) -> Extract:
    columns = {name: _as_text(table[name]) for name in table.column_names if not name.startswith("\0")}
    empty, header = np.ones(len(table), bool), np.ones(len(table), bool)
    for name, cells in columns.items():
        stripped = cells.categories.str.strip()
        empty &= np.append(stripped == "", True)[cells.codes]
        if header.any():
            header &= np.append(
                stripped.str.replace(JOINERS, "", regex=True).str.lower() == fold(name), False
            )[cells.codes]
    keep = ~(empty | header)
    if not keep.all():
        columns = {name: cells[keep].remove_unused_categories() for name, cells in columns.items()}
    sheet = _as_text(table[_SHEET])[keep]
    return Extract(columns, table[ROW].to_numpy()[keep], sheet, table[_RAGGED].to_numpy()[keep])
