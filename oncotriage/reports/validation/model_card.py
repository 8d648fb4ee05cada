"""What the model is, and what drives it."""

from collections.abc import Iterator

import numpy as np

from oncotriage.reports.cells import AREA, PERCENT, number_cell
from oncotriage.reports.charts import BLUE, GREEN, Axis, percent, plain, rows_chart
from oncotriage.reports.governance import plan_table
from oncotriage.reports.page import Block, Figure, Gallery, PageSection, PageTable, Row
from oncotriage.reports.validation.context import Importance
from oncotriage.reports.validation.follow_up import assumption, method
from oncotriage.reports.validation.tables import ReportTables

MOST_BARS = 15
SOME_MISSINGNESS, MOSTLY_MISSINGNESS = 0.2, 0.5  # shares of the variance of an input's SHAP values


def _bars(t: ReportTables) -> Iterator[Figure]:
    kinds = (
        ("shap", "Importance by SHAP", "Mean size of its effect on the score", BLUE, plain),
        ("gain", "Importance by gain", "Share of the trees' gain", GREEN, percent),
    )
    for kind, title, label, colour, write in kinds:
        values = {each.feature: value for each in t.context.importance if (value := getattr(each, kind))}
        if top := sorted(values, key=lambda feature: -values[feature])[:MOST_BARS]:
            sizes, rows = [values[feature] for feature in top], np.arange(len(top))
            chart = rows_chart(top, Axis.covering(label, [0, *sizes], write)).segments(
                (0, sizes), (rows, rows), colour, 13
            )
            yield Figure(f"importance_{kind}", title, chart.svg(title))


def _shap(each: Importance) -> float | None:
    """A must-refer finding that hardly anyone had gets no figure: 0.000 would say that it does not matter."""
    return None if each.must_refer and not round(each.shap or 0, 3) else each.shap


def _effect(each: Importance) -> str:
    if each.must_refer:
        return "a must-refer finding gives the top score, whatever the other inputs"
    missing = f"being missing {'raises' if each.missing_raises else 'lowers'} the score"
    if each.missingness >= MOSTLY_MISSINGNESS:
        return f"mostly missingness: {missing}"
    effects = [each.direction and f"a higher value {each.direction}"]
    return "; ".join(filter(None, [*effects, missing if each.missingness >= SOME_MISSINGNESS else ""]))


def _missingness_note(ranked: list[Importance]) -> Iterator[str]:
    if names := [each.feature for each in ranked[:MOST_BARS] if each.missingness >= MOSTLY_MISSINGNESS]:
        yield (
            f"For {', '.join(names)}, the model leans on whether there is a result more than on its value. This "
            "missingness reflects who was tested, and will mislead wherever tests are ordered differently."
        )


def model_section(t: ReportTables) -> PageSection:
    facts = {**t.context.facts, "Follow-up in validation": assumption(t)}
    if weights := method(t):
        facts["Weights in validation"] = weights
    blocks: list[Block] = [
        PageTable("model_card", "Model card", ["Topic", "This model"], list(facts.items()))
    ]
    if t.context.change_plan:
        blocks.append(plan_table(t.context.change_plan))
    if t.context.importance:
        ranked = sorted(t.context.importance, key=lambda each: -(each.shap or 0))
        rows: list[Row] = [
            [each.feature, number_cell(_shap(each), AREA), number_cell(each.gain, PERCENT), _effect(each)]
            for each in ranked
        ]
        blocks += [
            Gallery(list(_bars(t))),
            "Importance shows what the model leans on, not what causes cancer. Inputs that move together "
            "share their credit.",
            *_missingness_note(ranked),
            PageTable(
                "importance",
                "Importance of every input",
                ["Input", "Mean absolute SHAP value", "Share of gain", "Effect"],
                rows,
                collapsed=True,
            ),
        ]
    return PageSection("The model", blocks)
