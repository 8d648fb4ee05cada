"""CSV files, in any usual encoding and with any usual separator."""

import csv
import gzip
import io
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from oncotriage.errors import UserError
from oncotriage.storage.extracts.cells import ROW, by_column, numbered
from oncotriage.storage.extracts.header import HEADER_SEARCH_ROWS, Wanted

MAX_TEXT_BYTES = 2**31 - 1  # of one CSV file, once decompressed
MAX_EXPANSION = 200  # of a gzipped file, past its first 64 MB
MAX_COLUMNS = 20_000
_ENCODINGS = ["utf_8", "cp1252", "utf_16", "utf_16_le", "utf_16_be"]


def utf8_text(path: Path, encoding: str | None, place: str) -> bytes:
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


def csv_table(text: bytes, wanted: Wanted) -> pa.Table:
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
    parts = [numbered(columns, rows)]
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
        parts.append(numbered(by_column(cells.values(), positions), list(cells), ragged))
    table = pa.concat_tables(parts).sort_by(ROW) if misfits else parts[0]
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
