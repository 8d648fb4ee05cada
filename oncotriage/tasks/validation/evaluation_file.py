"""Reading anyone's predictions: one row a patient, with an outcome and a risk."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from oncotriage.errors import UserError
from oncotriage.parsing.dates import read_dates
from oncotriage.parsing.readings import Censoring, Readings, ValueRules, read_values
from oncotriage.parsing.values import FIRST_FAULT, DecimalMark, Note, find_decimal_mark
from oncotriage.parsing.yes_or_no import yes_or_no_labels
from oncotriage.stats.arrays import Flags, Floats
from oncotriage.stats.outcome import COMPETING, EVENT
from oncotriage.storage.extracts.cells import Extract
from oncotriage.storage.extracts.reading import read_extract
from oncotriage.vocabulary.labels import (
    SEX_COLUMNS,
    categorical,
    category,
    normalise,
    patient_keys,
    relabelled,
)
from oncotriage.vocabulary.misspellings import misspellings

MOST_UNREADABLE = 0.05  # of a column of numbers, beyond which it is taken to be the wrong column


@dataclass
class PredictionsFile:
    """Gives each column its meaning. Errors name the row and column, and never quote a cell."""

    extract: Extract
    place: str
    decimal: DecimalMark
    notes: list[str] = field(default_factory=list)  # how cells were read, where that took a decision

    @classmethod
    def read(
        cls,
        source: Path | pd.DataFrame,
        required: Sequence[str],
        optional: Sequence[str],
        numeric: Sequence[str],
        decimal: DecimalMark | None = None,
    ) -> "PredictionsFile":
        required = list(dict.fromkeys(required))
        optional = [name for name in optional if normalise(name) not in map(normalise, required)]
        if isinstance(source, pd.DataFrame):
            return cls(_from_frame(source, required, optional), "the table", ".")
        extract = read_extract(source, required, optional)
        try:
            mark = decimal or find_decimal_mark([extract.columns[name] for name in numeric], str(source))
        except UserError:
            raise UserError(
                f"{source}: a number with three digits after a comma or point could be a decimal or a "
                "thousand. Say which with --decimal . or --decimal ,"
            ) from None
        return cls(extract, str(source), mark)

    def refuse(self, rows: Flags, name: str, fault: str, advice: str) -> None:
        if (rows := rows & ~self.extract.ragged).any():
            count, first = int(rows.sum()), self.extract.row[rows][0]
            where = f"row {first}" if count == 1 else f"{count:,} rows, first in row {first}"
            raise UserError(f"{self.place}: column {name!r} {fault} in {where}. {advice}")

    def _labels(self, name: str) -> pd.Categorical:
        return relabelled(self.extract.columns[name], category)

    def _readings(self, name: str, below_limit: Censoring = "zero") -> Readings:
        return read_values("", self.extract.columns[name], ValueRules(self.decimal, below_limit))

    def outcome(self, name: str, positive: Sequence[str]) -> Floats:
        labels = self._labels(name)
        outcome, strange = yes_or_no_labels(labels, positive)
        advice = "If it is coded otherwise, such as 1 and 2, name the label of a cancer with --positive."
        self.refuse(strange, name, "is not 0 or 1, yes or no, or blank", advice)
        self._require(outcome == 1, name, positive)
        for label, meant in misspellings(labels.categories, positive).items():
            advice = "Correct it or, if it does mean something else, replace it with `other`."
            self.refuse(labels.isin([label]), name, f"seems to misspell {meant!r}", advice)
        return outcome

    def causes(self, name: str, labels: Mapping[int, Sequence[str]]) -> Floats:
        """`labels` are those given for each cause. Without any, the event is 1 or yes, and censoring 0 or no."""
        cells = self._labels(name)
        causes, strange = yes_or_no_labels(cells)
        for cause, given in labels.items():
            if given and cause != COMPETING:
                strange = strange | (causes == cause)
        for cause, given in labels.items():
            rows = cells.isin([category(label) for label in given])
            causes[rows], strange = cause, strange & ~rows
        advice = (
            "1 is the event and 0 is censored. Name other labels with --competing (such as death's), "
            "--positive or --censored."
        )
        self.refuse(strange, name, "has an unknown cause", advice)
        self._require(causes == EVENT, name, labels[EVENT])
        return causes

    def _require(self, cases: Flags, name: str, positive: Sequence[str]) -> None:
        if positive and not cases.any():
            raise UserError(
                f"{self.place}: no cell of column {name!r} is {' or '.join(map(repr, positive))}."
            )

    def exact_numbers(self, name: str, advice: str) -> Floats:
        """Numbers and blanks, with no allowance for other cells, such as a limit."""
        readings = self._readings(name)
        inexact = (readings.note >= FIRST_FAULT) | (readings.note == Note.CENSORED)
        self.refuse(inexact, name, "is not a number", advice)
        return self._numbers(name, readings)

    def _numbers(self, name: str, readings: Readings) -> Floats:
        unreadable = readings.note >= FIRST_FAULT
        if unreadable.sum() > max(1, MOST_UNREADABLE * len(unreadable)):
            self.refuse(unreadable, name, "is not a number", "Leave a cell blank where there is no value.")
        stated, counts = np.unique(readings.unit.codes[~np.isnan(readings.value)], return_counts=True)
        if len(stated[stated >= 0]) > 1:
            unusual = (readings.unit.codes >= 0) & (
                readings.unit.codes != stated[np.argmax(counts * (stated >= 0))]
            )
            self.refuse(unusual, name, "changes its unit", "Give the whole column in one unit.")
        return readings.value

    def score(self, name: str) -> Floats:
        """Numbers of any kind, or yes and no."""
        readings = self._readings(name)
        if np.isnan(readings.value).all():
            answers, strange = yes_or_no_labels(self._labels(name))
            if not strange.any():
                return answers
        if (readings.note == Note.CENSORED).any():
            self.notes.append(f"In {name!r}, a cell such as <10 is read as 0, and one such as >200 as 200.")
        return self._numbers(name, readings)

    def risk(self, name: str) -> Floats:
        readings = self._readings(name, below_limit="half")
        risk = self._numbers(name, readings)
        if (marked := np.asarray(readings.unit == "%")).any():
            risk = np.where(marked, (risk / 100).round(15), risk)
            self.notes.append(f"In {name!r}, a cell that ends in % is read as a percentage.")
        if (readings.note == Note.CENSORED).any():
            self.notes.append(
                f"In {name!r}, a cell such as <0.01 is read as half its limit, and one such as >0.9 as "
                "its limit."
            )
        advice = "For a score that is not a probability, add --score."
        if (risk > 1).sum() == 1:
            advice = f"Correct it, or remove the row if it is a total. {advice}"
        elif not ((risk < 0) | (risk > 100)).any():
            advice = f"They look like percentages: divide them by 100. {advice}"
        self.refuse((risk < 0) | (risk > 1), name, "has risks outside 0 to 1", advice)
        return risk

    def keys(self, name: str) -> "pd.Series[str]":
        return pd.Series(patient_keys(self.extract.columns[name]))

    def labels(self, name: str) -> "pd.Series[str]":
        return pd.Series(self._labels(name), name=name)

    def subgroup(self, name: str) -> "pd.Series[float] | pd.Series[str]":
        """Numbers if nearly all its cells are plain numbers, and else labels."""
        labels = self._labels(name)
        # 0 and 1 do not say who is male, so they stay numbers.
        if normalise(name) in SEX_COLUMNS and not set(labels.categories) <= {"0", "1"}:
            return pd.Series(relabelled(labels, lambda label: category(label, name)), name=name)
        readings = self._readings(name)
        wordy = (readings.note >= FIRST_FAULT) | (readings.note == Note.CENSORED)
        if wordy.sum() <= MOST_UNREADABLE * len(wordy) and len(readings.unit.categories) <= 1:
            return pd.Series(readings.value, name=name)
        return pd.Series(labels, name=name)

    def years(self, name: str) -> "pd.Series[float]":
        """Whichever of day and month comes first, the year is the same."""
        day_first, month_first = (
            read_dates(self.extract.columns[name], order).moment for order in ("day_first", "month_first")
        )
        moments = pd.DatetimeIndex(np.where(np.isnat(day_first), month_first, day_first))
        if moments.isna().all():
            raise UserError(f"{self.place}: column {name!r} holds no dates.")
        return pd.Series(moments.year, dtype=float, name="year")


def _from_frame(frame: pd.DataFrame, required: Sequence[str], optional: Sequence[str]) -> Extract:
    held = {normalise(str(name)): name for name in frame.columns}
    if absent := [name for name in required if normalise(name) not in held]:
        raise UserError(f"The table has no column {', '.join(map(repr, absent))}.")
    columns = {
        name: categorical(frame[held[normalise(name)]].astype("str"))
        for name in [*required, *optional]
        if normalise(name) in held
    }
    rows = np.arange(1, len(frame) + 1)
    return Extract(columns, rows, pd.Categorical([None] * len(rows)), np.zeros(len(rows), bool))


def read_incidence(path: Path) -> list[tuple[str, str, float]]:
    """Rows of age, sex and rate per 100,000."""
    file = PredictionsFile.read(path, ["per_100000"], ["age", "sex"], ["per_100000"])
    rates, columns = file.score("per_100000"), file.extract.columns
    file.refuse(
        ~((rates > 0) & (rates < 100_000)),
        "per_100000",
        "is not between 0 and 100,000",
        "It is cases a year, per 100,000 people.",
    )
    if file.extract.ragged.any():
        raise UserError(
            f"{path}, row {file.extract.row[file.extract.ragged][0]}: the row has too few or too many cells."
        )
    ages, sexes = (
        [str(cell).strip() for cell in columns[name]] if name in columns else ["all"] * len(rates)
        for name in ("age", "sex")
    )
    return list(zip(ages, sexes, rates.tolist(), strict=True))
