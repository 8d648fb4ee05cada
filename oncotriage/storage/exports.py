"""Writing tables for users."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from oncotriage.errors import UserError
from oncotriage.storage.files import replacing

_FORMULA = r"(?s)^(?:\s*(?:[=@]|[+-].*[^0-9.eE+-].*|[+-].*[0-9][+-].*)|[\t\r])"  # but not a signed number


def spreadsheet_safe(texts: "pd.Series[str]") -> "pd.Series[str]":
    """Text that a spreadsheet would run as a formula, behind the apostrophe that keeps it text."""
    return texts.where(~texts.str.contains(_FORMULA, na=False), "'" + texts)


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Write Parquet or CSV (also gzipped), by the file's ending."""
    if path.is_dir() or path.suffix.lower() in {".xlsx", ".xls"}:
        raise UserError(f"{path}: name a .csv, .csv.gz or .parquet file to write.")
    with replacing(path) as draft:
        if path.suffix.lower() == ".parquet":
            frame.to_parquet(draft, index=False)
            return
        columns = [
            column if pd.api.types.is_numeric_dtype(column) else spreadsheet_safe(column.astype("str"))
            for _, column in frame.items()
        ]
        names = spreadsheet_safe(pd.Series(frame.columns, dtype="str")).tolist()
        with pa.output_stream(draft) as file:
            pyarrow.csv.write_csv(pa.table([pa.array(column) for column in columns], names=names), file)
