"""What a validation report is about, beyond the predictions: all of it optional, and none of it per patient."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from oncotriage.reports.validation.possible import SeenIncidence
from oncotriage.stats.estimate import Estimate
from oncotriage.stats.metrics.roc import TwoByTwo
from oncotriage.stats.performance import Performance


@dataclass(frozen=True)
class CohortSummary:
    """One group in one period."""

    events: int  # index events, eligible or not
    analysed: SeenIncidence  # all below is among these
    age_quartiles: Sequence[float] | None
    sexes: dict[str, int]


@dataclass(frozen=True)
class Distribution:
    """One input in one period."""

    present: int
    missing: int
    quartiles: Sequence[float] | None  # None for a category


@dataclass(frozen=True)
class LockedBands:
    """One group's cut-offs, as risks if the model gives risks, and the development evidence behind them."""

    rule_out: float | None
    fast_track: float | None
    at_target: TwoByTwo | None = None  # what ruling out the target share did in development
    widest: TwoByTwo | None = None  # the widest rule-out that met the goal there
    why_none: str = ""
    # Those two tables' NPVs, by threshold, where patients were lost and the counts do not give them.
    npvs: dict[float, Estimate] = field(default_factory=dict)


@dataclass(frozen=True)
class Importance:
    feature: str
    shap: float | None  # the mean size of its contribution to the score
    gain: float | None  # its share of the trees' gain
    direction: str = ""  # what a higher value does to the score
    missingness: float = 0.0  # the share of its contribution's variance that comes from whether it is missing
    missing_raises: bool = False
    must_refer: bool = False  # it can set the score alone, however seldom it did in these rows


@dataclass(frozen=True)
class DevelopmentSummary:
    parameters: int
    patients: int
    cancers: int
    auc: float | None
    censored: int = 0  # who are not among `patients`


@dataclass(frozen=True)
class ReportContext:
    title: str
    subtitle: str
    simulated: bool = False
    group_name: str = "Group"  # what the figures are broken down by
    model_group_name: str = "Group"  # the same, unless they are by site
    time_label: str = ""  # for an axis of follow-up; empty if the study gives none
    caveat: str = ""  # why these patients are not an independent test, if they are not
    doubts: Sequence[str] = ()  # for the verdict; never a count of patients
    facts: dict[str, str] = field(default_factory=dict)  # the model card, by topic; never a count of patients
    change_plan: dict[str, str] = field(default_factory=dict)  # likewise
    left_out: Sequence[tuple[str, int, int | None]] = ()  # why, how many rows, and how many of them cancers
    flow: Sequence[Mapping[str, Any]] = ()  # as `Cohort.flow`
    census: dict[str, dict[str, CohortSummary]] = field(default_factory=dict)  # by period, then group
    inputs: dict[str, dict[str, Distribution]] = field(default_factory=dict)  # by period, then input
    in_both_periods: int | None = None  # patients
    complete_to: str = ""
    bands: dict[str, LockedBands] = field(default_factory=dict)
    rule_outs: dict[str, bool] = field(default_factory=dict)  # by group that has one: whether it is in use
    barred: Mapping[str, Any] = field(default_factory=dict)  # as `ScoredCohort.barred`
    on_the_day: dict[str, Performance] = field(default_factory=dict)  # by group, from what was known that day
    importance: Sequence[Importance] = ()
    development: DevelopmentSummary | None = None
    incidence: Sequence[tuple[str, str, float]] = ()  # age, sex, rate per 100,000
