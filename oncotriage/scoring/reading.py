"""Rows of text, one a patient, cleaned as their tables' were in training. Files, requests and HL7 all come here."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncotriage.cohorts.cleaning.layout import Layout
from oncotriage.cohorts.cleaning.rows import ONE_GROUP
from oncotriage.cohorts.dependencies import SummedRows, column_of, summed_rows, with_parts
from oncotriage.cohorts.features.derived import DerivedFeatures
from oncotriage.models.locked import LockedModel
from oncotriage.models.predictor import Predictor
from oncotriage.models.published.inputs import never_zero
from oncotriage.parsing.measurements import Column, Kind, Measurements, labels, replaced, stacked_numbers
from oncotriage.parsing.panels import companions, name_and_unit, read_panel, read_together, stacked
from oncotriage.parsing.readings import Readings, ValueRules
from oncotriage.parsing.values import FoundMark
from oncotriage.parsing.yes_or_no import YES_OR_NO, yes_or_no_labels
from oncotriage.schemas.feature import FeatureColumn
from oncotriage.schemas.study import Study
from oncotriage.scoring.data_doubts import DATA_DOUBTS, DataDoubts, read_doubts
from oncotriage.scoring.rows import EARLIER_CANCER, HAD_CANCER, Rows
from oncotriage.vocabulary.catalogue import find_analyte
from oncotriage.vocabulary.labels import FEW, SEX_COLUMNS, Texts, as_categorical, categorical, normalise
from oncotriage.vocabulary.limits import limits

_LONG_FILE = 10_000  # rows
Role = Literal["value", "unit", "sign"]


@dataclass(frozen=True)
class TextRows:
    """Columns as they were written, under the model's names. One that no row gives is left out."""

    size: int
    values: Mapping[str, Texts]
    units: Mapping[str, Texts] = field(default_factory=dict)
    signs: Mapping[str, Texts] = field(default_factory=dict)
    decimal: FoundMark | None = None
    one_source: bool = True  # they came together, so each column is also judged as a whole
    marks: Measurements | None = (
        None  # faults and the like that the caller has found, in some of these columns
    )


@dataclass(frozen=True)
class InputColumn:
    name: str
    kind: Kind
    rules: ValueRules
    relabel: Mapping[str, str] | None
    code: str  # its name in its table
    column: FeatureColumn | None = None  # what the study says of it

    @property
    def summed(self) -> bool:
        return bool(self.column and self.column.summed)


