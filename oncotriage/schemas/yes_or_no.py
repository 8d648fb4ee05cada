"""Columns of yes and no, however they are written."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncotriage.schemas.labels import category

YES_OR_NO = {
    **dict.fromkeys(["1", "yes", "y", "true", "t"], 1.0),
    **dict.fromkeys(["0", "no", "n", "false", "f"], 0.0),
}
_UNKNOWN = {"unknown", "not known", "pending", "missing"}


def yes_or_no_labels(
    cells: pd.Categorical, positive: Sequence[str] | None = None
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Tidied labels as 1, 0 and NaN, and the cells that are none of these. A case's label is never guessed."""
    labels = [label for label in cells.remove_unused_categories().categories if label not in _UNKNOWN]
    meaning = {label: float(label in map(category, positive)) for label in labels} if positive else YES_OR_NO
    strange = cells.isin([label for label in labels if label not in meaning])
    return np.take(
        [*(meaning.get(label, np.nan) for label in cells.categories), np.nan], cells.codes
    ), strange
