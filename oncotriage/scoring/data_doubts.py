"""Reading the column in which `cohort` writes what its numbers cannot show, such as that a blank was unreadable.

A cell holds reasons, joined by `; `. With them a row gets the answer that it gets in its workspace.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from oncotriage.parsing.measurements import Measurements
from oncotriage.parsing.values import FIRST_FAULT, Note
from oncotriage.scoring.guards import PAST_LIMIT_NEARBY, UNREAD_EARLIER
from oncotriage.scoring.rows import HAD_CANCER, MAY_HAVE_HAD_CANCER, Reason
from oncotriage.vocabulary.labels import BLANKS, normalise
from oncotriage.vocabulary.limits import limits

DATA_DOUBTS = "data_doubts"
UNKNOWN_DOUBT = "the row notes a doubt about its data that is not understood"
_FAULTS = {note.text: note for note in Note if note >= FIRST_FAULT}
_HELD = re.compile(r"held:\s[a-z]+\sincident\s\d+\son\s(?P<watched>.+)")


@dataclass
class DataDoubts:
    marks: Measurements = field(default_factory=lambda: Measurements({}, {}))  # with no values
    bars: list[Reason] = field(default_factory=list)
    refusals: list[Reason] = field(default_factory=list)


def read_doubts(cells: pd.Categorical, names: Mapping[str, str], watched: Collection[str]) -> DataDoubts:
    """`names` has the model's name for each normalised one, and `watched` all that its score rests on.

    A doubt about a column that the model does not read changes nothing. A user's own text is never repeated.
    """
    found, by_cell = DataDoubts(), [set(text.strip().split("; ")) for text in cells.categories]
    marks, bars = (
        found.marks,
        {HAD_CANCER, MAY_HAVE_HAD_CANCER, *(": ".join([each.test, str(each)]) for each in limits())},
    )
    flags = {
        PAST_LIMIT_NEARBY: marks.past_limit,
        UNREAD_EARLIER: marks.partial,
        Note.COMMENTED.text: marks.commented,
    }
    for reason in sorted(set().union(*by_cell)):
        rows = np.array([*(reason in reasons for reasons in by_cell), False])[cells.codes]
        column, _, what = reason.rpartition(": ")
        name = names.get(normalise(column))
        if what in _FAULTS:
            if name:
                marks.faults[name] = np.maximum(marks.faults.get(name, 0), rows * np.int8(_FAULTS[what]))
        elif what in flags:
            if name:
                flags[what][name] = rows | flags[what].get(name, False)
        elif held := _HELD.fullmatch(reason):
            if held["watched"] in watched:
                found.refusals.append((reason, rows))
        elif reason.lower() not in BLANKS:
            found.bars.append((reason if reason in bars else UNKNOWN_DOUBT, rows))
    return found