@dataclass(frozen=True, eq=False)
class Reader:
    predictor: Predictor
    model: LockedModel | None = None  # None for a published model that is used alone
    study: Study | None = None
    codes: Mapping[str, str] = field(default_factory=dict)  # callers' own names, each with the model's

    @property
    def group(self) -> str | None:
        return self.study.cohort.group if self.study else None

    @cached_property
    def groups(self) -> list[str]:
        return self.model.groups if self.model else [ONE_GROUP]

    @property
    def needs_group(self) -> bool:
        return bool(self.group and len(self.groups) > 1)

    @property
    def id_column(self) -> str:
        return self.study.cohort.id if self.study else "id"

    @property
    def date_column(self) -> str | None:
        return self.study.cohort_table.date if self.study else None

    @cached_property
    def features(self) -> dict[str, InputColumn]:
        """The inputs or their parts, what the study's rules need, and any other test that has a critical limit."""
        if not (self.model and self.study):
            positive = never_zero(self.predictor.file.inputs) if self.predictor.file else frozenset()
            rules = ValueRules(one_source=False, never_zero=positive)
            return {i.name: InputColumn(i.name, i, rules, None, i.name) for i in self.predictor.inputs}
        study, kinds = self.study, dict(self.model.kinds)
        for name, kind in _rule_kinds(study):
            is_read = find_analyte(name) in set(map(find_analyte, kinds)) - {None}
            if not is_read and normalise(name) not in map(normalise, [*kinds, self.group or ""]):
                kinds[name] = kind
        columns = [column_of(study, kinds, name) for name in kinds]
        read = {analyte.code for c in columns if not c.summed and (analyte := find_analyte(c.code))}
        for test in (limit.test for limit in limits() if limit.test not in read):
            names = (feature.result_column(test) for feature in study.features)
            kinds[next(filter(None, names), test)] = Kind()
        given = {name: kind for name, kind in kinds.items() if not kind.parts}
        return {name: _feature(study, column_of(study, kinds, name), kind) for name, kind in given.items()}

    def with_parts(self, names: Iterable[str]) -> list[str]:
        """These columns, and those that their formulas take."""
        kinds = self.model.kinds if self.model else {}
        held = {normalise(name): name for name, kind in kinds.items() if kind.parts}
        return with_parts(kinds, (held.get(normalise(name), name) for name in names))

    def asked_for(self, names: Iterable[str]) -> list[str]:
        """What a caller gives for these columns. A derived feature is worked out here, and is never taken as given."""
        kinds = self.model.kinds if self.model else {}
        return [name for name in self.with_parts(names) if not kinds.get(name, Kind()).parts]

    @cached_property
    def needed(self) -> list[str]:
        """All that a score rests on."""
        return self.with_parts(declared.name for declared in self.predictor.inputs)

    @cached_property
    def _formulas(self) -> list[DerivedFeatures]:
        return [f for f in self.study.features if isinstance(f, DerivedFeatures)] if self.study else []

    @cached_property
    def summed_rows(self) -> list[SummedRows]:
        """The rows of tables that the inputs sum up."""
        if not (self.model and self.study):
            return []
        return summed_rows(self.study, self.model.kinds, self.needed)

    @cached_property
    def names(self) -> dict[str, str]:
        """What a caller may call a feature or the group, normalised, each with the model's name for it."""
        names = {normalise(name): name for name in [*self.features, *filter(None, [self.group])]}
        for feature in self.features.values():
            if self.study and (column := feature.column) and not column.summed:
                for code, name in self.study.table_of(column).rename.items():
                    if normalise(name) in map(normalise, spellings(feature.code)):
                        names.setdefault(normalise(code), feature.name)
        for feature in self.features.values():
            for other in spellings(feature.code):
                names.setdefault(normalise(other + feature.name.removeprefix(feature.code)), feature.name)
        names.setdefault(normalise(DATA_DOUBTS), DATA_DOUBTS)
        if self.model:
            names.setdefault(normalise(EARLIER_CANCER), EARLIER_CANCER)
        return {
            normalise(code): names[normalise(name)]
            for code, name in self.codes.items()
            if normalise(name) in names
        } | names

    @cached_property
    def roles(self) -> dict[str, tuple[Role, str]]:
        """For each normalised column or key that means something here: what it gives, and of which feature."""
        roles: dict[str, tuple[Role, str]] = {}
        numbers = {name for name, feature in self.features.items() if feature.kind.type == "number"}
        tests = [name for name in self.needed if name in numbers and normalise(name) != "age"]
        if len(tests) == 1:
            roles |= dict.fromkeys(["unit", "units"], ("unit", tests[0]))
        for key, name in self.names.items():
            units, signs = companions(key) if name in numbers else ((), ())
            roles |= {normalise(unit): ("unit", name) for unit in units if normalise(unit).startswith(key)}
            roles |= {normalise(sign): ("sign", name) for sign in signs if normalise(sign).startswith(key)}
        return roles | {key: ("value", name) for key, name in self.names.items()}

    def role_of(self, header: str) -> tuple[Role, str, str] | None:
        """What a column or key gives, of which feature, and any unit that it states."""
        for name, unit in dict.fromkeys([(header, ""), name_and_unit(header)]):
            analyte = find_analyte(name)
            if found := self.roles.get(normalise(name)) or (
                self.roles.get(normalise(analyte.code)) if analyte else None
            ):
                return *found, unit
        return None

    @cached_property
    def numbers_by_table(self) -> list[list[InputColumn]]:
        """Those that are read alike. What sums up a history is of no one sample, so it is read apart."""
        tables: dict[tuple[str, bool], list[InputColumn]] = {}
        for feature in self.features.values():
            if feature.kind.type == "number":
                tables.setdefault((repr(feature.rules), feature.summed), []).append(feature)
        return list(tables.values())

    @cached_property
    def _categories(self) -> dict[str, InputColumn]:
        return {name: feature for name, feature in self.features.items() if feature.kind.type == "category"}

    def read(self, cells: TextRows) -> Rows:
        categories: dict[str, Column] = {
            name: labels(name, column, self._categories[name].relabel)
            for name, column in cells.values.items()
            if name in self._categories
        }
        measured, notes = Measurements(categories, {}), dict[str, NDArray[np.int8]]()
        for table in self.numbers_by_table:
            for panel in _panels([feature for feature in table if feature.name in cells.values], cells.size):
                readings = _read_numbers(panel, cells)
                measured |= stacked_numbers({f.name: (f.kind, f.code) for f in panel}, readings)
                notes |= zip(
                    (f.name for f in panel), readings.note.reshape(len(panel), cells.size), strict=True
                )
        if cells.marks:
            measured = self._marked(measured, cells.marks, cells.size)
        if doubts := self._doubts(cells):
            measured = self._marked(measured, doubts.marks, cells.size)
        for entry in self._formulas:
            measured = entry.added_to(measured, self.model.kinds if self.model else {}, cells.size)
        earlier = cells.values.get(EARLIER_CANCER)
        bars = [] if earlier is None else [(HAD_CANCER, _not_no(earlier))]
        bars, refusals = ([*bars, *doubts.bars], doubts.refusals) if doubts else (bars, [])
        return Rows(measured, self._groups(cells), refusals, bars=bars, notes=notes)

    def _marked(self, measured: Measurements, marks: Measurements, size: int) -> Measurements:
        """With faults and the like that no cell shows. A column that has only those is blank."""
        if not (names := {*marks.faults, *marks.commented, *marks.past_limit, *marks.partial}):
            return measured
        blanks: dict[str, Column] = {
            name: np.full(size, np.nan)
            if feature.kind.type == "number"
            else categorical([], np.full(size, -1))
            for name, feature in self.features.items()
            if name in names and name not in measured.values
        }
        return replace(
            measured,
            values=measured.values | blanks,
            faults=_worse(measured.faults, marks.faults),
            commented=_worse(measured.commented, marks.commented),
            past_limit=_worse(measured.past_limit, marks.past_limit),
            partial=_worse(measured.partial, marks.partial),
        )

    def _doubts(self, cells: TextRows) -> DataDoubts | None:
        if (written := cells.values.get(DATA_DOUBTS)) is None:
            return None
        watched = [*self.needed, *(rows.name for rows in self.summed_rows)]
        names = {key: name for key, name in self.names.items() if name in self.features}
        return read_doubts(pd.Categorical(written), names, watched)

    @cached_property
    def _group_relabel(self) -> Mapping[str, str] | None:
        return Layout(self.study.cohort_table).relabel(self.group) if self.study and self.group else None

    def _groups(self, cells: TextRows) -> pd.Categorical:
        """A model with one group need not be told it."""
        only = None if self.needs_group else self.groups[0]
        if not (self.study and self.group and self.group in cells.values):
            return categorical([only], np.zeros(cells.size, np.int8))
        groups = labels(self.group, cells.values[self.group], self._group_relabel)
        if only is None:
            return groups
        return categorical(
            [*groups.categories, only], np.where(groups.codes < 0, len(groups.categories), groups.codes)
        )


