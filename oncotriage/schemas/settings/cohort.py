"""The `cohort` and `outcome` sections of the study file."""

import re
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from oncotriage.schemas.section import Names, Section
from oncotriage.schemas.settings.cohort_rules import EarlierCodes, PriorRecords
from oncotriage.schemas.settings.matched import MatchedSettings
from oncotriage.schemas.spans import Codes, Window
from oncotriage.vocabulary.labels import category

FOLLOW_UP_KEYS = ("time", "time_unit", "followed_to", "died")


class Rule(Section):
    """A condition for being in the cohort: bounds or labels for a `column`, or inputs to be `present`."""

    column: str | None = None
    """A feature, or a column of the cohort's table. A row that has no value for it fails the rule."""
    at_least: float | None = None
    at_most: float | None = None
    above: float | None = None
    below: float | None = None
    one_of: Names | None = None
    none_of: Names | None = None
    present: Names = ()
    """Features that must all have a value."""

    @cached_property
    def conditions(self) -> dict[str, Any]:
        return self.model_dump(exclude={"column", "present"}, exclude_none=True)

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,) if self.column else self.present

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.present) == bool(self.column) or bool(self.column) != bool(self.conditions):
            raise ValueError(
                "a rule is `{present: [...]}`, or a `column` with a condition such as `at_least`"
            )
        return self

    def __str__(self) -> str:
        if self.present:
            return f"{', '.join(self.present)} present"
        parts = [
            f"{name.replace('_', ' ')} {', '.join(value) if isinstance(value, tuple) else f'{value:g}'}"
            for name, value in self.conditions.items()
        ]
        return f"{self.column} {' and '.join(parts)}"


class CohortSettings(Section):
    """The index events, such as referrals. A patient can have several."""

    table: str
    """The table with one row an index event."""
    id: str
    """Its column that identifies the event. Of rows with one id, the last of the earliest day counts."""
    group: str | None = None
    """Its column of groups, such as pathways. Cut-offs, calibration and reports are per group."""
    include: tuple[Rule, ...] = ()
    """Rules that an event must pass, counted in this order."""
    keep: Names = ()
    """Other columns to carry along for reports. The model never sees them."""
    matched: MatchedSettings | None = None
    """Draw cases and matched controls. `table` is then a register: one row a patient, and no date."""
    first_event_only: bool = False
    """Learn from, and validate on, only each patient's first event in the table."""
    prior_records: PriorRecords | None = None
    """A least time of earlier records. An event with less is scored, and never ruled out."""
    no_earlier: tuple[EarlierCodes, ...] = ()
    """Codes that must not come before the index date. An event after one is scored, and never ruled out."""
    new_patients_validate: bool = False
    """After the development period, leave out each patient who has an event in it."""
    not_for_training: str | None = None
    """A column that marks patients, as for a research opt-out. They are scored, and never learnt from or validated on.
    Anything but a blank or a no marks them."""

    @property
    def history_rules(self) -> list[str]:
        """The keys in use of those that look beyond one row."""
        keys = (
            "first_event_only",
            "prior_records",
            "no_earlier",
            "new_patients_validate",
            "not_for_training",
        )
        return [key for key in keys if getattr(self, key)]

    @property
    def history_tables(self) -> list[str]:
        return [rule.table for rule in (self.prior_records, *self.no_earlier) if rule and rule.table]


class EarlierOutcomes(Section):
    """An index event whose patient had an outcome's code before its window opened.

    It is left out of training, validation and the monitor's outcomes. It is scored, and never ruled out.
    """

    keep: bool = False
    """Treat it as any other event, as in a study of recurrence. A cancer that is coded again is then a case."""
    ignore: Codes = ()
    """Earlier codes that do not count, such as C44."""
    within_days: int | None = Field(None, ge=1, le=60_000)
    """The washout: look back only this far from the index date. Default: over the whole table."""


