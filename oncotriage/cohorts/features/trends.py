"""How a test's results have moved over a window: their slope, change, extremes, number and age."""

import math
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, reduce
from operator import or_
from statistics import fmean, linear_regression
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple, Self, TypeVar, get_args

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field, model_validator

from oncotriage.cohorts.features.interface import Linked, LinkedFeature, LinkedValue, PatientRows
from oncotriage.cohorts.row_days import RowDays
from oncotriage.cohorts.sql import literal
from oncotriage.parsing.measurements import Kind, Measurements
from oncotriage.parsing.values import FIRST_FAULT, Note
from oncotriage.schemas.feature import FEATURES, FeatureColumn, TableUse
from oncotriage.schemas.features.histories import Labels
from oncotriage.schemas.section import BadSetting, SettingError, as_list
from oncotriage.schemas.settings.tables import Table
from oncotriage.schemas.spans import Window
from oncotriage.stats.arrays import Floats
from oncotriage.vocabulary.catalogue import find_analyte, same_test
from oncotriage.vocabulary.limits import span_at_any_age

if TYPE_CHECKING:
    from oncotriage.cohorts.index_events import IndexEvents

Statistic = Literal["slope", "change", "min", "max", "count", "days_since"]
Statistics = Annotated[
    tuple[Statistic, ...], BeforeValidator(as_list, json_schema_input_type=Statistic | list[Statistic])
]
Integers = NDArray[np.integer]
Mark = TypeVar("Mark", bound=np.generic)
DAYS_A_YEAR = 365.25
_A_YEAR = " a year"
_DAY_0 = 2**16  # added to days from the index date, to keep them positive
_ROWS_A_BATCH, _MOST_THREADS = 2**18, 8
_DECIMALS = 9  # so that the order of adding up makes no difference
_WORDS = {
    "slope": "slope a year",
    "change": "change from baseline",
    "min": "least",
    "max": "greatest",
    "count": "days with a result",
    "days_since": "days since the last",
}


class _Results(NamedTuple):
    """Results, each with the position of the index event in whose window it is."""

    position: Integers
    day: Integers  # from the index date
    value: Floats
    note: Integers

    @classmethod
    def of(cls, pieces: Sequence[tuple[Integers, Floats]]) -> "_Results":
        """In order of position and day. From its highest bits down, a key holds those and the note."""
        keys, values = map(np.concatenate, zip((np.zeros(0, np.int64), np.zeros(0)), *pieces, strict=True))
        order = np.argsort(keys)
        keys = keys[order]
        return cls(keys >> 32, (keys.astype(np.int32) >> 8) - _DAY_0, values[order], keys.astype(np.int8))

    def take(self, rows: NDArray[np.bool_]) -> "_Results":
        return _Results(self.position[rows], self.day[rows], self.value[rows], self.note[rows])


def _unit(statistic: Statistic, test_unit: str | None) -> str | None:
    if not test_unit or statistic in ("count", "days_since"):
        return None
    return test_unit + _A_YEAR if statistic == "slope" else test_unit


