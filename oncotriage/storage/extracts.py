"""Reading the cells of a table from a file as people save it: CSV (also gzipped), Parquet or Excel."""

import csv
import fnmatch
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from numpy.typing import NDArray
from python_calamine import CalamineError, CalamineWorkbook

from oncotriage.errors import UserError
from oncotriage.schemas.labels import JOINERS, categorical, fold

MAX_TEXT_BYTES = 2**31 - 1  # of one CSV file, once decompressed
MAX_EXPANSION = 200  # of a gzipped file, past its first 64 MB
MAX_WORKBOOK_BYTES = 2**30  # of one workbook, once decompressed
MAX_SHEET_CELLS = 50_000_000
MAX_COLUMNS = 20_000
HEADER_SEARCH_ROWS = 50
_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_ENCODINGS = ["utf_8", "cp1252", "utf_16", "utf_16_le", "utf_16_be"]


@dataclass(frozen=True)
class Extract:
    """The cells of one table, as text. Empty rows and repeats of the header are gone."""

    columns: dict[str, pd.Categorical]  # under the names that were asked for; an empty cell is "" or missing
    row: NDArray[np.int64]  # as a spreadsheet numbers it; in Parquet, from 1
    sheet: pd.Categorical  # missing outside a workbook
    ragged: NDArray[np.bool_]  # the row has too few or too many fields, so its cells may be out of place

    def __len__(self) -> int:
        return len(self.row)


@dataclass(frozen=True)
class _Wanted:
    required: Sequence[str]
    optional: Sequence[str]
    place: str

    def fit(self, cells: Sequence[str]) -> tuple[int, int]:
        """How much a row looks like the header: the wanted names in it, else its filled cells."""
        names = {fold(cell) for cell in cells} - {""}
        return sum(fold(name) in names for name in {*self.required, *self.optional}), len(names)

    def positions(self, header: Sequence[str]) -> dict[str, int]:
        """Where each wanted column is. With none named, all are wanted."""
        found, folded = {}, [fold(cell) for cell in header]
        for name in [*self.required, *self.optional] or [cell.strip() for cell in header if cell.strip()]:
            matches = [i for i, cell in enumerate(header) if cell.strip() == name]
            matches = matches or [i for i, cell in enumerate(folded) if cell == fold(name)]
            if len(matches) > 1:
                raise UserError(
                    f"{self.place}: {len(matches)} columns are named {name!r}. Rename all but one."
                )
            if matches:
                found[name] = matches[0]
        if absent := [name for name in dict.fromkeys(self.required) if name not in found]:
            # With no wanted name in it the row may be a patient's, and so is not quoted.
            near = get_close_matches(absent[0], header if found else [], n=1)
            hint = f" Did you mean {near[0]!r}?" if near else ""
            raise UserError(f"{self.place} has no column {', '.join(map(repr, absent))}.{hint}")
        return found


def read_extract(
    path: Path,
    required: Sequence[str] = (),
    optional: Sequence[str] = (),
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    place: str | None = None,
) -> Extract:
    """Read the named columns, or all if none is named. Case and spacing in the header do not matter.

    The header is the early row that holds most of the names, which settles the separator too.
    A workbook gives every sheet that has the required columns, unless `sheet` names one.
    """
    wanted = _Wanted(required, optional, place or str(path))
    if not path.is_file():
        raise UserError(f"{wanted.place}: there is no such file.")
    try:
        if path.suffix.lower() in {".parquet", ".pq"}:
            return _extract(_parquet_table(path, wanted))
        if path.suffix.lower() in _WORKBOOKS:
            return _extract(_workbook_table(path, wanted, sheet))
        return _extract(_csv_table(_text(path, encoding, wanted.place), wanted))
    except (
        pa.ArrowException,
        CalamineError,
        csv.Error,
        EOFError,
        zlib.error,
        gzip.BadGzipFile,
        zipfile.BadZipFile,
        UnicodeError,
    ):
        raise UserError(
            f"{wanted.place} cannot be read as a {''.join(path.suffixes[-2:]) or 'CSV'} file: "
            "it is damaged, still being copied, or of another kind or encoding."
        ) from None


