"""A workspace's cohort as a user has changed it in a DataFrame.

The DataFrame chooses the rows and the columns. Which period a row is in, whose it is, whether it is eligible and how
long it was followed are looked up in the workspace by its id, so that no edit can bring a validation row in.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from oncotriage.cohorts.cohort import DEVELOP, Cohort
from oncotriage.cohorts.dependencies import column_of, with_parts
from oncotriage.cohorts.eligibility import rule_failures
from oncotriage.cohorts.features.derived import DerivedFeatures
from oncotriage.errors import UserError
from oncotriage.models.development import left_out
from oncotriage.models.records import FrameRecipe
from oncotriage.parsing.measurements import Measurements, labels
from oncotriage.parsing.yes_or_no import yes_or_no_labels
from oncotriage.schemas.study import Study
from oncotriage.scoring.data_doubts import DATA_DOUBTS
from oncotriage.scoring.rows import any_of
from oncotriage.stats.arrays import Flags
from oncotriage.stats.outcome import Outcome
from oncotriage.storage.extracts.frames import FRAME, column_text
from oncotriage.tasks.events.building import cohort_frame
from oncotriage.tasks.notebook.columns import find_columns, possible_features, read_features
from oncotriage.vocabulary.labels import identifiers, normalise

_BY_CHANCE = 5  # a subset that should have more censored patients than this seldom has none
_FOLLOW_UP = ("outcome", "outcome_days", "outcome_cause")


@dataclass(frozen=True)
class MatchedRows:
    """A DataFrame's development rows beside the workspace's own, in the workspace's order."""

    frame: pd.DataFrame
    stored: pd.DataFrame
    rows: Cohort
    all_rows: bool
    warnings: list[str]

    @classmethod
    def of(cls, frame: pd.DataFrame, study: Study, everyone: Cohort, trained_on: Cohort) -> "MatchedRows":
        """`everyone` needs no features. `trained_on` has the rows that `train` would learn from."""
        columns = find_columns(frame, [study.cohort.id], ["split"])
        ids = pd.Index(identifiers(column_text(frame[columns[study.cohort.id]])), dtype="str")
        position = pd.Index(everyone.events["id"], dtype="str").get_indexer(ids)
        if strangers := int((position < 0).sum()):
            raise UserError(
                f"{strangers:,} rows have a {study.cohort.id} that is no index event of the workspace by "
                f"{everyone.as_of}. Give `fit` the same `settings` as `load_cohort`. For a table of your own, "
                "name its `outcome` and no workspace."
            )
        if repeats := int(ids.duplicated().sum()):
            raise UserError(
                f"{repeats:,} rows repeat another's {study.cohort.id}. Did a merge multiply them?"
            )
        place = pd.Index(trained_on.events["id"], dtype="str").get_indexer(ids)
        offered = np.ones(len(frame), bool)
        if "split" in columns:
            offered = np.asarray(labels("split", column_text(frame[columns["split"]])) == DEVELOP)
        warnings = []
        later = (everyone.events["split"] != DEVELOP).to_numpy()[position]
        for rows, why in [
            (offered & later & ("split" in columns), "marked develop, but outside the development period"),
            (~later & ~everyone.eligible[position], "excluded by the study"),
        ]:
            if rows.any():
                warnings.append(f"{rows.sum():,} rows are left out: they are {why}.")
        chosen = np.flatnonzero((place >= 0) & offered)
        chosen = chosen[np.argsort(place[chosen])]
        cohort, total = trained_on.take(place[chosen]), len(trained_on)
        if len(chosen) < total:
            warnings.append(f"Fitted on {len(chosen):,} of the workspace's {total:,} development rows.")
            expected = trained_on.follow_up.censored.mean() * len(chosen)
            if expected > _BY_CHANCE and not cohort.follow_up.censored.any():
                raise UserError(
                    f"{FRAME} lacks every censored patient, which would bias the risks. Keep the rows whose "
                    "`outcome` is blank: they count for the time that they were followed."
                )
        frame = frame.iloc[chosen].reset_index(drop=True)
        return cls(frame, cohort_frame(study, cohort), cohort, len(chosen) == total, warnings)

    def added(self, study: Study, features: Sequence[str] | None) -> tuple[list[str], list[str]]:
        """The features that the workspace does not give, and a warning of any columns that are not taken for such."""
        if features is not None:
            given = set(map(normalise, [*self.rows.features, study.cohort.group or ""]))
            return [name for name in features if normalise(name) not in given], []
        roles = [*study.cohort_table.roles.values(), *study.outcome_columns, *study.outcome.follow_up_columns]
        return possible_features(self.frame, [*self.stored.columns, DATA_DOUBTS, *roles])

    def dropped(self, study: Study, current: Study, features: Sequence[str] | None) -> list[str]:
        """The features to leave out. One that is new since the `current` study need not be in the frame."""
        names = self.rows.features
        if features is None:
            present = find_columns(self.frame, [], names)
            features = [name for name in names if name in present or _is_new(name, self.rows, study, current)]
        return [name for name in names if normalise(name) not in map(normalise, features)]

    def cohort(self, study: Study, added: list[str]) -> tuple[Cohort, FrameRecipe, list[str]]:
        """`study` lists the columns that are `added`, and those that are dropped."""
        rows, group, without = self.rows, study.cohort.group, left_out(self.rows, study)
        outcomes = _FOLLOW_UP if study.outcome.has_follow_up else _FOLLOW_UP[:1]
        used = with_parts(rows.kinds, [name for name in rows.features if name not in without])
        present = find_columns(self.frame, [], [*used, *filter(None, [group]), *outcomes])
        edited = [n for n, column in present.items() if _changed(n, self.frame[column], self.stored[n]).any()]
        names = [*(name for name in edited if name in used), *added]
        measured, kinds, lost = read_features(self.frame, names, study, rows.kinds)
        kinds = rows.kinds | kinds

        def changed(view: Measurements) -> Measurements:
            """A formula follows its edited parts, as it will in `predict`."""
            view |= measured
            for entry in (each for each in study.features if edited and isinstance(each, DerivedFeatures)):
                view = entry.added_to(view, kinds, len(self.rows))
            return view

        rows = replace(
            rows,
            measured=changed(rows.measured),
            on_the_day=rows.on_the_day and changed(rows.on_the_day),
            kinds=kinds,
            features=[*rows.features, *added],
        )
        if group and group in edited:
            groups = labels(group, column_text(self.frame[present[group]]))
            rows = replace(rows, events=rows.events.assign(group=groups))
        if set(outcomes) & set(edited):
            rows = _with_outcomes(rows, self.frame[present["outcome"]] if len(outcomes) == 1 else None)
        failing = any_of(rule_failures(study.cohort.include, rows.measured, len(rows)), len(rows))
        if failing.any():
            lost.append(f"{failing.sum():,} rows are left out: as edited, they fail the study's rules.")
        recipe = FrameRecipe(added=added, edited=edited, all_rows=self.all_rows)
        return rows.take(~failing), recipe, [*lost, *cannot_serve(recipe)]


