"""The one way from an evaluation's figures to a report's cells, through the suppression of small counts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from oncotriage.reports.cells import (
    AREA,
    FINE,
    FINE_PERCENT,
    PERCENT,
    RATIO,
    TENTHS,
    Cell,
    Style,
    cut_off_cell,
    estimate_cell,
    number_cell,
    undefined_cell,
)
from oncotriage.reports.disclosure import Disclosure
from oncotriage.reports.page import Row, Table
from oncotriage.reports.validation.subject import Subject
from oncotriage.stats.arrays import Counts
from oncotriage.stats.bootstrap import allowing_for_choice
from oncotriage.stats.estimate import Estimate
from oncotriage.stats.evaluation import Evaluation
from oncotriage.stats.listing import rule_share
from oncotriage.stats.performance import (
    AT_SENSITIVITY,
    AT_SPECIFICITY,
    BEST_GMEAN,
    CASE_CONTROL,
    FAST_TRACK,
    RULE_OUT,
    Performance,
    Plan,
)
from oncotriage.stats.roc import Roc
from oncotriage.stats.thresholds import Accuracy

TOO_FEW = "too few to show"
FEW_EVENTS = 100  # below this, a calibration figure at full precision would give the rounded count away
INTERVALS = "Small figures are 95% intervals."
_DISCRIMINATION = {"auc": AREA, "auc_bootstrap": AREA, "average_precision": RATIO, "best_gmean": RATIO}
_CALIBRATION = {"brier": FINE, "log_loss": FINE, "scaled_brier": AREA, "nagelkerke_r2": AREA}


@dataclass(frozen=True)
class Tabulator:
    evaluation: Evaluation
    subject: Subject
    disclosure: Disclosure

    @property
    def plan(self) -> Plan:
        return self.evaluation.plan

    def by_group(
        self,
        name: str,
        title: str,
        columns: Sequence[str],
        row: Callable[[Performance], Row],
        note: str = "",
        folded: bool = False,
    ) -> Table:
        """A table with a row for each group, and one for everyone."""
        rows = [[each.label, *row(each)] for each in self.evaluation.populations]
        return Table(name, title, [self.subject.group_name, *columns], rows, note, folded)

    def too_few(self, performance: Performance) -> bool:
        sample = performance.sample
        return self.disclosure.is_small(sample.events, sample.n - sample.events)

    def sizes(self, performance: Performance) -> list[Cell]:
        """Patients, and cancers."""
        self.too_few(performance)
        return [self.disclosure.count(performance.sample.n), self.disclosure.count(performance.sample.events)]

    def expected(self, expected: float, patients: int) -> Cell:
        if self.disclosure.is_small(patients):
            return undefined_cell(TOO_FEW)
        if self.disclosure.rounding and expected > self.disclosure.up_to:
            return number_cell(self.disclosure.rounded(expected))
        return number_cell(expected, TENTHS)

    def share_of(self, some: int, total: int, style: Style = PERCENT, interval: bool = True) -> Cell:
        if self.disclosure.is_small(total):
            return undefined_cell(TOO_FEW)
        cell = self.disclosure.share(some, total - some, style)
        return cell if interval else replace(cell, detail="", lower=None, upper=None)

    def prevalence(self, cancers: int, patients: int) -> Cell:
        return undefined_cell(CASE_CONTROL) if self.plan.case_control else self.share_of(cancers, patients)

    def estimate(self, performance: Performance, name: str) -> Cell:
        """A figure that is not a plain function of counts."""
        if self.too_few(performance):
            return undefined_cell(TOO_FEW)
        style = _DISCRIMINATION.get(name) or _CALIBRATION.get(name) or RATIO
        style = FINE_PERCENT if name.startswith(("ici", "e50", "e90", "emax")) else style
        if (
            name not in _DISCRIMINATION
            and self.disclosure.rounding
            and performance.sample.events < FEW_EVENTS
        ):
            style = replace(style, decimals=style.decimals - 1 - (style == FINE))
        return estimate_cell(performance[name], style)

    def of_rule(
        self, accuracy: Accuracy | None, statistic: Callable[[Accuracy], Estimate], style: Style
    ) -> Cell:
        """A figure that is a function of a two-by-two table."""
        if accuracy is None:
            return undefined_cell("no such cut-off")
        if self.disclosure.is_small(accuracy.table.n):
            return undefined_cell(TOO_FEW)
        cells = accuracy.cells.astype(int).tolist()
        return self.disclosure.figure(
            lambda *possible: statistic(accuracy.with_cells(*possible)), cells, style
        )

    def share(self, accuracy: Accuracy | None, name: str, resampled: Estimate | None = None) -> Cell:
        if accuracy and self.disclosure.is_small(accuracy.trials(name)):
            return undefined_cell(TOO_FEW)
        style = FINE_PERCENT if name == "npv" else PERCENT
        return self.of_rule(
            accuracy, lambda each: allowing_for_choice(rule_share(each, name, self.plan), resampled), style
        )

    def rule_share(self, performance: Performance, rule: str, name: str) -> Cell:
        accuracy = (performance.chosen | performance.rules).get(rule)
        resampled = None if self.too_few(performance) else performance.estimates.get(f"{name}_at_{rule}")
        return self.share(accuracy, name, resampled)

    def cut_off(self, threshold: float | None) -> Cell:
        return cut_off_cell(threshold, self.evaluation.is_risk)

    def rule_label(self, rule: str) -> str:
        labels = {
            RULE_OUT: "Locked rule-out",
            FAST_TRACK: "Locked fast-track",
            AT_SPECIFICITY: f"ROC curve at {self.plan.rule_out:.0%} specificity",
            AT_SENSITIVITY: f"ROC curve at {self.plan.fast_track:.0%} sensitivity",
            BEST_GMEAN: "ROC curve at its best G-mean",
        }
        if rule in labels or rule not in self.evaluation.overall.rules:
            return labels.get(rule, rule[:1].upper() + rule[1:])
        return (
            f"Risk of {100 * float(rule):g}% or more"
            if self.evaluation.is_risk
            else f"Score of {rule} or more"
        )

    def coarse_roc(self, roc: Roc) -> tuple[Counts, Counts] | None:
        """True and false positives from the highest cut-off down, in steps that hold no small count."""
        if roc.why_undefined or self.disclosure.is_small(roc.events, roc.non_events):
            return None
        shares = np.linspace(0, 1, 81)
        steps = [np.searchsorted(below, shares * below[-1]) for below in (roc.fn, roc.tn)]
        candidates = np.unique(np.concatenate([*steps, [len(roc.thresholds)]]))[::-1]
        tp, fp = roc.tp[candidates], roc.fp[candidates]
        kept = self.disclosure.cuts(tp, fp)
        return self.disclosure.blurred(tp[kept]), self.disclosure.blurred(fp[kept])