class OutcomeDefinition(Section):
    """A coded event in a window, or a yes-or-no column of the cohort's table."""

    description: str | None = None
    """The outcome in words, to show beside the risks."""
    table: str | None = None
    """The table of diagnoses."""
    codes: Codes = ("cancer",)
    """Codes, ranges, named lists or code-list files. `cancer` is C00-C97 and D00-D09, and the same in ICD-9."""
    exclude: Codes = ()
    """Codes or ranges that do not count."""
    days: Window | None = None
    """Days from the index date. With a `column`, its end says when the outcome is known."""
    earlier: EarlierOutcomes = Field(default_factory=EarlierOutcomes)
    """With a `table`: what counts as a cancer that the patient already had."""
    column: str | None = None
    """The column that holds the outcome. A blank is unknown."""
    positive: Names | None = None
    """The column's labels for a case, if they are not 1, yes or true. Any other label is then a non-case or,
    with `time`, censored."""
    competing: Names = ()
    """The column's labels for a competing event, such as death without the outcome. Needs `time`."""
    time: str | None = None
    """The column of time from the index date to what `column` states. With a `table`: to the end of follow-up."""
    time_unit: Literal["days", "weeks", "months", "years"] | None = None
    """That of `time`. Default: days."""
    followed_to: str | None = None
    """With a `table`: the date column on which follow-up ends. 9999-12-31 means that it goes on. So does a blank,
    unless most of those who reach the horizon have a date: it is then unknown."""
    died: str | None = None
    """The column of dates of death, or of yes and no for a death at the end of follow-up."""

    @property
    def follow_up_columns(self) -> list[str]:
        return list(filter(None, [self.time, self.followed_to, self.died]))

    @property
    def listed_labels(self) -> list[str]:
        return [*(self.positive or ()), *self.competing]

    @property
    def has_follow_up(self) -> bool:
        return bool(self.follow_up_columns)

    @property
    def window(self) -> tuple[int, int]:
        return self.days or (0, 0)

    @property
    def horizon(self) -> int:
        """The days from the index date by which the outcome is known."""
        return max(self.window[1], 0)

    def __str__(self) -> str:
        within = f" within {self.horizon} days" if self.horizon else ""
        but = f" except {', '.join(self.exclude)}" if self.exclude else ""
        if self.column:
            return self.description or (self.column + within if self.time else self.column)
        return self.description or f"{', '.join(self.codes)}{but}{within}"

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.table) == bool(self.column) or (self.table and not self.days):
            raise ValueError("an outcome is a `column`, or a `table` with `days`")
        if self.column and self.earlier != EarlierOutcomes():
            raise ValueError(
                "`earlier` needs a `table` of dated diagnoses. With a `column`, use `cohort.include`"
            )
        return self

    @model_validator(mode="after")
    def _follow_up_is_clear(self) -> Self:
        if self.column and (self.followed_to or ((self.died or self.competing) and not self.time)):
            raise ValueError(
                "with a `column`, follow-up is given by `time`: the time to, or the date of, what the column states"
            )
        if self.table and (self.competing or (self.time and self.followed_to)):
            raise ValueError("with a `table`, follow-up ends at `followed_to` or `time`, and death is `died`")
        if self.has_follow_up and not self.horizon:
            raise ValueError("follow-up needs a horizon, such as `days: [0, 1826]` for five years")
        if self.column and self.time and self.window[0] > 0:
            raise ValueError("with `column` and `time`, `days` starts at 0")
        if set(map(category, self.competing)) & set(map(category, self.positive or ["1"])):
            raise ValueError("a label cannot be both `positive` and `competing`")
        if self.time_unit and not self.time:
            raise ValueError("`time_unit` needs `time`")
        if not self.time_unit and (unit := unit_in_name(self.time or "")):
            raise ValueError(f"{self.time!r} seems to be in {unit}. State its `time_unit`")
        return self


def unit_in_name(column: str) -> str | None:
    """The unit of time, other than days, that a column's name gives."""
    names = {
        "months": "month|mths?|(?<![a-z])mos?(?![a-z])",
        "years": "year|yrs?(?![a-z])",
        "weeks": "week|wks",
    }
    return next((unit for unit, pattern in names.items() if re.search(pattern, column.lower())), None)


class OutcomeSettings(OutcomeDefinition):
    """What the model predicts."""

    develop: OutcomeDefinition | None = None
    """Another outcome for the development period. Keys that it leaves out are those above."""
    covers_ruled_out: bool = Field(False, exclude=True)  # of today's data, so no part of a locked model
    """Whether a ruled-out patient's cancer would be recorded anyway, as by a registry. If not, they are unknown."""

    @model_validator(mode="before")
    @classmethod
    def _inherit(cls, data: Any) -> Any:
        if not isinstance(data, dict) or not isinstance(develop := data.get("develop"), dict):
            return data
        other_kind = ("table" in develop and data.get("column")) or (
            "column" in develop and data.get("table")
        )
        inherited = (
            {}
            if other_kind
            else {key: value for key, value in data.items() if key in OutcomeDefinition.model_fields}
        )
        return {**data, "develop": inherited | develop}

    @model_validator(mode="after")
    def _one_follow_up(self) -> Self:
        if self.develop and any(getattr(self.develop, key) != getattr(self, key) for key in FOLLOW_UP_KEYS):
            raise ValueError("`develop` must have the same follow-up as the outcome above it")
        return self

    @property
    def definitions(self) -> tuple[OutcomeDefinition, ...]:
        return (self, self.develop) if self.develop else (self,)