def cannot_serve(recipe: FrameRecipe) -> Iterator[str]:
    """Why a model that was fitted so would not get, in use, the inputs that it learnt from."""
    if recipe["added"]:
        yield (
            f"The workspace does not give {', '.join(recipe['added'])}, so this model cannot be promoted or "
            "reproduced. To do so, define each under the study's `features`."
        )
    if recipe["edited"]:
        yield (
            f"The values of {', '.join(recipe['edited'])} are not the workspace's, so this model cannot be promoted "
            "or reproduced. If you did not edit them, load the cohort again, with the same `settings` and `as_of`."
        )


def _is_new(name: str, rows: Cohort, study: Study, current: Study) -> bool:
    entry = column_of(study, rows.kinds, name).feature
    return entry is not None and entry not in current.features and name not in current.named_features


def _changed(name: str, given: "pd.Series[Any]", stored: "pd.Series[Any]") -> Flags:
    """A trip through a CSV file or through single precision changes nothing."""
    if pd.api.types.is_numeric_dtype(stored):
        numbers, usual = (
            pd.to_numeric(each, errors="coerce").to_numpy(float, na_value=np.nan) for each in (given, stored)
        )
        unreadable = np.isnan(numbers) & given.notna().to_numpy()
        return np.asarray(unreadable | ~np.isclose(numbers, usual, 1e-6, 1e-12, equal_nan=True))
    one, other = (
        pd.Series(labels(name, column_text(each))).astype("str").fillna("") for each in (given, stored)
    )
    return (one != other).to_numpy()


def _with_outcomes(rows: Cohort, given: "pd.Series[Any] | None") -> Cohort:
    if given is None:
        raise UserError(
            f"{FRAME}'s outcomes are not the workspace's, and with follow-up they cannot be edited: a blank is a "
            "censored patient. Change the study's `outcome` with `settings`, or load the cohort again."
        )
    known, strange = yes_or_no_labels(labels("outcome", column_text(given)))
    if strange.any():
        raise UserError(f"{FRAME}'s `outcome` has {strange.sum():,} cells that are not 0, 1 or blank.")
    found = Outcome.yes_or_no(known, rows.follow_up.horizon)
    return replace(rows, events=rows.events.assign(outcome=known, time=found.time, cause=found.cause))