def _text(path: Path, encoding: str | None, place: str) -> bytes:
    """The file as UTF-8."""
    compressed = path.suffix.lower() == ".gz"
    size = path.stat().st_size
    limit = min(MAX_TEXT_BYTES, 2**26 + MAX_EXPANSION * size)
    with gzip.open(path) if compressed else path.open("rb") as file:
        raw = file.read(limit + 1 if compressed else -1) if size <= limit else None
    if raw is None or len(raw) > limit:
        raise UserError(
            f"{place} holds over {limit // 2**20:,} MB of text, the limit. Split it, or use Parquet."
        )
    text = charset_normalizer.from_bytes(
        raw, threshold=10, cp_isolation=[encoding] if encoding else _ENCODINGS, preemptive_behaviour=False
    ).best()
    if text is None:
        raise UserError(
            f"{place} is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}. Set `encoding`."
        )
    return str(text).encode()


def _csv_table(text: bytes, wanted: _Wanted) -> pa.Table:
    head = text[: 2**20].decode(errors="ignore")
    candidates = [
        (wanted.fit(cells), -number, separator, cells)
        for separator in ",;\t|"
        for number, cells in enumerate(_first_rows(head, separator), start=1)
    ]
    if not any(fit[1] for fit, *_ in candidates):
        raise UserError(f"{wanted.place} is empty: it has not even a header.")
    _, negated_row, separator, header = max(candidates, key=lambda c: (c[0][0], c[0][1] > 1, c[0][1], c[1]))
    if len(header) > MAX_COLUMNS:
        raise UserError(f"{wanted.place} has over {MAX_COLUMNS:,} columns, the limit.")
    positions = wanted.positions(header)
    misfits: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        misfits[row.number] = row.text
        return "skip"

    ends_a_line = text.endswith((b"\n", b"\r"))
    read = {str(position) for position in positions.values()} or {"0"}
    table = pyarrow.csv.read_csv(
        pa.py_buffer(text if ends_a_line else text + b"\n"),
        pyarrow.csv.ReadOptions(
            column_names=[str(i) for i in range(len(header))], use_threads=False, block_size=2**24
        ),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            include_columns=sorted(read), column_types=dict.fromkeys(read, pa.string())
        ),
    )
    rows = np.delete(np.arange(1, len(table) + len(misfits) + 1), [number - 1 for number in misfits])
    _refuse_unclosed_quote(text, len(rows) + len(misfits), separator, wanted.place)
    columns = {name: table[str(position)] for name, position in positions.items()}
    parts = [_numbered(columns, rows)]
    if misfits:
        cells = {number: next(_first_rows(line, separator), []) for number, line in misfits.items()}
        last = len(rows) + len(misfits)
        if not ends_a_line and 0 < len(cells.get(last, ())) < len(header):
            cells[last].pop()  # the file was cut short, perhaps inside this cell
        trailing_separators = len(misfits) > len(rows)
        needed = max(positions.values(), default=0) + 1
        ragged = [
            len(row) < needed
            or (len(row) > len(header) and (not trailing_separators or any(row[len(header) :])))
            for row in cells.values()
        ]
        parts.append(_numbered(_by_column(cells.values(), positions), list(cells), ragged))
    table = pa.concat_tables(parts).sort_by(_ROW) if misfits else parts[0]
    return table.slice(-negated_row)


def _first_rows(text: str, separator: str) -> Iterator[list[str]]:
    try:
        yield from islice(csv.reader(io.StringIO(text, newline=""), delimiter=separator), HEADER_SEARCH_ROWS)
    except csv.Error:  # an endless field: the rows before it still count
        return


def _refuse_unclosed_quote(text: bytes, rows: int, separator: str, place: str) -> None:
    """A quote that never closes swallows the rows after it into one cell, and they would be lost uncounted."""
    if b'"' not in text or text.count(b"\n") <= rows:
        return
    reader = csv.reader(
        io.TextIOWrapper(io.BytesIO(text), "utf-8", newline=""), delimiter=separator, strict=True
    )
    rows_read = 0
    try:
        for _ in reader:
            rows_read += 1
    except csv.Error:
        raise UserError(
            f"{place}, row {rows_read + 1}: a quotation mark opens a cell and does not close it."
        ) from None


def _parquet_table(path: Path, wanted: _Wanted) -> pa.Table:
    with pyarrow.parquet.ParquetFile(path) as file:
        header = file.schema_arrow.names
        positions = wanted.positions(header)
        table = file.read(columns=list({header[position] for position in positions.values()}))
        rows = np.arange(1, file.metadata.num_rows + 1)
    columns = {name: table[header[position]] for name, position in positions.items()}
    return _numbered(columns, rows)