def spellings(name: str) -> list[str]:
    """The name, and any others that the catalogue has for it."""
    analyte = find_analyte(name)
    others = [analyte.code, analyte.name, *analyte.codes] if analyte else []
    return [name, *others, *(sorted(SEX_COLUMNS) if normalise(name) in SEX_COLUMNS else [])]


def _feature(study: Study, column: FeatureColumn, kind: Kind) -> InputColumn:
    table = study.table_of(column)
    rules, relabel = ValueRules.of(table, one_source=False), Layout(table).relabel(table.value or column.name)
    if column.finding:
        relabel = {word: f"{number:g}" for word, number in YES_OR_NO.items()} | dict(relabel or {})
    return InputColumn(column.name, kind, rules, relabel, column.code, column)


def _rule_kinds(study: Study) -> Iterable[tuple[str, Kind]]:
    """For rules that the model was not locked with. A column that is never compared with a number holds labels."""
    bands = [
        pair
        for rule in (*study.bands.never_rule_out, *study.bands.always_fast_track)
        for pair in rule.items()
    ]
    compared = {name for name, condition in bands if condition.bounds}
    compared |= {rule.column or "" for rule in study.cohort.include if not (rule.one_of or rule.none_of)}
    for name in study.rule_columns:
        is_number = name in compared or study.column(name).summed or find_analyte(study.column(name).code)
        yield name, Kind(type="number" if is_number else "category")


def _panels(features: list[InputColumn], size: int) -> list[list[InputColumn]]:
    """Those to read together: all, for speed; but in a long file, to save memory, only those that must be."""
    if size <= _LONG_FILE:
        return [features] if features else []
    return [[features[number] for number in panel] for panel in read_together([f.code for f in features])]


def _read_numbers(features: Sequence[InputColumn], cells: TextRows) -> Readings:
    rules, names = features[0].rules, [feature.name for feature in features]
    texts = _stacked([_replaced(cells.values[f.name], f.relabel) for f in features], cells.size)
    return read_panel(
        [feature.code for feature in features],
        texts,
        replace(rules, decimal=cells.decimal, one_source=cells.one_source),
        _companion(cells.units, names, cells.size),
        _companion(cells.signs, names, cells.size),
        of_samples=not features[0].summed,
    )


def _worse(marks: dict[str, NDArray[Any]], others: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    return marks | {name: np.maximum(other, marks.get(name, other)) for name, other in others.items()}


def _not_no(texts: Texts) -> NDArray[np.bool_]:
    """Whatever is neither blank nor a plain no."""
    values, strange = yes_or_no_labels(labels("", texts))
    return np.asarray((values == 1) | strange)


def _replaced(texts: Texts, relabel: Mapping[str, str] | None) -> Texts:
    return replaced(as_categorical(texts), relabel) if relabel else texts


def _stacked(columns: Sequence[Texts], size: int) -> Texts:
    """One column after another. A request's few cells stay a list."""
    lists = [column for column in columns if isinstance(column, list)]
    if len(lists) == len(columns):
        texts = [text for column in lists for text in column]
        return texts if len(texts) <= FEW else categorical(texts)
    joined = stacked(list(map(as_categorical, columns)), size)
    assert joined is not None
    return joined


def _companion(given: Mapping[str, Texts], names: Sequence[str], size: int) -> pd.Categorical | None:
    """These features' units, or signs, one column after another. None if there are none."""
    if not given:
        return None
    if all(isinstance(column, list) for column in given.values()):
        return as_categorical(_stacked([given.get(name, [None] * size) for name in names], size))
    return stacked([as_categorical(given[name]) if name in given else None for name in names], size)
