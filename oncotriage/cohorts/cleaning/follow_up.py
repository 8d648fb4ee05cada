"""The columns of the cohort's table that say how long each patient was followed, and whether they died.

They are cleaned to days from the row's date, or from 1970 in a register. Infinity is never, and NaN is unknown.
A cell that cannot be read costs the row its outcome, and not its score: `follow_up_fault` says why.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from oncotriage.cohorts.cleaning.layout import Layout
from oncotriage.cohorts.eligibility import first_reason
from oncotriage.parsing.dates import BLANK, PLACEHOLDER, Dates
from oncotriage.parsing.file_facts import FileFacts
from oncotriage.parsing.measurements import labels, replaced
from oncotriage.parsing.readings import ValueRules, read_values
from oncotriage.parsing.values import FIRST_FAULT, Note, shown_decimal_mark
from oncotriage.parsing.yes_or_no import DEAD_OR_ALIVE, YES_OR_NO, flags
from oncotriage.stats.arrays import Days, Flags, Floats
from oncotriage.vocabulary.labels import categorical

DAYS_IN = {"days": 1.0, "weeks": 7.0, "months": 365.25 / 12, "years": 365.25}
ENDED_EARLY = "before the index date"
LEFT_BLANK = "blank, where most of the followed have a date"
BLANK_ADVICE = (
    "Fill in the dates. If a blank means that the patient is still followed, say so with the table's "
    '`relabel: {COLUMN: {"": "9999-12-31"}}`.'
)
_FEWEST_DATED = 10  # patients who reached the horizon, to show that such patients are given a date
_LONGEST = 36_525  # days. A longer time is a date's number, or a code for none


@dataclass
class FollowUpReader:
    """`cells` are missing, as against blank, in the rows that `unmatched` gives for a looked-up column."""

    cells: Mapping[str, pd.Categorical]
    layout: Layout
    index_days: Days
    unmatched: Mapping[str, Flags]
    read_dates: Callable[[str, pd.Categorical], Dates]
    facts: FileFacts
    rejections: list[tuple[str, Flags]] = field(default_factory=list)
    _faults: list[tuple[str, Flags]] = field(default_factory=list)

    def columns(self) -> dict[str, Floats | Flags | pd.Categorical]:
        named, found = self.layout.follow_up, dict[str, Floats | Flags | pd.Categorical]()
        if named.records_from:
            found["days_to_records"] = self._days_to(named.records_from, counted=False)
        if named.opt_out:
            said = self._labels(named.opt_out)
            found["opted_out"] = np.asarray(~pd.isna(said) & (flags(said, YES_OR_NO) != 0))
        if not (named.followed_to or named.time or named.died):
            return found
        followed = self._followed()
        death = self._death(followed)
        if named.followed_to:
            followed[self._unknown_blanks(named.followed_to, followed, death)] = np.nan
        if named.followed_to and not self.layout.table.is_register:  # routine until a new referral is seen
            self._faults.append((f"{named.followed_to}: {ENDED_EARLY}", followed < 0))
        faults = first_reason(self._faults, len(followed))
        return found | {"days_followed": followed, "days_to_death": death, "follow_up_fault": faults}

    def _followed(self) -> Floats:
        named = self.layout.follow_up
        if not (column := named.time or named.followed_to):
            return np.full(len(self.index_days), np.inf)
        days = self._time(column) if named.time else self._days_to(column)
        if (unmatched := self.unmatched.get(column)) is not None:
            self._faults.insert(
                0, (f"{column}: the patient is not in {self.layout.table.look_up!r}", unmatched)
            )
            days[unmatched] = np.nan
        return days

    def _unknown_blanks(self, column: str, followed: Floats, death: Floats) -> Flags:
        """Judges what a blank means, and gives the rows whose follow-up it leaves unknown.

        A date of leaving is blank for those who stay. But where most who stayed have a date, as they do of their
        last visit, a blank is no sign that the patient was followed.
        """
        texts, horizon = self._texts(column), self.layout.follow_up.horizon
        far_off = texts.isin(texts.categories[texts.categories.str.contains(r"[2-9]\d{3}")])  # 9999-12-31
        blank = np.isinf(followed) & ~far_off
        in_doubt = blank & ~(death <= horizon)  # an earlier death ends follow-up itself
        dated = np.count_nonzero((followed >= horizon) & ~blank)
        is_gap = dated >= _FEWEST_DATED and dated > in_doubt.sum() and not self.layout.table.is_register
        unknown: Flags = in_doubt & is_gap
        self._faults.append((f"{column}: {LEFT_BLANK}", unknown))
        self.facts.changes[f"{column}: blank, taken as not lost to follow-up"] = int((blank & ~unknown).sum())
        if in_doubt.any():
            self.facts.verdicts.setdefault(column, {})["blank"] = "unknown" if is_gap else "still followed"
        return unknown

    def _time(self, column: str) -> Floats:
        """A length of time, or the date on which it ends."""
        cells, table, unit = self._texts(column), self.layout.table, self.layout.follow_up.time_unit
        if 2 * cells.categories.str.contains(r"\w[-/. ]\w+[-/. ]\d").sum() > len(cells.categories):
            days = self._days_to(column)
            days[np.isinf(days)] = np.nan
        else:
            read = read_values(
                "time", cells, ValueRules.of(table, table.decimal or shown_decimal_mark([cells]))
            )
            days = read.value * DAYS_IN[unit]
            in_another_unit = np.asarray(~pd.isna(read.unit) & ~read.unit.isin([unit, unit[:-1], unit[0]]))
            unusable = (
                (read.note >= FIRST_FAULT)
                | (read.note == Note.CENSORED)
                | in_another_unit
                | (days > _LONGEST)
            )
            self._faults.append((f"{column}: not a number of {unit}", unusable))
            days = np.where(read.written < 0, -1, np.where(unusable, np.nan, days))
        self.rejections.append((f"{column}: a negative time", days < 0))
        return days

    def _death(self, followed: Floats) -> Floats:
        if not (column := self.layout.follow_up.died):
            return np.full(len(followed), np.inf)
        said = self._labels(column)
        dead, filled = flags(said, DEAD_OR_ALIVE), ~pd.isna(said)
        if 2 * np.isfinite(dead).sum() > filled.sum():  # only a flag, so they died when follow-up ended
            days = np.where(dead == 1, followed, np.inf)
            unread, undated = filled & np.isnan(dead), (dead == 1) & np.isinf(followed)
            self._faults += [
                (f"{column}: not yes or no", unread),
                (f"{column}: a death that no `followed_to` or `time` dates", undated),
            ]
            days[unread | undated] = np.nan
        else:
            days = self._days_to(column)
        if not self.layout.table.is_register:
            self.rejections.append((f"{column}: death {ENDED_EARLY}", days < 0))
        return days

    def _days_to(self, column: str, counted: bool = True) -> Floats:
        """A blank, or a placeholder such as 9999-12-31, is a day that has not come."""
        if column not in self.cells:
            return np.full(len(self.index_days), np.nan)
        texts = self._texts(column)
        no_date = texts.categories.str.fullmatch(r"\s*0+([-/.]0+){2}[ 0:.]*")  # as MySQL writes a blank
        dates = self.read_dates(column, texts.remove_categories(texts.categories[no_date]))
        start = np.where(
            np.isnat(self.index_days), np.datetime64(0, "D"), self.index_days.astype("datetime64[D]")
        )
        days: Floats = (dates.moment.astype("datetime64[D]") - start) / np.timedelta64(1, "D")
        days[dates.problem.isin([BLANK, PLACEHOLDER])] = np.inf
        if counted:
            self._faults.append((f"{column}: not a date", np.isnan(days)))
        return days

    def _texts(self, column: str) -> pd.Categorical:
        nothing = categorical([], np.full(len(self.index_days), -1))
        return replaced(self.cells.get(column, nothing), self.layout.relabel(column))

    def _labels(self, column: str) -> pd.Categorical:
        return labels(column, self._texts(column))
