"""A model that is used alone has no cohort to average, so it is explained against a patient with nothing wrong."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from oncotriage.models.published.calculator import Calculator
from oncotriage.models.published.effects import in_options_met, share, with_must_refer
from oncotriage.parsing.values import parse_value
from oncotriage.schemas.model_file import ModelInput
from oncotriage.schemas.terms import Inputs, Term
from oncotriage.stats.arrays import Flags, Floats
from oncotriage.vocabulary.catalogue import find_analyte
from oncotriage.vocabulary.labels import normalise
from oncotriage.vocabulary.limits import limits_of
from oncotriage.vocabulary.usual_results import usual_results

AGE = 60


def is_loss(name: str) -> bool:
    """Whether a number is a loss, as of weight, which people write with either sign."""
    return "loss" in name.lower()


def reference_label(levels: Sequence[str]) -> str:
    return next((level for level in levels if normalise(level) == "no"), levels[0])


class ReferencePatient:
    """Aged `AGE`, with no findings and normal results."""

    def __init__(self, calculator: Calculator) -> None:
        self._calculator, self._file = calculator, calculator.file

    @cached_property
    def inputs(self) -> Inputs:
        written = {name: self._written(name, wanted) for name, wanted in self._file.inputs.items()}
        return self._calculator.read(self._calculator.made_up([written])).inputs

    @cached_property
    def _terms(self) -> Floats:
        return np.nan_to_num([term.of(self.inputs)[0] for term in self._file.terms])

    def _written(self, name: str, wanted: ModelInput) -> str:
        if wanted.finding or wanted.levels:
            return reference_label(wanted.levels or ["no"])
        analyte = find_analyte(name)
        if analyte and analyte.code == "age":
            return str(AGE)
        if analyte and analyte.code in usual_results():
            return str(self._in_model_unit(name, usual_results()[analyte.code].normal))
        if is_loss(name):
            return "0"
        examples = [parse_value(case.inputs.get(name, "")).number for case in self._file.examples]
        return str(pd.Series(examples).dropna().median())  # all that is known of any other number

    def _in_model_unit(self, name: str, value: float) -> float:
        analyte, unit = find_analyte(name), self._file.inputs[name].unit
        return value / ((analyte and unit and analyte.factor(unit)) or 1)

    def contributions(self, inputs: Inputs) -> dict[str, Floats]:
        """Each term's difference from this patient's, shared among the inputs that made it differ."""
        negative = self._negative_tests(inputs)
        parts = {name: np.zeros(len(column)) for name, column in inputs.items()}
        for term, slope, usual in zip(self._file.terms, self._calculator.slopes, self._terms, strict=True):
            effect, names = slope * (term.of(inputs) - usual), term.inputs
            if len(names) == 1 and names[0] not in negative:
                parts[names[0]] += effect
            elif effect.any():
                share(effect, self._causes(term, inputs, negative), parts)
        return with_must_refer(self._calculator, inputs, parts)

    def _causes(self, term: Term, inputs: Inputs, negative: dict[str, Flags]) -> dict[str, Flags]:
        differs = {name: np.asarray(inputs[name]) != self.inputs[name][0] for name in term.inputs}
        involved = in_options_met(term.when, inputs)
        for name, usual in in_options_met(term.when, self.inputs).items():
            involved[name] = involved[name] | usual
        for name in (value.input for value in term.per):
            involved[name] = ~negative[name] if name in negative else differs[name]
        return {name: rows & differs[name] for name, rows in involved.items()}

    @cached_property
    def _thresholds(self) -> dict[str, float]:
        """For each test that a guideline calls positive from some level, such as FIT, the lowest such level."""
        found = {
            name: [limit.value for limit in limits_of(name) if not limit.critical]
            for name, wanted in self._file.inputs.items()
            if not (wanted.finding or wanted.levels)
        }
        return {name: self._in_model_unit(name, min(values)) for name, values in found.items() if values}

    def _negative_tests(self, inputs: Inputs) -> dict[str, Flags]:
        """A negative test is a normal result, unless the model fast-tracks the patient all the same."""
        if not self._thresholds:
            return {}
        calculator, cut_off = self._calculator, self._calculator.cut_offs[1]
        standard = calculator.result(calculator.raw(inputs)) < (np.inf if cut_off is None else cut_off)
        return {
            name: standard & (np.asarray(inputs[name]) < limit) for name, limit in self._thresholds.items()
        }
