"""Validating a locked or published model on the data of one workspace or several."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import cast

import numpy as np

from oncotriage.cohorts.cohort import DEVELOP, VALIDATE, Cohort, FlowStep
from oncotriage.errors import UserError
from oncotriage.models.locked import LockedModel
from oncotriage.models.published.use import lock_as_published
from oncotriage.schemas.model_file import ModelFile
from oncotriage.schemas.study import Study
from oncotriage.scoring.scorer import Scorer
from oncotriage.scoring.studies import study_for
from oncotriage.stats.arrays import Flags
from oncotriage.stats.listing import left_out_listing
from oncotriage.storage import record
from oncotriage.storage.workspace import Workspace
from oncotriage.tasks.follow_up import OutcomeGaps
from oncotriage.tasks.ingest.checking import check_tables
from oncotriage.tasks.ingest.extracts import open_tables
from oncotriage.tasks.operations.promotion import signed
from oncotriage.tasks.results import Validation
from oncotriage.tasks.validation import report_context as describe
from oncotriage.tasks.validation.cohort import context_of, dates_of, model_name, report_on
from oncotriage.tasks.validation.confirmation import record_trials, try_rule_outs
from oncotriage.tasks.validation.rows import ScoredCohort

SEEN_BEFORE = "Some of these patients were used to fit or calibrate the model, so the figures flatter it."


@dataclass(frozen=True)
class ValidationRequest:
    as_of: date
    start: date | None = None
    end: date | None = None
    site: str | None = None  # a column of the cohort's table
    by: str | None = None  # who approves putting the rule-outs that it confirms into use
    thresholds: Sequence[float] = ()
    report: Path | None = None


@dataclass(frozen=True)
class _Site:
    study: Study
    cohort: Cohort  # every index event, without its features
    chosen: Flags  # those in the period, analysed or not
    rows: Cohort  # the analysed among them, with their features
    seen_before: bool


def _study(workspace: Workspace, model: LockedModel | None, request: ValidationRequest) -> Study:
    """The model's features and eligibility, with this workspace's files, outcome and periods."""
    current = workspace.study()
    if request.site:
        current = current.model_copy(
            update={"report": current.report.model_copy(update={"site": request.site})}
        )
    study = study_for(model, current) if model else current
    taken = {key: getattr(current, key) for key in ("name", "simulated", "split")}
    taken["outcome"] = current.outcome.model_copy(update={"develop": None})
    taken["code_lists"] = current.code_lists | study.code_lists
    for name in {*current.outcome.codes, *current.outcome.exclude} & current.code_lists.keys():
        taken["code_lists"][name] = current.code_lists[name]
    taken["tables"] = {
        name: table for name, table in (current.tables | study.tables).items() if name in current.tables
    }
    if absent := [name for name in study.input_tables if name not in current.tables]:
        raise UserError(
            f"{workspace.study_file} has no table {absent[0]!r}, from which the model takes its inputs."
        )
    taken["cohort"] = study.cohort.model_copy(update={"id": current.cohort.id})
    return study.model_copy(update=taken)


def _site(workspace: Workspace, model: LockedModel | None, request: ValidationRequest) -> _Site:
    study, kinds = _study(workspace, model, request), model.kinds if model else {}
    with open_tables(workspace, study, kinds) as tables:
        check_tables(workspace, tables).require_sound()
        gaps = OutcomeGaps.read(workspace)
        cohort, eligible = gaps.everyone_and_eligible(workspace, tables, request.as_of, needed=kinds)
    days = cohort.events["date"].to_numpy("datetime64[D]")
    analysed = cohort.analysed

    def between(first: date | None, last: date | None) -> Flags:
        return (days >= np.datetime64(first or date.min)) & (days <= np.datetime64(last or date.max))

    learnt = np.zeros(len(cohort), bool)
    if model and (workspace.versions / f"{model.provenance.get('data_version')}.json").exists():
        learnt = between(*model.study.split.develop) | study.undated
        if model.study.split == study.split:  # only then does the column still mark who was held out
            learnt &= (cohort.events["split"] != VALIDATE).to_numpy()
        if model.provenance.get("origin") != "train" and (made := model.provenance.get("as_of")):
            learnt |= cohort.events["known"].to_numpy("datetime64[D]") <= np.datetime64(made)
    period = (cohort.events["split"] == VALIDATE).to_numpy()
    if request.start or request.end:
        options = [between(request.start, request.end)]
    elif learnt.any():
        options = [period & ~learnt, ~learnt, period, learnt]
    else:
        options = [np.ones(len(cohort), bool)]
    chosen = next((rows for rows in options if (rows & analysed).any()), None)
    if chosen is None:
        raise UserError(
            f"{workspace.root} has no eligible index event with a known outcome in this period. "
            "`oncotriage check` shows the cohort flow."
        )
    rows = eligible.take((chosen & analysed)[cohort.eligible])
    return _Site(study, cohort, chosen, rows, bool((chosen & analysed & learnt).any()))


def _site_names(workspaces: Sequence[Workspace]) -> list[str]:
    if len({each.root for each in workspaces}) < len(workspaces):
        raise UserError("A workspace is named twice, so its patients would count twice.")
    names = [each.root.name for each in workspaces]
    return [
        name if names.count(name) == 1 else f"{name} ({number})" for number, name in enumerate(names, start=1)
    ]


def _flow(sites: Sequence[_Site]) -> list[FlowStep]:
    """The sites' flows added up, with the chosen period as validation."""
    steps: dict[tuple[str, str], FlowStep] = {}
    for site in sites:
        events = site.cohort.events.assign(split=np.where(site.chosen, VALIDATE, None))  # type: ignore[call-overload]
        for step in replace(site.cohort, events=events).flow():
            total = steps.setdefault(
                (step["kind"], step["step"]), step | {DEVELOP: 0, VALIDATE: 0, "other": 0}
            )
            total[VALIDATE] += step[VALIDATE]
    return list(steps.values())


