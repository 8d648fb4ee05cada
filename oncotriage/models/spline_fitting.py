"""Tuning and fitting the spline logistic regression.

Each block of terms has a ridge penalty, loosened for the terms that the data favour. Optuna judges penalties
on a quadratic approximation to each fold's likelihood, which costs milliseconds; scikit-learn then fits the
chosen ones in earnest, so that no out-of-fold score owes anything to its own row.
"""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve
from scipy.special import expit

from oncotriage.models.encoding import Encoder, Matrix
from oncotriage.models.learner import Tuned
from oncotriage.models.sample import Sample
from oncotriage.models.spline_logistic import SplineLogistic, Terms
from oncotriage.models.tuning import Range, Search, Settings
from oncotriage.stats.arrays import Floats

TRIALS = 30
# Prior standard deviations of the coefficients, and how far each term's own size loosens its penalty.
SPACE = {
    "slope": Range(0.02, 1.0),
    "bend": Range(0.004, 0.3),
    "missing": Range(0.01, 1.0),
    "group_slope": Range(0.004, 0.3),
    "adaptive": Range(0.0, 0.9),
}
FIRST = [
    {"slope": 0.15, "bend": bend, "missing": 0.1, "group_slope": bend, "adaptive": adaptive}
    for bend in (0.05, 0.02)
    for adaptive in (0.3, 0.7)
]
_GROUP_SPREAD, _INTERCEPT_SPREAD = 1.0, 1e3


@dataclass(frozen=True)
class _Quadratic:
    """The log likelihood near a fit, as the normal equations of a weighted regression. The intercept is last."""

    information: Floats
    target: Floats

    def __sub__(self, other: "_Quadratic") -> "_Quadratic":
        return _Quadratic(self.information - other.information, self.target - other.target)

    def solve(self, spreads: Floats) -> Floats:
        penalised = self.information + np.diag(np.append(spreads, _INTERCEPT_SPREAD) ** -2)
        return np.asarray(cho_solve(cho_factor(penalised, overwrite_a=True, check_finite=False), self.target))


def _quadratic(design: Matrix, sample: Sample, logits: Floats, rows: NDArray[Any]) -> _Quadratic:
    size = design.shape[1] + 1
    information, target = np.zeros((size, size)), np.zeros(size)
    for chunk in np.array_split(rows, len(rows) // 4096 + 1):
        risk = np.clip(expit(logits[chunk]), 1e-6, 1 - 1e-6)
        root = np.sqrt(sample.weight[chunk] * risk * (1 - risk))
        weighted = np.empty((len(chunk), size), np.float32)
        np.multiply(design[chunk], root[:, None].astype(np.float32), out=weighted[:, :-1])
        weighted[:, -1] = root
        working = logits[chunk] + (sample.outcome[chunk] - risk) / (risk * (1 - risk))
        information += weighted.T @ weighted
        target += (root * working).astype(np.float32) @ weighted
    information[np.diag_indices(size)] *= 1 + 1e-5  # outweighs single precision's rounding
    return _Quadratic(information, target)


class _Penalties:
    def __init__(self, terms: Terms) -> None:
        self.blocks = np.array([block for block, _ in terms.layout])
        self.block = np.unique(self.blocks, return_inverse=True)[1]
        # An input's bends share one penalty; every other term has its own.
        owners = [
            (block, column if block == "bend" else -i - 1) for i, (block, column) in enumerate(terms.layout)
        ]
        numbering = {owner: number for number, owner in enumerate(dict.fromkeys(owners))}
        self.owner = np.array([numbering[owner] for owner in owners])

    def spreads(self, settings: Settings, likelihood: _Quadratic | None = None) -> Floats:
        """Each coefficient's prior standard deviation, adapted to `likelihood` if one is given."""
        base = np.array([settings.get(block, _GROUP_SPREAD) for block in self.blocks.tolist()])
        spreads, share = base, settings["adaptive"] * (self.blocks != "group")
        for _ in range(2 if likelihood else 0):
            assert likelihood
            squares = likelihood.solve(spreads)[:-1] ** 2
            own, usual = (
                np.bincount(by, squares)[by] / np.bincount(by)[by] for by in (self.owner, self.block)
            )
            spreads = base * np.sqrt(1 - share + share * own / np.maximum(usual, 1e-12))
        return spreads


def tune_spline_logistic(sample: Sample, encoder: Encoder, search: Search) -> Tuned:
    terms = Terms.fit(encoder, sample.matrix)
    design, penalties = terms.design(sample.matrix), _Penalties(terms)
    held_out = [np.flatnonzero(sample.fold == fold) for fold in sample.folds]

    def logits(coefficients: NDArray[Any]) -> Floats:
        return np.asarray(design @ coefficients[:-1].astype(np.float32) + coefficients[-1])

    # A few Newton steps find the neighbourhood in which the approximation holds.
    pilot = np.append(np.zeros(design.shape[1]), sample.base_log_odds)
    for _ in range(3):
        step = _quadratic(design, sample, logits(pilot), np.arange(len(design))).solve(
            penalties.spreads(FIRST[0])
        )
        pilot = min(
            (pilot + size * (step - pilot) for size in (1, 0.5, 0.25)),
            key=lambda c: sample.log_loss(logits(c)),
        )
    parts = [_quadratic(design, sample, logits(pilot), rows) for rows in held_out]
    whole = _Quadratic(
        np.sum([p.information for p in parts], axis=0), np.sum([p.target for p in parts], axis=0)
    )
    training = [whole - part for part in parts]

    def approximate_loss(settings: Settings) -> list[float]:
        solutions = np.column_stack([rest.solve(penalties.spreads(settings, rest)) for rest in training])
        return [sample.log_loss(logits(solutions)[np.arange(len(design)), sample.fold])]

    used = {*penalties.blocks.tolist(), "adaptive"}
    space = {name: bounds for name, bounds in SPACE.items() if name in used}
    first = [{name: settings[name] for name in space} for settings in FIRST]
    settings = search.best("logistic", space, first, TRIALS, approximate_loss)

    def fit(likelihood: _Quadratic, weight: Floats) -> SplineLogistic:
        spreads = penalties.spreads(settings, likelihood)
        fitted = _fit_exactly(design, sample.outcome, weight, spreads, likelihood.solve(spreads))
        return SplineLogistic(terms=terms, intercept=fitted[-1], coefficients=tuple(fitted[:-1].tolist()))

    by_fold = [fit(rest, sample.weight * (sample.fold != fold)) for fold, rest in enumerate(training)]

    def refit() -> SplineLogistic:
        model = fit(whole, sample.weight)
        usual = model.contributions(sample.matrix[:: len(design) // 20_000 + 1]).mean(axis=0)
        return model.model_copy(update={"usual": tuple(usual.tolist())})

    return Tuned(settings, by_fold, refit)


def _fit_exactly(design: Matrix, outcome: Floats, weight: Floats, spreads: Floats, start: Floats) -> Floats:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    # One ridge penalty on columns scaled by their spreads is a penalty for each. The common factor keeps
    # the columns on the intercept's scale, which L-BFGS needs.
    common = float(np.sqrt(np.mean(spreads**2)))
    scale = spreads / common
    regression = LogisticRegression(C=common**2, warm_start=True, tol=1e-4, max_iter=200)
    regression.coef_, regression.intercept_ = (start[:-1] / scale)[None], start[-1:]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        regression.fit(design * scale.astype(np.float32), outcome, sample_weight=weight)
    return np.append(regression.coef_[0] * scale, regression.intercept_).astype(float)
