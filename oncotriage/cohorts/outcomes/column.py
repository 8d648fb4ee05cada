"""An outcome that a column of the cohort's table states."""

import numpy as np
import pandas as pd

from oncotriage.cohorts.outcomes.completeness import Completeness
from oncotriage.cohorts.outcomes.finder import OutcomeFinder
from oncotriage.errors import UserError
from oncotriage.parsing.measurements import Measurements
from oncotriage.parsing.yes_or_no import yes_or_no_labels
from oncotriage.stats.outcome import CENSORED, COMPETING, EVENT, UNKNOWN, Outcome
from oncotriage.vocabulary.labels import category
from oncotriage.vocabulary.misspellings import misspellings


class ColumnOutcome(OutcomeFinder):
    def find(self, events: pd.DataFrame, measured: Measurements, completeness: Completeness) -> Outcome:
        column = self.definition.column or ""
        self.tables.require_column(column, "as its outcome")
        cells = pd.Categorical(measured.values[measured.find(column) or ""])
        labels, strange = yes_or_no_labels(cells, self.definition.positive)
        competing = np.asarray(cells.isin([category(label) for label in self.definition.competing]))
        misspelt = cells.isin(list(misspellings(cells.categories, self.definition.listed_labels)))
        labels[misspelt] = np.nan  # only a night comes this far with any
        if (strange := strange & ~competing & ~misspelt).any():
            raise UserError(
                f"The outcome column {column!r} has {strange.sum():,} cells that are not 0 or 1, yes or no, "
                "or blank. If it is coded otherwise, such as 1 and 2, name the label of a case with "
                "`outcome: {positive: ...}`."
            )
        if not self.definition.time:
            return Outcome.yes_or_no(labels, self.definition.horizon)
        time = events["days_followed"].to_numpy()
        alive = np.isinf(events["days_to_death"].to_numpy()) & ~competing
        if self.definition.positive and not (alive & (labels == 0)).any():
            labels[pd.isna(cells)] = 0  # as in a column of causes of death, which is blank for the living
        cause = np.select(
            [np.isnan(time), competing, labels == 1, labels == 0],
            [UNKNOWN, COMPETING, EVENT, CENSORED],
            UNKNOWN,
        )
        return Outcome.of(time, cause, self.definition.horizon)