def validate(
    workspaces: Sequence[Workspace], chosen: LockedModel | ModelFile, request: ValidationRequest
) -> Validation:
    """A published model takes its shape from each cohort. The first workspace's report settings apply."""
    home, names = workspaces[0], _site_names(workspaces)
    locked = chosen if isinstance(chosen, LockedModel) else None
    sites = [_site(each, locked, request) for each in workspaces]
    study = sites[0].study.model_copy(update={"simulated": any(site.study.simulated for site in sites)})
    models, scored = [], {}
    for label, site in zip(names, sites, strict=True):
        model = (
            chosen if isinstance(chosen, LockedModel) else lock_as_published(chosen, site.study, site.rows)
        )
        models.append(model)
        scored[label] = ScoredCohort.of(Scorer(model.predictor, model, study, on_trial=True), site.rows)
    model, first = models[0], sites[0]
    together = ScoredCohort.joined(scored) if len(sites) > 1 else scored[names[0]]

    doubts = [
        f"The outcome at {label} ({site.study.outcome}) is not defined as the model's was "
        f"({locked.study.outcome})."
        for label, site in zip(names, sites, strict=True)
        if locked and str(site.study.outcome) != str(locked.study.outcome)
    ]
    is_ours = bool(locked and model.id in record.model_ids(home))
    seen_before = any(site.seen_before for site in sites)
    fair = is_ours and not doubts and not seen_before
    if request.by and not fair:
        raise UserError(
            "--by confirms the rule-out of one of this workspace's locked models, with its own outcome, on "
            "patients whom it has not seen. Choose later ones with --from."
        )
    if fair and (trials := try_rule_outs(together)):
        by = signed(request.by) if request.by else "validate"
        model = record_trials(home, model, trials, request.as_of, by, approved=bool(request.by))
    where = f" at {len(sites)} sites" if len(sites) > 1 else ""
    basis = f"Validated as it stands, on index events{where}, {dates_of(together.events, study)}."
    context = context_of(model, study, basis, SEEN_BEFORE if seen_before else "")
    context = replace(
        context,
        doubts=doubts,
        flow=_flow(sites),
        complete_to=", ".join(
            dict.fromkeys(str(site.cohort.complete_to) for site in sites if site.cohort.complete_to)
        ),
        importance=describe.importance(
            model, first.rows, scored[names[0]].events["score"].notna().to_numpy(), study.seed
        ),
    )
    if len(sites) == 1:
        context = replace(
            context,
            census=describe.census(first.cohort, {VALIDATE: first.chosen}, model.groups),
            inputs=describe.distributions(model, first.rows, {VALIDATE: first.rows.analysed}),
        )
    folder = "".join(letter if letter.isalnum() or letter in "-_" else "-" for letter in model_name(model))
    path = home.output(request.report or home.prepare().reports / folder / f"validation-{request.as_of}.html")
    figures, found = report_on(model, study, together, context, path, request.thresholds)
    about = {"model": model_name(model), "simulated": study.simulated}
    return cast(Validation, {**figures, **found, "left_out": left_out_listing(together.left_out()), **about})