def _workbook_table(path: Path, wanted: _Wanted, only: str | None) -> pa.Table:
    if zipfile.is_zipfile(path):
        _refuse_vast_workbook(path, wanted.place)
    with CalamineWorkbook.from_path(path) as book:
        names = [name for name in book.sheet_names if only is None or fold(name) == fold(only)]
        if not names:
            raise UserError(f"{wanted.place} has no sheet {only!r}.")
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            for name in names
        }
    headers = {}
    for name, rows in sheets.items():
        early = [[*map(_cell_text, row)] for row in rows[:HEADER_SEARCH_ROWS]] or [[]]
        header = max(early, key=wanted.fit)
        headers[name] = (wanted.fit(header), early.index(header) + 1, header)
    best_fit, _, best_header = max(headers.values(), key=lambda entry: entry[0])
    best_positions = wanted.positions(best_header)
    parts = []
    for name, (fit, header_row, header) in headers.items():
        if best_positions.keys() and {fold(column) for column in best_positions} <= set(map(fold, header)):
            positions = _Wanted(list(best_positions), (), wanted.place).positions(header)
            body = _by_column(sheets[name][header_row:], positions)
            parts.append(_numbered(body, np.arange(header_row, len(sheets[name])) + 1, sheet=name))
        elif 2 * fit[0] > best_fit[0] + 1 or (fit[0] and _nearly_has(header, best_positions)):
            # A slip in its header, not another table: this names the column that it lacks.
            _Wanted(list(best_positions), (), f"{wanted.place}, sheet {name!r}").positions(header)
    return pa.concat_tables(parts or [_numbered({}, np.arange(0))])


def _nearly_has(header: Sequence[str], names: Collection[str]) -> bool:
    return all(get_close_matches(fold(name), [*map(fold, header)], cutoff=0.8) for name in names)


def _refuse_vast_workbook(path: Path, place: str) -> None:
    """A sheet is held as one rectangle, which a single stray cell can make larger than any memory."""
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise UserError(f"{place} unpacks to over 1 GB, the limit for a workbook. Save it as CSV.")
        for name in fnmatch.filter(archive.namelist(), "xl/worksheets/*.xml"):
            with archive.open(name) as sheet:
                corner = re.search(rb'dimension ref="(?:\w+:)?([A-Z]+)(\d+)"', sheet.read(4096))
            if (
                corner
                and int(corner[2]) * sum((c - 64) * 26**i for i, c in enumerate(corner[1][::-1]))
                > MAX_SHEET_CELLS
            ):
                raise UserError(
                    f"{place} has a sheet that reaches {corner[1].decode()}{corner[2].decode()}, past the limit of "
                    f"{MAX_SHEET_CELLS:,} cells. Delete the rows and columns beyond the table, or save it as CSV."
                )


def _cell_text(cell: object) -> str:
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


_ROW, _SHEET, _RAGGED = "\0row", "\0sheet", "\0ragged"  # names that no file's column has


def _numbered(columns: dict[str, Any], rows: Any, ragged: Any = None, sheet: str | None = None) -> pa.Table:
    return pa.table(
        {
            **columns,
            _ROW: pa.array(rows, pa.int64()),
            _SHEET: pa.repeat(pa.scalar(sheet, pa.string()), len(rows)),
            _RAGGED: pa.array(np.zeros(len(rows), bool) if ragged is None else ragged, pa.bool_()),
        }
    )


def _by_column(rows: Collection[list[Any]], positions: dict[str, int]) -> dict[str, pa.Array]:
    return {
        name: pa.array(
            [_cell_text(row[position]) if position < len(row) else "" for row in rows], pa.string()
        )
        for name, position in positions.items()
    }


def _as_text(column: pa.ChunkedArray) -> pd.Categorical:
    if pa.types.is_dictionary(column.type) or pa.types.is_null(column.type):
        column = column.cast(pa.large_string())
    encoded = column.dictionary_encode().combine_chunks()
    distinct = encoded.dictionary
    if pa.types.is_floating(distinct.type) and np.all(np.nan_to_num(distinct.to_numpy()) % 1 == 0):
        distinct = pa.array([_cell_text(number) for number in distinct.to_pylist()], pa.string())
    return categorical(distinct.cast(pa.large_string()).to_pandas(), encoded.indices.fill_null(-1).to_numpy())


def _extract(table: pa.Table) -> Extract:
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
    return Extract(columns, table[_ROW].to_numpy()[keep], sheet, table[_RAGGED].to_numpy()[keep])
