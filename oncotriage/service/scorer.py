"""One model, ready for rows of text. Cleaning and scoring are the code that `train` and `score` use."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from oncotriage.cohorts.cleaning import ONE_GROUP
from oncotriage.errors import UserError
from oncotriage.models.encoding import GROUP
from oncotriage.models.input_schema import guard_inputs
from oncotriage.models.locked import LockedModel
from oncotriage.models.predictor import Predictor
from oncotriage.models.published.predictor import Published
from oncotriage.models.published.use import score_as_it_stands
from oncotriage.models.scoring import Scores, score_rows
from oncotriage.monitoring.holds import Restrictions
from oncotriage.schemas.labels import categorical, fold
from oncotriage.schemas.measurements import Kind, Measurements, measure, replacement, stacked_numbers
from oncotriage.schemas.model_file import ModelFile
from oncotriage.schemas.readings import Readings, ValueRules, read_values
from oncotriage.schemas.study import Study
from oncotriage.schemas.values import Note
from oncotriage.service.holding import restricted
from oncotriage.tasks.published import spellings
from oncotriage.tasks.scoring import cleaning_of, column_names, measure_rows, study_for

MOST_CONTRIBUTIONS = 5


@dataclass
class Row:
    cells: dict[str, str] = field(default_factory=dict)  # as written, under the model's names
    units: dict[str, str] = field(default_factory=dict)  # those that were stated apart from their values
    referral: str | None = None
    day: date | None = None
    sampled: dict[str, date] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)
    refusal: str | None = None  # why it may not be scored, whatever its values


class Result(NamedTuple):
    raw: float | None
    group: str | None
    shown: dict[str, Any]  # as the caller sees it


@dataclass(frozen=True)
class Feature:
    name: str
    kind: Kind
    rules: ValueRules
    relabel: Mapping[str, str] | None
    code: str


@dataclass(frozen=True, eq=False)
class Scorer:
    name: str
    predictor: Predictor
    features: dict[str, Feature]  # the inputs, and what the study's rules need
    names: dict[str, str]  # what callers may call a feature or the group, folded
    model: LockedModel | None = None  # None for a published model as it stands
    study: Study | None = None

    @classmethod
    def locked(cls, model: LockedModel, current: Study) -> Self:
        if model.study.population:
            raise UserError(
                f"Model {model.id} ranks a whole population, not one patient. Use `oncotriage score`."
            )
        study = study_for(model, current).model_copy(update={"service": current.service})
        features = {
            name: Feature(name, kind, *cleaning_of(study, name)) for name, kind in model.kinds.items()
        }
        names = _folded(column_names(model, study), current.service.codes)
        return cls(model.id, model.predictor, features, names, model, study)

    @classmethod
    def published(cls, file: ModelFile, codes: Mapping[str, str]) -> Self:
        predictor = Published.alone(file)
        features = {i.name: Feature(i.name, i, ValueRules(), None, i.name) for i in predictor.inputs}
        others = {spelling: name for name in features for spelling in spellings(name)}
        return cls(file.name, predictor, features, _folded(others | {name: name for name in features}, codes))

    @cached_property
    def predictor_id(self) -> str | None:
        return self.model.predictor_id if self.model else None

    @property
    def group(self) -> str | None:
        return self.study.cohort.group if self.study else None

    @property
    def needs_group(self) -> bool:
        return bool(self.group and self.model and len(self.model.groups) > 1)

    @property
    def id_column(self) -> str:
        return self.study.cohort.id if self.study else "id"

    @property
    def date_column(self) -> str | None:
        return self.study.cohort_table.date if self.study else None

    @cached_property
    def numbers_by_table(self) -> list[list[Feature]]:
        numbers = [feature for feature in self.features.values() if feature.kind.type == "number"]
        tables = {repr(feature.rules): feature.rules for feature in numbers}
        return [
            [replace(own, rules=replace(rules, one_source=False)) for own in numbers if own.rules == rules]
            for rules in tables.values()
        ]

    def warm_up(self) -> None:
        """Make now what is made on first use, so that no request waits for it."""
        groups = categorical(self.model.groups if self.model else [ONE_GROUP])
        self.score([Row()], Restrictions())
        self.predictor.contributions(self._measure([Row()] * len(groups), False)[0].values, groups)

    def score(
        self, rows: Sequence[Row], restrictions: Restrictions, one_source: bool = False
    ) -> tuple[list[Result], Callable[[], None]]:
        """The results, and a function that adds their contributions, which the log need not wait for.

        Unless the rows are from `one_source`, as a file's are, no result depends on another row.
        """
        measured, groups, notes = self._measure(rows, one_source)
        guard_inputs(self.predictor.inputs, measured)
        reasons = dict.fromkeys(row.refusal for row in rows if row.refusal)
        refusals = [(reason, np.array([row.refusal == reason for row in rows])) for reason in reasons]
        if self.model:
            scores = score_rows(self.model, measured, groups, refusals)
        else:
            scores = score_as_it_stands(self.predictor, measured, len(rows), refusals)
        dates = [(row.day, row.sampled) for row in rows]
        scores = restricted(scores, restrictions, self.predictor.inputs, measured, groups, dates)
        shown = self._shown(scores, notes)
        scored = np.flatnonzero(~np.isnan(scores.score))

        def explain() -> None:
            own = (measured, groups) if len(scored) == len(rows) else (measured.take(scored), groups[scored])
            for number, parts in zip(scored, self._contributions(*own) if len(scored) else (), strict=True):
                shown[number]["contributions"] += parts

        return list(map(Result, _plain(scores.score), _plain(groups), shown)), explain

    def _measure(
        self, rows: Sequence[Row], one_source: bool
    ) -> tuple[Measurements, pd.Categorical, list[dict[str, str]]]:
        """With each row's notes on the values that were not simply read as written."""
        labelled = {name for name, feature in self.features.items() if feature.kind.type == "category"}
        texts = {
            name: categorical([row.cells.get(name) for row in rows])
            for name in labelled | ({self.group} if self.group else set())
        }
        if self.model and self.study:
            measured, groups = measure_rows(self.model, self.study, texts, len(rows))
            if self.group and not self.needs_group:  # as a file may lack the column
                absent = np.array([self.group not in row.cells for row in rows])
                groups = categorical(np.where(absent, self.model.groups[0], _plain(groups)).tolist())
        else:
            measured, groups = Measurements({}, {}), categorical([ONE_GROUP] * len(rows))
            for name, column in texts.items():
                measured |= measure(name, self.features[name].kind, column)
        notes: list[dict[str, str]] = [{} for _ in rows]
        for features in self.numbers_by_table:
            readings = read_numbers(features, rows, one_source)
            measured |= stacked_numbers({f.name: (f.kind, f.code) for f in features}, readings)
            for index in np.flatnonzero((readings.note != Note.PLAIN) & (readings.note != Note.BLANK)):
                notes[index % len(rows)][features[index // len(rows)].name] = Note(readings.note[index]).text
        return measured, groups, notes

    def _shown(self, scores: Scores, notes: list[dict[str, str]]) -> list[dict[str, Any]]:
        is_risk = self.predictor.scale == "logit"
        remarks = self.predictor.remarks(scores.risk if is_risk else scores.score)
        columns = {
            "risk": scores.risk,
            **({} if is_risk else {"score": scores.score}),
            "band": scores.band,
            "reason": scores.reason,
            "model": self.name,
            **remarks,
        }
        lists = [[own] * len(notes) if isinstance(own, str) else _plain(own) for own in columns.values()]
        return [
            dict(zip(columns, values, strict=True), contributions=[], notes=own)
            for *values, own in zip(*lists, notes, strict=True)
        ]

    def _contributions(
        self, measured: Measurements, groups: pd.Categorical
    ) -> Iterator[list[dict[str, Any]]]:
        parts = self.predictor.contributions(measured.values, groups)
        names, effects = list(parts), np.array(list(parts.values())).T
        largest = np.argsort(-np.abs(effects), axis=1, kind="stable")[:, :MOST_CONTRIBUTIONS].tolist()
        values = {
            column: _plain(groups if names[column] == GROUP else measured.values[names[column]])
            for column in set().union(*largest)
        }
        for row, (columns, own) in enumerate(zip(largest, effects.round(4).tolist(), strict=True)):
            yield [
                {
                    "input": self.group if names[column] == GROUP else names[column],
                    "value": values[column][row],
                    "effect": own[column],
                }
                for column in columns
                if own[column]
            ]


def read_numbers(features: Sequence[Feature], rows: Sequence[Row], one_source: bool = False) -> Readings:
    """The cells of numeric features that share a table, one feature's after another."""
    texts: list[str | None] = []
    for feature in features:
        own = [row.cells.get(feature.name) for row in rows]
        texts += [text and replacement(text, feature.relabel) for text in own] if feature.relabel else own
    units = None
    if any(row.units for row in rows):
        units = categorical([row.units.get(feature.name) for feature in features for row in rows])
    codes = categorical([feature.code for feature in features], np.arange(len(features)).repeat(len(rows)))
    return read_values(codes, categorical(texts), replace(features[0].rules, one_source=one_source), units)


def _folded(names: Mapping[str, str], codes: Mapping[str, str]) -> dict[str, str]:
    own = {fold(key): name for key, name in names.items()}
    return {fold(code): own[fold(name)] for code, name in codes.items() if fold(name) in own} | own


def _plain(column: Any) -> list[Any]:
    """A column as JSON can hold it: None where it is missing."""
    if isinstance(column, pd.Categorical):
        labels = [*column.categories.tolist(), None]
        return [labels[code] for code in column.codes.tolist()]
    return [value if value == value else None for value in column.tolist()]
