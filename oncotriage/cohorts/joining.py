"""A cohort from its batches."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from oncotriage.cohorts.cohort import Cohort
from oncotriage.cohorts.row_days import RowDays
from oncotriage.parsing.measurements import Measurements


def joined(parts: Sequence[Cohort]) -> Cohort:
    """The parts give up their columns, and are spent."""
    first, sizes = parts[0], list(map(len, parts))

    def measurements(views: Sequence[Measurements]) -> Measurements:
        return Measurements(
            *(_columns([vars(view)[name] for view in views], sizes) for name in vars(views[0]))
        )

    return replace(
        first,
        events=pd.concat([part.events for part in parts], ignore_index=True),
        measured=measurements([part.measured for part in parts]),
        on_the_day=first.on_the_day and measurements([part.on_the_day for part in parts if part.on_the_day]),
        sampled=_columns([part.sampled for part in parts], sizes),
        row_days={use: RowDays.joined([part.row_days[use] for part in parts]) for use in first.row_days},
    )


def _columns(parts: Sequence[dict[str, Any]], sizes: Sequence[int]) -> dict[str, Any]:
    """A batch leaves out a column of marks in which it has none."""
    columns: dict[str, Any] = {}
    for name, dtype in {name: column.dtype for part in parts for name, column in part.items()}.items():
        pieces: list[Any] = [
            part.pop(name) if name in part else np.zeros(size, dtype)
            for part, size in zip(parts, sizes, strict=True)
        ]
        is_category = isinstance(dtype, pd.CategoricalDtype)
        columns[name] = (
            union_categoricals(pieces, sort_categories=True) if is_category else np.concatenate(pieces)
        )
    return columns
