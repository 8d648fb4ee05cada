"""The validation report: one page for `train`, `validate` and `evaluate`."""

from dataclasses import astuple
from itertools import groupby
from pathlib import Path

from oncotriage.reports.disclosure import Disclosure
from oncotriage.reports.page import Page, write_page
from oncotriage.reports.validation.calibration import calibration_section
from oncotriage.reports.validation.capacity import capacity_section
from oncotriage.reports.validation.comparison import comparison_sections
from oncotriage.reports.validation.cut_offs import cut_offs_section
from oncotriage.reports.validation.discrimination import discrimination_section
from oncotriage.reports.validation.fairness import fairness_section
from oncotriage.reports.validation.model_card import model_section
from oncotriage.reports.validation.patients import patients_section
from oncotriage.reports.validation.sample_size import sample_size_section
from oncotriage.reports.validation.subject import Subject
from oncotriage.reports.validation.tabulator import Tabulator
from oncotriage.reports.validation.tripod import tripod_section
from oncotriage.reports.validation.usefulness import usefulness_section
from oncotriage.reports.validation.verdict import verdict_section
from oncotriage.stats.evaluation import EVERYONE, Evaluation


def _notice_totals(t: Tabulator) -> None:
    """Each way in which the report divides up a count that it also shows whole."""
    divisions = [
        [
            [
                each.sample.n,
                each.sample.events,
                each.sample.n - each.sample.events,
                *(int(cell) for rule in each.rules.values() for cell in rule.cells),
            ]
            for each in parts
        ]
        for parts in (t.evaluation.groups, *t.evaluation.subgroups.values())
    ]
    for contest in t.evaluation.contests:
        for parts in contest.exchanges.values():
            divisions += [
                [list(astuple(each)) for *_, each in same]
                for _, same in groupby(parts, key=lambda part: part[0])
            ]
        divisions += [[list(astuple(each)) for _, each in grades] for grades in contest.by_severity.values()]
    for groups in t.subject.census.values():
        divisions.append(
            [
                [each.events, each.cancers, each.non_cancers]
                for group, each in groups.items()
                if group != EVERYONE
            ]
        )
    divisions.append([[rows, cancers or 0] for _, rows, cancers in t.subject.left_out])
    for division in divisions:
        for counts in zip(*division, strict=True):
            t.disclosure.notice_parts(counts)


def _page(t: Tabulator) -> Page:
    subject, disclosure = t.subject, t.disclosure
    _notice_totals(t)
    sections = [
        verdict_section(t),
        patients_section(t),
        discrimination_section(t),
        calibration_section(t),
        cut_offs_section(t),
        capacity_section(t),
        usefulness_section(t),
        *comparison_sections(t),
        *(subject.further(t) if subject.further else ()),
        fairness_section(t),
        sample_size_section(t),
        model_section(t),
        tripod_section(t),
    ]
    footer = [
        disclosure.statement,
        f"Bootstrap intervals use {t.plan.resamples:,} resamples, with seed {t.plan.seed}.",
    ]
    if t.evaluation.overall.sample.clusters is not None:
        footer.append(
            "Some rows share a patient or a matched set, and intervals allow for that. Counts of "
            "patients are counts of rows."
        )
    unsafe = not disclosure.up_to
    notes = [disclosure.statement] if disclosure.rounding and not unsafe else []
    return Page(
        subject.title,
        subject.subtitle,
        sections,
        subject.simulated,
        [disclosure.statement] * unsafe,
        footer,
        notes,
    )


def write_report(evaluation: Evaluation, subject: Subject, path: Path, suppress_up_to: int = 7) -> Path:
    page = Disclosure.protect(
        lambda disclosure: _page(Tabulator(evaluation, subject, disclosure)), suppress_up_to
    )
    return write_page(page, path)
