"""Writing, beside a cohort's numbers, what they cannot show. `scoring/data_doubts.py` reads it."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from oncotriage.cohorts.cohort import Cohort
from oncotriage.cohorts.dependencies import column_of, summed_rows, with_parts
from oncotriage.monitoring.holds import Restrictions
from oncotriage.parsing.measurements import Measurements
from oncotriage.parsing.values import Note
from oncotriage.schemas.study import Study
from oncotriage.scoring.data_doubts import DATA_DOUBTS
from oncotriage.scoring.guards import PAST_LIMIT_NEARBY, UNREAD_EARLIER, Guards
from oncotriage.scoring.rows import Reason, Rows, any_of
from oncotriage.scoring.scorer import joined_reasons
from oncotriage.vocabulary.limits import limits_of


def with_doubts(frame: pd.DataFrame, study: Study, cohort: Cohort, held: Restrictions) -> pd.DataFrame:
    """`frame` has the rows of `cohort`. It gains a last column, if any of them has a doubt."""
    doubts = joined_reasons(_doubts(frame.columns, study, cohort, held), len(cohort))
    return frame.assign(**{DATA_DOUBTS: pd.Series(doubts).astype("str")}) if doubts.notna().any() else frame


def _doubts(written: Collection[str], study: Study, cohort: Cohort, held: Restrictions) -> Iterator[Reason]:
    rows, measured, kinds = Rows.of(cohort), cohort.measured, cohort.kinds
    features = {name: measured.values[name] for name in with_parts(kinds, cohort.features)}
    yield from held.held(features, rows.groups, rows.dates, summed_rows(study, kinds, features))
    age = {name: measured.values[name] for name in filter(None, [measured.find("age")])}
    for name, values in measured.values.items():
        past: list[Reason] = []
        if name not in written:  # it matters only if it has a limit
            if not limits_of(test := column_of(study, kinds, name).code):
                continue
            alone = Rows(Measurements({test: values, **age}, {}), rows.groups)
            past = Guards((), None, None).examine(alone).bars
        yield from past
        if (faults := measured.faults.get(name)) is not None:
            for note in np.unique(faults[faults > 0]):
                yield f"{name}: {Note(note).text}", faults == note
        if name in measured.commented and name in written:
            yield f"{name}: {Note.COMMENTED.text}", measured.commented[name]
        if name in measured.past_limit:
            yield f"{name}: {PAST_LIMIT_NEARBY}", measured.past_limit[name] & ~any_of(past, len(rows))
        if name in measured.partial:
            yield f"{name}: {UNREAD_EARLIER}", measured.partial[name]
    yield from rows.bars
