"""Figure 2 of Savage et al. 2022: who is seen in time when referrals outrun capacity."""

import numpy as np

from oncotriage.reports.cells import PERCENT, number_cell
from oncotriage.reports.charts import BLUE, GREY, Axis, Chart, percent
from oncotriage.reports.page import Figure, Gallery, Section, Table, Widget
from oncotriage.reports.validation.tabulator import Tabulator
from oncotriage.stats.rounding import significant

CAPACITIES = (0.2, 0.4, 0.6, 0.8, 0.9)


def capacity_section(t: Tabulator) -> Section:
    title, pathways = "When capacity is short", []
    if t.plan.case_control and not t.plan.prevalence:
        return Section(
            title, ["This needs the prevalence among referrals, which a case-control sample does not give."]
        )
    for each in (t.evaluation.overall, *t.evaluation.groups):
        if curve := t.coarse_roc(each.sample.roc):
            tp, fp = curve
            rate = (
                t.plan.prevalence
                if t.plan.case_control and t.plan.prevalence
                else float(tp[-1] / (tp[-1] + fp[-1]))
            )
            cancers, patients = tp / tp[-1], rate * tp / tp[-1] + (1 - rate) * fp / fp[-1]
            shares = {"cancers": cancers.round(4).tolist(), "patients": patients.round(4).tolist()}
            pathways.append({"label": each.label, "prevalence": significant(rate, 3), **shares})
    if not pathways:
        return Section(title, ["There are too few cancers to show this."])
    rows = [
        [
            each["label"],
            *(
                number_cell(seen, PERCENT)
                for seen in np.interp(CAPACITIES, each["patients"], each["cancers"])
            ),
        ]
        for each in (*pathways[1:], pathways[0])
    ]
    columns = [t.subject.group_name, *(f"Capacity for {share:.0%}" for share in CAPACITIES)]
    note = "First come, first served sees the same share of cancers as of patients."
    chart = Chart(
        Axis("Capacity, as a share of referrals", 0, 1, percent),
        Axis("Cancers seen in time", 0, 1, percent),
        440,
        300,
    )
    chart.line(pathways[0]["patients"], pathways[0]["cancers"], BLUE, "In order of risk").line(
        [0, 1], [0, 1], GREY, "First come, first served", dashed=True
    )
    caption = "Cancers seen in time at any capacity"
    return Section(
        title,
        [
            "A clinic that cannot see everyone in time can see the red-flagged first, then the rest, and "
            "the green-flagged last. Move the sliders to see what that would do for patients like these.",
            Widget(
                "capacity.html",
                {"pathways": pathways, "red": round(100 * t.plan.fast_track), "group": t.subject.group_name},
            ),
            Gallery([Figure("capacity", caption, chart.svg(caption))]),
            Table("capacity", "Cancers seen in time, in strict order of risk", columns, rows, note),
        ],
    )
