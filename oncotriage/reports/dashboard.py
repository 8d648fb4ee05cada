"""The dashboard: one page on the champion's health."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from oncotriage.monitoring.days import YEAR, iso, spoken
from oncotriage.monitoring.holds import Restrictions
from oncotriage.monitoring.incidents import OUTCOME_KINDS, POOLED, Incident
from oncotriage.monitoring.outcome_detectors import subjects_of
from oncotriage.monitoring.outcomes import ModelFacts, Referrals
from oncotriage.monitoring.state import Readings, State
from oncotriage.reports.cells import FINE_PERCENT, RATIO, Cell, number_cell, toned_cell, undefined_cell
from oncotriage.reports.disclosure import Disclosure
from oncotriage.reports.drift import Drift
from oncotriage.reports.monitor_charts import (
    calibration_figures,
    detector_figures,
    incident_figure,
    time_axis,
)
from oncotriage.reports.page import Block, Callout, Gallery, Page, Row, Section, Table, Tiles
from oncotriage.stats.estimate import Estimate
from oncotriage.stats.proportions import proportion

SHOWN_DAYS = 3 * YEAR
CLEARLY_WITHIN = 1.25  # a group is "no drift" only if its whole interval for O/E is within this factor of 1


@dataclass(frozen=True)
class Overview:
    study: str
    simulated: bool
    hide_up_to: int
    follows_up: bool  # whether the study says who was investigated
    state: State
    champion: ModelFacts
    served: Referrals  # matured referrals, with the risks that were given out
    current: Referrals  # the same, with the champion's risks
    bands: Mapping[str, int]  # of the last four weeks' referrals
    readings: Mapping[str, Readings]
    drift: Sequence[Drift]
    lineage: Sequence[Sequence[str]]  # date, action, model, by, evidence
    promotions: Sequence[int]
    unsent_alerts: int


def dashboard(view: Overview) -> Page:
    state, counts = view.state, Disclosure(view.hide_up_to)
    first = max(state.started, state.night - SHOWN_DAYS)
    axis = time_axis(first, state.night)
    figures = calibration_figures(
        view.served.between(first, state.night), axis, view.promotions, view.hide_up_to
    )
    outcomes: list[Block] = [_groups(view, counts)]
    if figures:
        outcomes += [
            "The risks that were given out, by date of referral, with 95% intervals. Each point holds at least "
            "50 cancers, so a small group has few points or none. The green band is 10% either way; "
            "a dashed upright marks a new champion.",
            Gallery(figures[:2]),
            *([Gallery(figures[2:], 4, "By group")] if figures[2:] else []),
        ]
    detectors: list[Block] = [
        "Each night's evidence as a share of the limit at which an incident opens; for outcomes, on a log scale.",
        Gallery(detector_figures(view.readings, state.incidents, axis), 3),
    ]
    sections = [
        Section("At a glance", _glance(view, counts)),
        Section("Incidents", incident_blocks(state, first)),
        Section("Calibration", outcomes),
        Section("Detectors", detectors),
        Section("Input drift", [_drift(view.drift, counts)]),
        Section("Lineage", _lineage(view)),
    ]
    unsent = [f"Alerts not yet delivered: {view.unsent_alerts}. Check with `oncotriage test-alert`."]
    return Page(
        f"{view.study}: nightly monitor",
        f"Night of {spoken(state.night)}; watched since {spoken(state.started)}",
        sections,
        view.simulated,
        unsent if view.unsent_alerts else [],
        [counts.statement],
    )


def _glance(view: Overview, counts: Disclosure) -> list[Block]:
    state, incidents = view.state, view.state.open()
    matured = iso(state.matured_to) or "none yet"
    bands = ", ".join(f"{counts.count(count).text} {band}" for band, count in view.bands.items() if count)
    tiles = [
        (
            "Open incidents",
            Cell(str(len(incidents)), tone="poor" if incidents else "good"),
            f"of {len(state.incidents)} in all",
        ),
        ("Champion", Cell(state.champion[:8]), state.decision),
        ("Outcomes matured to", Cell(matured), "later referrals are pending"),
        ("Referrals in four weeks", counts.count(sum(view.bands.values())), bands),
    ]
    callouts = [
        Callout(
            f"Incident {i.number}: {i.summary}", [line for line in (i.consequence, i.advice) if line], "poor"
        )
        for i in incidents
    ]
    callouts += [
        Callout(
            f"Model {waiting.model} waits for approval",
            [f"It won: {waiting.evidence}.", f"To promote it: oncotriage promote {waiting.model} --by NAME"],
            "fair",
        )
        for waiting in state.waiting.values()
    ]
    return [
        Tiles(tiles),
        *(callouts or [Callout("No incident is open, and no model waits for approval", (), "good")]),
    ]


def _status(incident: Incident) -> Cell:
    if incident.closed is not None:
        return toned_cell("closed", "good")
    return toned_cell("acknowledged", "fair") if incident.acknowledged_by else toned_cell("open", "poor")


def incident_blocks(state: State, first: int) -> list[Block]:
    shown = [i for i in reversed(state.incidents) if i.closed is None or i.closed >= first]
    if not shown:
        return ["There has been no incident in this period."]
    rows: list[Row] = [
        [
            f"{i.number}. {i.kind}, {i.subject}",
            _status(i),
            spoken(i.opened),
            f"{i.summary}: {i.evidence}",
            "" if i.closed is None else f"{spoken(i.closed)}: {i.resolution}",
        ]
        for i in shown
    ]
    return [
        incident_figure(shown[:30], time_axis(first, state.night, 9)),
        Table("incidents", "Newest first", ["Incident", "State", "Opened", "What was seen", "Closed"], rows),
    ]


def _groups(view: Overview, counts: Disclosure) -> Table:
    state, last = view.state, view.state.matured_to or 0
    suspended = dict(Restrictions.of(state).suspended)
    troubled = {incident.subject for incident in state.open(*OUTCOME_KINDS)}
    rows: list[Row] = []
    for subject in subjects_of(view.current.groups):
        own = view.current.between(max(last - YEAR, view.champion.seen_to(subject)) + 1, last).of(subject)
        judged, ruled_out = own.take(own.unbiased), own.take(own.ruled_out)
        ratio = _observed_over_expected(judged, counts)
        if {subject, POOLED} & troubled:
            verdict = toned_cell("incident", "poor")
        elif (
            ratio.lower and ratio.upper and ratio.lower > 1 / CLEARLY_WITHIN and ratio.upper < CLEARLY_WITHIN
        ):
            verdict = toned_cell("no drift seen", "good")
        else:
            verdict = toned_cell("too little evidence", "fair")
        groups = view.current.groups if subject == POOLED else (subject,)
        granted = [group for group in groups if group in view.champion.rule_out]
        rule_out = "suspended" if set(granted) & set(suspended) else "in use" if granted else "none"
        clear, unknown = (
            int(np.count_nonzero(flags)) for flags in (ruled_out.outcome == 0, np.isnan(ruled_out.outcome))
        )
        npv = counts.share(clear, ruled_out.cancers, FINE_PERCENT)
        sizes = [counts.count(count) for count in (len(judged.day), judged.cancers)]
        rows.append([subject, verdict, *sizes, ratio, rule_out, npv, counts.count(unknown)])
    note = (
        "Matured referrals of the last year that the champion has not seen, with its risks. NPV counts only "
        "known outcomes. "
    )
    if not view.follows_up:
        note += "The study sets no monitor.investigated, so every outcome is taken as the study defines it."
    columns = ["Group", "State", "Referrals", "Cancers", "O/E", "Rule-out", "NPV", "Ruled out, unknown"]
    return Table("groups", "The champion, by group", columns, rows, note)


def _observed_over_expected(rows: Referrals, counts: Disclosure) -> Cell:
    if not len(rows.day):
        return undefined_cell("nobody yet")
    mean = float(rows.risk.mean())

    def ratio(cancers: int, others: int) -> Estimate:
        share = proportion("oe_ratio", cancers, cancers + others)
        value, lower, upper = (part and part / mean for part in (share.value, share.lower, share.upper))
        return Estimate("oe_ratio", value, lower, upper)

    return counts.figure(ratio, [rows.cancers, len(rows.day) - rows.cancers], RATIO)


def _drift(drift: Sequence[Drift], counts: Disclosure) -> Block:
    if not drift:
        return "No drift report was drawn."
    rows: list[Row] = []
    for each in sorted(drift, key=lambda each: -(each.distance or 0)):
        if each.distance is None or each.threshold is None:
            verdict = toned_cell(each.reason, "fair")
        else:
            verdict = toned_cell(
                *(("moved", "fair") if each.distance >= each.threshold else ("as usual", "good"))
            )
        figures = [number_cell(number, RATIO) for number in (each.distance, each.threshold)]
        rows.append([each.input, verdict, *figures, counts.count(each.results)])
    note = (
        "Wasserstein distance in standard deviations, from Evidently, between each input's latest results as "
        "written and its feed before monitoring began. It makes no allowance for season or case mix, and raises "
        "no alarm. Evidently's own page is drift.html, beside this one."
    )
    return Table(
        "drift",
        "Distance from the reference",
        ["Input", "State", "Distance", "Threshold", "Results"],
        rows,
        note,
    )


def _lineage(view: Overview) -> list[Block]:
    state = view.state
    blocks: list[Block] = [
        Table(
            "lineage",
            "The record, newest first",
            ["Date", "Action", "Model", "By", "Evidence"],
            view.lineage[::-1],
        )
    ]
    trials: list[Row] = [[model, verdict] for model, verdict in state.judged.items() if verdict]
    if challenger := state.challenger:
        trials.append([challenger.model, f"being judged: {challenger.evidence or 'no later patient yet'}"])
    if trials:
        blocks.append(
            Table("challengers", "Challengers, newest first", ["Model", "Verdict"], trials[::-1][:30])
        )
    return blocks
