"""Whether predicted risks match what happened."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from oncotriage.reports.cells import PERCENT, Cell, number_cell, p_cell, undefined_cell
from oncotriage.reports.charts import BLUE, GREY, INK, ORANGE, Axis, Chart, percent
from oncotriage.reports.page import Block, Figure, Gallery, Row, Section, Table
from oncotriage.reports.validation.tabulator import INTERVALS, TOO_FEW, Tabulator
from oncotriage.stats.arrays import Counts
from oncotriage.stats.calibration import RiskBins
from oncotriage.stats.performance import FAST_TRACK, RULE_OUT, Performance
from oncotriage.stats.proportions import wilson_limits

USUAL_RISK_GROUPS = (0.01, 0.03, 0.05, 0.1, 0.2)
BIN_COLUMNS = ["Patients", "Cancers", "Expected", "Mean predicted risk", "Observed risk"]


def _merged(t: Tabulator, bins: RiskBins) -> tuple[Counts, RiskBins]:
    """Neighbouring bins joined until none holds a small count, and the edges that remain."""
    n, observed, expected = (
        np.concatenate([[0], np.cumsum(each)]) for each in (bins.n, bins.observed, bins.expected)
    )
    kept = t.disclosure.cuts(observed, n - observed)
    return kept, RiskBins(np.diff(n[kept]), np.diff(observed[kept]), np.diff(expected[kept]))


def _bin_cells(t: Tabulator, n: int, observed: int, expected: float) -> Row:
    mean = undefined_cell(TOO_FEW) if t.disclosure.is_small(n) else number_cell(expected / n, PERCENT)
    return [
        t.disclosure.count(n),
        t.disclosure.count(observed),
        t.expected(expected, n),
        mean,
        t.share_of(observed, n),
    ]


def _chart(t: Tabulator, performance: Performance, small: bool) -> Chart | None:
    sample = performance.sample
    if sample.risk is None or sample.roc.why_undefined or t.too_few(performance):
        return None
    bins = _merged(t, RiskBins.of(sample.outcome, sample.risk))[1]
    cancers = t.disclosure.blurred(bins.observed)
    n = np.maximum(cancers + t.disclosure.blurred(bins.n - bins.observed), 1)
    predicted, limits = bins.expected / bins.n, wilson_limits(cancers, n)
    tail = min(0.5, max(0.01, (t.disclosure.up_to + 1) / sample.n))  # the extremes are single patients
    low, high = np.quantile(sample.risk, [tail, 1 - tail])
    top = Axis.covering("", [0, high, *predicted, *limits[1]]).high
    ticks = (0, top / 2, top) if small else None
    axes = Axis("Predicted risk", 0, top, percent, ticks), Axis("Observed risk", 0, top, percent, ticks)
    chart = Chart(*axes, *((300, 250) if small else (440, 370))).line([0, 1], [0, 1], GREY, dashed=True)
    grid = np.linspace(low, high, 40)
    for name, colour in (("spline", ORANGE), ("loess", BLUE))[small:]:
        curve = performance.curves[name]
        if len(curve.risk):
            fitted, lower, upper = (
                np.interp(grid, curve.risk, each).clip(0, 1)
                for each in (curve.observed, curve.lower, curve.upper)
            )
            chart.band(grid, lower, upper, colour).line(
                grid, fitted, colour, "" if small else name.capitalize()
            )
    return chart.segments((predicted, predicted), limits, INK, 1).points(
        predicted, cancers / n, INK, "" if small else "Deciles"
    )


def _spread(t: Tabulator) -> Figure:
    """Where the risks lie, as the share of each class at or above each risk."""
    sample = t.evaluation.overall.sample
    assert sample.risk is not None
    x = Axis.covering("Predicted risk", [0, np.quantile(sample.risk, 0.99)], percent)
    edges = np.linspace(0, x.high, 51)
    below = [
        np.append(np.searchsorted(np.sort(sample.risk[rows]), edges), rows.sum())
        for rows in (sample.outcome, ~sample.outcome)
    ]
    kept = t.disclosure.cuts(*below)
    chart = Chart(x, Axis("Share at this risk or above", 0, 1, percent), 440, 370)
    for counts, colour, label in zip(below, (ORANGE, BLUE), ("Cancer", "No cancer"), strict=True):
        shown = t.disclosure.blurred(counts[kept])
        chart.line(edges[kept[:-1]], 1 - shown[:-1] / shown[-1], colour, label)
    return Figure("risk_distribution", "Spread of predicted risks", chart.svg("Spread of predicted risks"))


def _deciles(t: Tabulator) -> Table:
    rows = []
    for each in t.evaluation.populations:
        assert each.sample.risk is not None
        kept, bins = _merged(t, RiskBins.of(each.sample.outcome, each.sample.risk))
        for (first, last), *counts in zip(
            pairwise(kept), bins.n.tolist(), bins.observed.tolist(), bins.expected, strict=True
        ):
            label = f"{last}" if last == first + 1 else f"{first + 1} to {last}"
            if counts[0]:
                rows.append([each.label, label, *_bin_cells(t, *counts)])
    note = "Tied risks stay together, and deciles are joined where one would hold a small count."
    columns = [t.subject.group_name, "Decile of risk", *BIN_COLUMNS]
    return Table(
        "calibration_deciles", "Calibration by decile", columns, rows, note, folded=True, grouped=True
    )


def _risk_groups(t: Tabulator) -> Iterator[Table]:
    sample, rules = t.evaluation.overall.sample, t.evaluation.predictions.rules
    risk = sample.risk
    assert risk is not None

    def table(name: str, title: str, labels: list[str], index: Counts) -> Table:
        sums = (np.bincount(index, weights, len(labels)).tolist() for weights in (None, sample.outcome, risk))
        rows = [
            [label, *_bin_cells(t, int(n), int(observed), expected)]
            for label, n, observed, expected in zip(labels, *sums, strict=True)
            if n
        ]
        return Table(name, f"Calibration by {title.lower()}", [title, *BIN_COLUMNS], rows)

    if FAST_TRACK in rules:
        band = np.where(rules[FAST_TRACK], 2, rules.get(RULE_OUT, 1))
        yield table("calibration_bands", "Band", ["Rule out", "Standard", "Fast-track"], band)
    edges = np.array(sorted(set(t.plan.thresholds)) or USUAL_RISK_GROUPS)
    if not t.plan.thresholds:
        below = [
            np.r_[0, np.searchsorted(np.sort(risk[rows]), edges), rows.sum()]
            for rows in (sample.outcome, ~sample.outcome)
        ]
        edges = edges[t.disclosure.cuts(*below)[1:-1] - 1]
    if len(edges):
        between = [f"{percent(low)} to under {percent(high)}" for low, high in pairwise(edges)]
        labels = [f"Under {percent(edges[0])}", *between, f"{percent(edges[-1])} or more"]
        yield table(
            "calibration_risk_groups", "Risk group", labels, np.searchsorted(edges, risk, side="right")
        )


def _tables(t: Tabulator) -> Iterator[Table]:
    def estimates(each: Performance, *names: str) -> list[Cell]:
        return [t.estimate(each, name) for name in names]

    def main(each: Performance) -> Row:
        assert each.sample.risk is not None
        counts = t.sizes(each)[1], t.expected(each.sample.risk.sum(), each.sample.n)
        return [*counts, *estimates(each, "oe_ratio", "calibration_intercept", "calibration_slope", "ici")]

    def tests(each: Performance) -> Row:
        names = ("calibration_test", "hosmer_lemeshow", "spiegelhalter_z")
        p_values = [
            undefined_cell(TOO_FEW) if t.too_few(each) else p_cell(each[name].p_value) for name in names
        ]
        return [t.estimate(each, "calibration_joint_intercept"), *p_values]

    yield t.by_group(
        "calibration",
        "Calibration",
        [
            "Cancers",
            "Expected",
            "Observed / expected",
            "Intercept (slope fixed at 1)",
            "Slope",
            "Mean error (ICI)",
        ],
        main,
        f"{INTERVALS} Ideal values are 1, 0, 1 and 0. An intercept under 0 means that risks are too "
        "high; a slope under 1, that they are too spread out.",
    )
    yield from _risk_groups(t)
    yield _deciles(t)
    yield t.by_group(
        "calibration_errors",
        "Distance of the curves from the diagonal",
        [f"{name}, {curve}" for curve in ("loess", "spline") for name in ("ICI", "E50", "E90", "Emax")],
        lambda each: estimates(
            each, *(one.name for curve in each.curves.values() for one in curve.distances)
        ),
        "The mean, median, 90th centile and greatest gap between predicted and observed risk.",
        folded=True,
    )
    yield t.by_group(
        "overall_accuracy",
        "Overall accuracy",
        ["Brier score", "Scaled Brier score", "Log loss", "Nagelkerke's R\u00b2"],
        lambda each: estimates(each, "brier", "scaled_brier", "log_loss", "nagelkerke_r2"),
        folded=True,
    )
    yield t.by_group(
        "calibration_tests",
        "Tests of calibration",
        [
            "Intercept (fitted with the slope)",
            "p, intercept 0 and slope 1",
            "p, Hosmer-Lemeshow",
            "p, Spiegelhalter",
        ],
        tests,
        "In a large sample these tests detect errors that are too small to matter.",
        folded=True,
    )


def calibration_section(t: Tabulator) -> Section:
    if reason := t.plan.why_uncalibrated(t.evaluation.overall.sample):
        return Section("Calibration", [f"There are no calibration figures, as {reason}."])
    blocks: list[Block] = ["Of 100 patients who are given a risk of 5%, about five should have cancer."]
    if chart := _chart(t, t.evaluation.overall, small=False):
        caption = "The dashed line is perfect calibration. Bands and bars are 95% intervals."
        blocks.append(
            Gallery(
                [
                    Figure("calibration", "Calibration plot", chart.svg("Calibration plot"), caption),
                    _spread(t),
                ]
            )
        )
    main, *others = _tables(t)
    figures = [
        Figure(f"calibration_group_{number}", each.label, chart.svg(f"Calibration: {each.label}"))
        for number, each in enumerate(t.evaluation.groups, start=1)
        if (chart := _chart(t, each, small=True))
    ]
    galleries = [Gallery(figures, 3, "Calibration in each group (loess, and deciles)")] if figures else []
    return Section("Calibration", [*blocks, main, *galleries, *others])
