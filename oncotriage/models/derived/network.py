"""The pruned network as a predictor, and its derivation."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from oncotriage.cohorts.cohort import Cohort
from oncotriage.models.derived.candidates import make_candidates
from oncotriage.models.derived.equation import fitted_rows, sample_evidence
from oncotriage.models.derived.evidence import performance
from oncotriage.models.inputs import Input
from oncotriage.models.predictor import Predictor, Values
from oncotriage.models.published.calculator import term_matrix
from oncotriage.models.published.effects import by_input
from oncotriage.models.published.inputs import ModelRows, read_inputs
from oncotriage.models.published.predictor import cohort_inputs
from oncotriage.models.records import Derivation
from oncotriage.parsing.measurements import Measurements
from oncotriage.schemas.model_file import ModelInput
from oncotriage.schemas.section import Section
from oncotriage.schemas.settings.derivation import NetworkSettings
from oncotriage.schemas.settings.model import ModelSettings
from oncotriage.schemas.study import Study
from oncotriage.schemas.terms import Term
from oncotriage.stats.arrays import Flags, Floats
from oncotriage.stats.regression.network import Network, choose_network


class NetworkFile(Section):
    inputs: tuple[Input, ...]
    declared: dict[str, ModelInput]
    terms: tuple[Term, ...]  # the input nodes, before they are standardised
    centres: tuple[float, ...]
    spreads: tuple[float, ...]
    size: int
    weights: tuple[float, ...]


@dataclass
class PrunedNetwork(Predictor):
    kind, title = "network", "The network"
    stored: NetworkFile

    def __post_init__(self) -> None:
        self.inputs = self.stored.inputs
        self.network = Network(self.stored.size, np.array(self.stored.weights))

    def _read(self, values: Values) -> tuple[ModelRows, Floats]:
        rows = read_inputs(self.stored.declared, {}, Measurements(dict(values), {}))
        return rows, (term_matrix(self.stored.terms, rows.inputs) - self.stored.centres) / self.stored.spreads

    def score(self, values: Values, groups: pd.Categorical) -> Floats:
        return self.network.logits(self._read(values)[1])

    def refusals(self, values: Values) -> Iterator[tuple[str, Flags]]:
        rows, matrix = self._read(values)
        return iter(
            [*rows.refusals, ("a transform is undefined for these inputs", np.isnan(matrix.sum(axis=1)))]
        )

    def contributions(self, values: Values, groups: pd.Categorical) -> dict[str, Floats]:
        """The change in log odds from each input node's mean to its value, the others being as they are."""
        matrix = self._read(values)[1]
        at_mean = [self.network.logits(matrix * (1 - node)) for node in np.eye(matrix.shape[1])]
        names = {
            name: declared.name for name, declared in zip(self.stored.declared, self.inputs, strict=True)
        }
        return by_input(self.stored.terms, (self.network.logits(matrix) - np.array(at_mean)).T, names)

    def describe(self, settings: ModelSettings) -> dict[str, str]:
        return {"Method": "A pruned neural network, given in full in the model's files."}

    def to_files(self) -> dict[str, bytes]:
        return {"predictor.json": self.stored.model_dump_json(indent=1, exclude_defaults=True).encode()}

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> Self:
        return cls(NetworkFile.model_validate_json(files["predictor.json"]))


def derive_network(
    rows: Cohort, study: Study, settings: NetworkSettings
) -> tuple[PrunedNetwork, Floats, Derivation]:
    """The network, each row's held-out log odds (NaN if it lacks an input), and the evidence."""
    candidates = make_candidates(rows, study, settings.terms)
    fitted = fitted_rows(rows, study, candidates, candidates.usable)
    matrix, terms = fitted.design.matrix, tuple(candidates.columns.values())
    continuous = ~np.isin(matrix, (0, 1)).all(axis=0) & (np.ptp(matrix, axis=0) > 0)
    centres, spreads = matrix.mean(axis=0), np.where(continuous, matrix.std(axis=0), 1)
    scaled, rng = (matrix - centres) / spreads, np.random.default_rng(study.seed)
    folds = fitted.folds(settings.folds)
    chosen = choose_network(
        scaled, fitted.outcome, folds, settings.sizes, settings.decays, settings.prune, rng
    )
    file = NetworkFile(
        inputs=cohort_inputs(candidates.inputs, rows, "The network"),
        declared=candidates.inputs,
        terms=terms,
        centres=tuple(centres),
        spreads=tuple(spreads),
        size=chosen.network.size,
        weights=tuple(chosen.network.weights),
    )
    held_out = np.full(len(rows), np.nan)
    held_out[candidates.usable] = chosen.held_out_logits
    evidence = sample_evidence(rows, fitted, settings.folds) | {
        "decay": chosen.decay,
        "shapes": [[*shape, deviance] for shape, deviance in chosen.deviance_by_shape.items()],
        "pruning": list(map(list, chosen.deviance_by_weights.items())),
        "cross_validation": performance(fitted, chosen.network.logits(scaled), chosen.held_out_logits),
    }
    return PrunedNetwork(file), held_out, evidence
