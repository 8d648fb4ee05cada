"""How a feature links itself: for a whole cohort in SQL, and for one patient in plain Python."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from oncotriage.cohorts.row_days import RowDays
from oncotriage.parsing.measurements import Kind, Measurements
from oncotriage.parsing.values import Note, is_readable, is_result
from oncotriage.schemas.feature import Feature, FeatureColumn, TableUse
from oncotriage.stats.arrays import Floats
from oncotriage.vocabulary.limits import span_at_any_age

if TYPE_CHECKING:  # it loads DuckDB and pandera, which reading a study file does not need
    from oncotriage.cohorts.index_events import IndexEvents


@dataclass(frozen=True)
class Linked:
    """A feature's columns, for every index event."""

    measured: Measurements  # may also hold results that only guard a rule-out
    kinds: dict[str, Kind]  # of the columns
    on_the_day: Measurements | None = None  # as known on the index day, where that can differ
    sampled: dict[str, NDArray[np.float32]] = field(default_factory=dict)  # one result's days from the index
    # Without these, an incident holds every index event whose window touches its days.
    row_days: dict[TableUse, RowDays] = field(default_factory=dict)

    @classmethod
    def of(cls, columns: Mapping[str, Floats]) -> Self:
        """Plain numbers, with NaN where there is none."""
        return cls(Measurements({**columns}, {}), dict.fromkeys(columns, Kind()))


class PatientRow(NamedTuple):
    """A result or an event of one patient's, as `IndexEvents.rows` gives them for all."""

    offset_days: int  # from the index date
    time: str  # in ISO form, or blank
    value: Any  # a number in the test's standard unit, or a label; 1 for an event
    note: int = Note.PLAIN
    source: Any = None  # what the caller made it from

    @property
    def is_readable(self) -> bool:
        return is_readable(self.note)

    @property
    def is_result(self) -> bool:
        return is_result(self.note)

    def may_be_past_limit(self, test: str) -> bool:
        low, high = span_at_any_age(test)
        if not self.is_readable or (low, high) == (-math.inf, math.inf):
            return False
        return self.note == Note.OPEN_BOUND or not low < float(self.value) < high


@dataclass(frozen=True)
class LinkedValue:
    """One column, for one index event."""

    value: float = math.nan
    fault: Note | None = None
    rows: Sequence[PatientRow] = ()  # where it is one result: that result, or equally valid ones
    past_limit: bool = False  # some other result may be past a critical limit or a guideline's threshold
    partial: bool = False  # it leaves out a result that cannot be read
    settled: bool = False  # no further row could change it


PatientRows = Mapping[TableUse, Sequence[PatientRow]]


class LinkedFeature(Feature):
    """A feature that the cohort's table does not hold. Its two linkers must agree, and a property test checks it."""

    @abstractmethod
    def link(self, events: "IndexEvents") -> Linked: ...

    @abstractmethod
    def link_one(self, column: FeatureColumn, rows: PatientRows) -> LinkedValue:
        """From the patient's rows for each of the column's `uses`. Those that are `summed` are in order of time."""