@FEATURES.register("trend")
class TrendFeatures(LinkedFeature):
    """Statistics of each test's results, named as in `hb_slope`. They use only what was known on the index day."""

    trend: str
    """The table of results."""
    days: Window
    """Days from the index date, both ends included."""
    codes: Labels = Field(min_length=1)
    """The tests, after `rename`."""
    take: Statistics = Field(get_args(Statistic), min_length=1)
    baseline: Literal["first", "mean"] = "first"
    """What `change` is measured from: the first day's value, or the mean of all days but the last."""
    slope_days: int | None = Field(None, ge=1)
    """A slope needs results this many days apart. Default: 90, or a tenth of the window if that is less."""
    suffix: str = ""
    """Added to each feature's name, to tell two windows apart."""

    @model_validator(mode="after")
    def _can_be_taken(self) -> Self:
        if "slope" in self.take and self._slope_days > self.days[1] - self.days[0]:
            raise SettingError("the window is too short for a slope: widen it, or lower `slope_days`", "days")
        if len({find_analyte(code) or code for code in self.codes}) < len(self.codes):
            raise SettingError("one test is listed twice, perhaps under two names", "codes")
        if taken := next(filter(find_analyte, self.names), None):
            raise SettingError(f"{taken!r} is the name of a test, so give a `suffix`", "codes")
        return self

    @property
    def _slope_days(self) -> int:
        return self.slope_days or max(1, min(90, (self.days[1] - self.days[0]) // 10))

    @cached_property
    def uses(self) -> tuple[TableUse, ...]:
        return tuple(TableUse(self.trend, self.days, (code,)) for code in self.codes)

    @cached_property
    def _columns(self) -> dict[str, tuple[str, Statistic]]:
        return {f"{code}_{each}{self.suffix}": (code, each) for code in self.codes for each in self.take}

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._columns)

    @property
    def description(self) -> str:
        return f"Trends are of the results in {self.trend} from day {self.days[0]} to day {self.days[1]}."

    def column(self, name: str, tables: Mapping[str, Table]) -> FeatureColumn | None:
        if name not in self._columns:
            return None
        code, statistic = self._columns[name]
        test = analyte.name if (analyte := find_analyte(code)) else code
        return FeatureColumn(
            name,
            self,
            (self.uses[self.codes.index(code)],),
            test=code if statistic in ("min", "max") else None,
            title=f"{test}, {_WORDS[statistic]}{self.suffix.replace('_', ' ')}",
            unit_suffix=_A_YEAR if statistic == "slope" else "",
        )

    def link_one(self, column: FeatureColumn, rows: PatientRows) -> LinkedValue:
        """An unreadable result is a fault unless a later day has a readable one. Then it is only left out."""
        (code, statistic), found = self._columns[column.name], rows[column.uses[0]]
        by_day = defaultdict(list)
        for row in found:
            if row.is_readable:
                by_day[row.offset_days].append(float(row.value))
        unread = [row for row in found if not row.is_readable]
        if faults := [row.note for row in unread if row.offset_days >= max(by_day, default=-math.inf)]:
            return LinkedValue(fault=Note(max(faults)))
        if not by_day:
            return LinkedValue(0 if statistic == "count" else math.nan)
        days, means = list(by_day), list(map(fmean, by_day.values()))
        least, greatest = min(map(min, by_day.values())), max(map(max, by_day.values()))
        values = {"min": least, "max": greatest, "count": len(days), "days_since": -days[-1]}
        if len(days) > 1:
            baseline = means[0] if self.baseline == "first" else fmean(means[:-1])
            values["change"] = round(means[-1] - baseline, _DECIMALS)
        if days[-1] - days[0] >= self._slope_days:
            values["slope"] = round(DAYS_A_YEAR * linear_regression(days, means).slope, _DECIMALS)
        past_limit = any(row.may_be_past_limit(code) for row in found)
        return LinkedValue(values.get(statistic, math.nan), past_limit=past_limit, partial=bool(unread))

    def link(self, events: "IndexEvents") -> Linked:
        """One query finds every test's results, and NumPy sums up each test's."""
        held = events.tables.kinds(self.trend)
        tests = {c: n for n, code in enumerate(self.codes) for c in held if same_test(c, code)}
        if not events.tables.locked_kinds and (wordy := [c for c in tests if held[c].type == "category"]):
            raise BadSetting(f"{wordy[0]!r} in {self.trend!r} holds labels, not numbers.", "codes")
        rows = events.tables.arrow(f"""
            select enum_code(code::enum({", ".join(map(literal, ["", *tests]))})) as spelling,
                (position::bigint << 32) + (offset_days + {_DAY_0}) * 256 + note as key, coalesce(value, 'nan') as value
            from {events.rows(replace(self.uses[0], tests=self.codes))}""")
        test_of, index_days = np.array([0, *tests.values()], np.int16), events.days.astype(np.int32)

        def by_test(batch: pa.RecordBatch) -> list[tuple[Integers, Floats]]:
            spelling, key, value = (column.to_numpy() for column in batch.columns)
            test = test_of[spelling]
            ends = np.cumsum(np.bincount(test, minlength=len(self.codes)))
            return [(key[each], value[each]) for each in np.split(np.argsort(test, kind="stable"), ends[:-1])]

        def link_test(number: int) -> tuple[Measurements, RowDays]:
            return self._link_test(self.codes[number], _Results.of([b[number] for b in batches]), index_days)

        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
            batches = list(pool.map(by_test, rows.to_batches(_ROWS_A_BATCH)))
            del rows
            found = list(pool.map(link_test, range(len(self.codes))))
        units = {code: analyte.unit for code in self.codes if (analyte := find_analyte(code))}
        units |= {self.codes[number]: held[code].unit or "" for code, number in tests.items()}
        kinds = {
            name: Kind(unit=_unit(statistic, units.get(code)))
            for name, (code, statistic) in self._columns.items()
        }
        measured, row_days = zip(*found, strict=True)
        return Linked(reduce(or_, measured), kinds, row_days=dict(zip(self.uses, row_days, strict=True)))

    def _link_test(self, code: str, rows: _Results, index_days: Integers) -> tuple[Measurements, RowDays]:
        size = len(index_days)
        row_days = RowDays.of(
            index_days[rows.position] + rows.day, np.bincount(rows.position, minlength=size)
        )
        is_unread = (rows.note >= FIRST_FAULT) | np.isnan(rows.value)
        unread = rows.take(is_unread)
        who, statistics = self._statistics(rows.take(~is_unread) if is_unread.any() else rows)

        columns = {name: each for name, (test, each) in self._columns.items() if test == code}
        values = np.empty((len(columns), size))
        for column, statistic in zip(values, columns.values(), strict=True):
            column[:] = 0 if statistic == "count" else np.nan
            column[who] = statistics[statistic]
        low, high = span_at_any_age(code)
        faults, past_limit, partial = np.zeros(size, np.int8), np.zeros(size, bool), np.zeros(size, bool)
        past_limit[who] = (statistics["min"] <= low) | (statistics["max"] >= high)
        past_limit[rows.position[rows.note == Note.OPEN_BOUND.value]] = True
        if is_unread.any():
            last_read = np.full(size, -np.inf)
            last_read[who] = -statistics["days_since"]
            latest = unread.take(unread.day >= last_read[unread.position])
            np.maximum.at(faults, latest.position, np.maximum(latest.note, Note.NOT_A_NUMBER))
            values[:, latest.position], partial[unread.position] = np.nan, True

        def marked(marks: NDArray[Mark]) -> dict[str, NDArray[Mark]]:
            return dict.fromkeys(columns, marks) if marks.any() else {}

        found = dict(zip(columns, values, strict=True))
        return Measurements({**found}, marked(faults), {}, marked(past_limit), marked(partial)), row_days

    def _statistics(self, rows: _Results) -> tuple[Integers, dict[str, Floats]]:
        """Of readable results, in order of position and day: the positions that have any, and their statistics."""
        position, day, value, _ = rows
        is_first = np.diff(position, prepend=-1) > 0
        first, event = np.flatnonzero(is_first), np.cumsum(is_first) - 1
        who, least, greatest = position[first], value[first], value[first]
        np.minimum.at(least, event, value)
        np.maximum.at(greatest, event, value)
        if not (is_new_day := is_first | (np.diff(day, prepend=0) != 0)).all():
            which = np.cumsum(is_new_day) - 1
            value = np.bincount(which, value) / np.bincount(which)
            day, event, first = day[is_new_day], event[is_new_day], which[first]
        count = np.diff(first, append=len(day))
        last = first + count - 1
        centred = day - (np.bincount(event, day) / count)[event]
        with np.errstate(all="ignore"):  # one day has no slope, and no earlier days
            slope = DAYS_A_YEAR * np.bincount(event, centred * value) / np.bincount(event, centred**2)
            baseline = value[first]
            if self.baseline == "mean":
                baseline = (np.bincount(event, value) - value[last]) / (count - 1)
        return who, {
            "slope": np.where(day[last] - day[first] >= self._slope_days, slope, np.nan).round(_DECIMALS),
            "change": np.where(count > 1, value[last] - baseline, np.nan).round(_DECIMALS),
            "min": least,
            "max": greatest,
            "count": count.astype(float),
            "days_since": (-day[last]).astype(float),
        }
