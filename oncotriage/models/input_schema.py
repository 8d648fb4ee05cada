"""The pandera schema of a model's inputs: the last guard before a learner sees a batch."""

from collections.abc import Sequence

import numpy as np
import pandera.pandas as pa

from oncotriage.errors import InternalError
from oncotriage.models.inputs import Input
from oncotriage.schemas.catalogue import find_analyte
from oncotriage.schemas.measurements import Measurements
from oncotriage.schemas.tables import failures


def input_schema(inputs: Sequence[Input]) -> pa.DataFrameSchema:
    return pa.DataFrameSchema({declared.name: _column(declared) for declared in inputs})


def _column(declared: Input) -> pa.Column:
    if declared.type == "category":
        return pa.Column("category", nullable=True)
    analyte = find_analyte(declared.name)
    low, high = (0, analyte.possible[1]) if analyte else (-np.inf, np.inf)  # `<x` can be stored as 0
    check = pa.Check(lambda values: values.between(low, high) & np.isfinite(values), name=declared.name)
    return pa.Column(float, check, nullable=True)


def guard_inputs(inputs: Sequence[Input], measured: Measurements) -> None:
    if broken := failures(input_schema(inputs), measured.frame()):
        raise InternalError(f"impossible values of {', '.join(broken)} got past cleaning")
