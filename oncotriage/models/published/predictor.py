"""A model file as a predictor."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import logit

from oncotriage.cohorts.cohort import Cohort
from oncotriage.errors import UserError
from oncotriage.models.bands import CutOffs
from oncotriage.models.inputs import Input, common_labels
from oncotriage.models.predictor import Predictor, Values
from oncotriage.models.published.calculator import Calculator, term_matrix
from oncotriage.models.published.effects import by_input, with_must_refer
from oncotriage.models.published.inputs import ModelRows
from oncotriage.models.published.reference_patient import ReferencePatient, is_loss
from oncotriage.parsing.measurements import Measurements
from oncotriage.schemas.model_file import ModelFile, ModelInput
from oncotriage.schemas.section import Section
from oncotriage.schemas.terms import AllOf, any_holds
from oncotriage.stats.arrays import Flags, Floats
from oncotriage.stats.rounding import significant
from oncotriage.vocabulary.catalogue import find_analyte, find_input
from oncotriage.vocabulary.units import unit_key

UNCLEAR_LOSS = "negative, so either a loss or a gain (write a loss as a positive number, and a gain as 0)"


def cohort_inputs(declared: Mapping[str, ModelInput], rows: Cohort, model: str) -> tuple[Input, ...]:
    """The features that supply a model's inputs, in the same order. The model judges their labels itself."""
    held = {name: find_input(name, rows.features) for name in declared}
    if absent := [name for name, feature in held.items() if feature is None]:
        raise UserError(f"{model} needs {', '.join(absent)}: add each to the study's `features`.")
    inputs = []
    for name, wanted in declared.items():
        feature = held[name] or ""
        column, kind = rows.measured.values[feature], rows.kinds[feature]
        if (
            wanted.unit
            and kind.unit
            and not find_analyte(name)
            and unit_key(wanted.unit) != unit_key(kind.unit)
        ):
            raise UserError(f"{model} takes {name} in {wanted.unit}, but the data give it in {kind.unit}.")
        levels = (
            common_labels(column) or wanted.levels or ("no",) if isinstance(column, pd.Categorical) else ()
        )
        inputs.append(
            Input(
                name=feature,
                **kind.model_dump(),
                required=not wanted.optional,
                levels=levels,
                other_levels=True,
            )
        )
    return tuple(inputs)


class _Stored(Section):
    inputs: tuple[Input, ...]
    centres: tuple[float, ...]
    file: ModelFile
    written: tuple[str, ...] = ()


@dataclass
class Published(Predictor):
    """Any model file: from the library, a user's own, or derived here."""

    kind = "published"
    file: ModelFile = field()  # with no default
    inputs: tuple[Input, ...]
    centres: tuple[float, ...]  # each term's mean in a cohort, from which contributions are measured
    written: tuple[str, ...] = ()  # the inputs that somebody wrote down, and that no feature worked out

    def __post_init__(self) -> None:
        self.calculator = Calculator(self.file)
        self._reference = ReferencePatient(self.calculator)
        self.scale = "logit" if self.file.gives_risk else "score"

    @classmethod
    def alone(cls, file: ModelFile) -> Self:
        """For a file of patients with no study, under the model's own names."""
        inputs = tuple(
            Input(
                name=name,
                type="category" if wanted.levels or wanted.finding else "number",
                unit=analyte.unit if (analyte := find_analyte(name)) else wanted.unit,
                required=not wanted.optional,
                levels=wanted.levels or (("no", "yes") if wanted.finding else ()),
                other_levels=True,
            )
            for name, wanted in file.inputs.items()
        )
        return cls(file, inputs, (), tuple(file.inputs))

    @classmethod
    def for_cohort(cls, file: ModelFile, rows: Cohort) -> Self:
        return cls(file, cohort_inputs(file.inputs, rows, file.name), _centres(file, rows.measured))

    @property
    def cut_offs(self) -> CutOffs:
        low, high = (
            cut and float(logit(cut)) if self.file.gives_risk else cut for cut in self.calculator.cut_offs
        )
        return CutOffs(rule_out=low, fast_track=high)

    def _read(self, values: Values) -> ModelRows:
        return self.calculator.read(Measurements(dict(values), {}))

    def score(self, values: Values, groups: pd.Categorical) -> Floats:
        return self.calculator.raw(self._read(values).inputs)

    def refusals(self, values: Values) -> Iterator[tuple[str, Flags]]:
        rows = self._read(values)
        yield from rows.refusals
        for name in self.written:
            column = rows.inputs[name]
            # People write a loss of 12% as 12 or as -12. It is refused only where that changes the result.
            if is_loss(name) and isinstance(column, np.ndarray) and (column < 0).any():
                as_loss = self.calculator.raw(rows.inputs | {name: np.abs(column)})
                yield f"{name}: {UNCLEAR_LOSS}", as_loss > self.calculator.raw(rows.inputs)

    def contributions(self, values: Values, groups: pd.Categorical) -> dict[str, Floats]:
        inputs = self._read(values).inputs
        if not self.centres:
            return self._reference.contributions(inputs)
        effects = (term_matrix(self.file.terms, inputs) - self.centres) * self.calculator.slopes
        average = float(self.file.intercept + self.calculator.slopes @ self.centres)
        parts = by_input(self.file.terms, effects, {name: name for name in inputs})
        parts = with_must_refer(self.calculator, inputs, parts, average)
        return {feature: parts[name] for name, feature in self._features.items()}

    @property
    def _features(self) -> dict[str, str]:
        """The data's name for each of the file's inputs."""
        return {name: declared.name for name, declared in zip(self.file.inputs, self.inputs, strict=True)}

    @property
    def must_refer_inputs(self) -> set[str]:
        options = self.file.must_refer.when if self.file.must_refer else ()
        return {self._features[name] for option in options for name in option}

    def must_refer_findings(self, values: Values) -> list[tuple[AllOf, Flags]]:
        inputs = self._read(values).inputs
        options = self.file.must_refer.when if self.file.must_refer else ()
        return [(option, any_holds((option,), inputs)) for option in options]

    def remarks(self, results: Floats) -> dict[str, str | pd.Categorical]:
        groups = {"risk_group": self.calculator.risk_groups(results)} if self.file.risk_groups else {}
        return {**groups, "risk_of" if self.file.gives_risk else "score_for": self.file.outcome}

    def to_files(self) -> dict[str, bytes]:
        stored = _Stored(inputs=self.inputs, centres=self.centres, file=self.file, written=self.written)
        return {"predictor.json": stored.model_dump_json(indent=1, exclude_defaults=True).encode()}

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> Self:
        stored = _Stored.model_validate_json(files["predictor.json"])
        Calculator(stored.file).check_examples(stored.file.name)
        return cls(stored.file, stored.inputs, stored.centres, stored.written)


def _centres(file: ModelFile, measured: Measurements) -> tuple[float, ...]:
    rows = Calculator(file).read(measured)
    matrix = term_matrix(file.terms, rows.inputs)[rows.usable]
    return tuple(significant(total / max(len(matrix), 1), 3) for total in matrix.sum(axis=0))
