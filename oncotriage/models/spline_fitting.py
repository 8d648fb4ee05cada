"""Tuning and fitting the spline logistic regression.

Each block of terms has a ridge penalty, loosened for the terms that the data favour. Optuna judges penalties
on a quadratic approximation to each fold's likelihood, which costs milliseconds; scikit-learn then fits the
chosen ones in earnest, so that no out-of-fold score owes anything to its own row.
"""

import warnings
from functools import reduce
from operator import add

import numpy as np

from oncotriage.models.encoding import Encoder
from oncotriage.models.learner import Tuned
from oncotriage.models.sample import Sample
from oncotriage.models.spline_likelihood import Design, Quadratic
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
    "group_bend": Range(0.002, 0.2),
    "adaptive": Range(0.0, 0.95),
}
FIRST = [
    dict(zip(SPACE, start, strict=True))
    for start in [
        (0.15, 0.05, 0.1, 0.05, 0.02, 0.3),
        (0.15, 0.02, 0.1, 0.02, 0.01, 0.3),
        (0.15, 0.02, 0.1, 0.02, 0.01, 0.7),
        (0.08, 0.04, 0.05, 0.05, 0.03, 0.85),
    ]
]
ADAPTIVE_STEPS = 4
_GROUP_SPREAD = 1.0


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

    def spreads(self, settings: Settings, likelihood: Quadratic | None = None) -> Floats:
        """Each coefficient's prior standard deviation, adapted to `likelihood` if one is given."""
        base = np.array([settings.get(block, _GROUP_SPREAD) for block in self.blocks.tolist()])
        spreads, share = base, settings["adaptive"] * (self.blocks != "group")
        for _ in range(ADAPTIVE_STEPS if likelihood else 0):
            assert likelihood
            squares = likelihood.solve(spreads)[:-1] ** 2
            own, usual = (
                np.bincount(by, squares)[by] / np.bincount(by)[by] for by in (self.owner, self.block)
            )
            spreads = base * np.sqrt(1 - share + share * own / np.maximum(usual, 1e-12))
        return spreads


def tune_spline_logistic(sample: Sample, encoder: Encoder, search: Search) -> Tuned:
    terms = Terms.fit(encoder, sample.matrix)
    design, penalties = Design(terms, sample), _Penalties(terms)

    def logits(coefficients: Floats) -> Floats:
        return design.logits([coefficients] * len(sample.folds))

    # A few Newton steps find the neighbourhood in which the approximation holds.
    pilot = np.append(np.zeros(len(terms.layout)), sample.base_log_odds)
    for _ in range(3):
        step = reduce(add, design.quadratics(logits(pilot))).solve(penalties.spreads(FIRST[0]))
        pilot = min(
            (pilot + size * (step - pilot) for size in (1, 0.5, 0.25)),
            key=lambda c: sample.log_loss(logits(c)),
        )
    parts = design.quadratics(logits(pilot))
    training = [reduce(add, parts[:fold] + parts[fold + 1 :]) for fold in sample.folds]

    def approximate_loss(settings: Settings) -> list[float]:
        solutions = [rest.solve(penalties.spreads(settings, rest)) for rest in training]
        return [sample.log_loss(design.logits(solutions))]

    used = {*penalties.blocks.tolist(), "adaptive"}
    space = {name: bounds for name, bounds in SPACE.items() if name in used}
    first = [{name: settings[name] for name in space} for settings in FIRST]
    settings = search.best("logistic", space, first, TRIALS, approximate_loss)

    def fit(likelihood: Quadratic, left_out: int | None) -> SplineLogistic:
        spreads = penalties.spreads(settings, likelihood)
        fitted = _fit_exactly(design, sample, left_out, spreads, likelihood.solve(spreads))
        return SplineLogistic(terms=terms, intercept=fitted[-1], coefficients=tuple(fitted[:-1].tolist()))

    def refit() -> SplineLogistic:
        model = fit(reduce(add, parts), None)
        usual = model.contributions(sample.matrix[:: len(sample.outcome) // 20_000 + 1]).mean(axis=0)
        return model.model_copy(update={"usual": tuple(usual.tolist())})

    return Tuned(settings, [fit(rest, fold) for fold, rest in enumerate(training)], refit)


def _fit_exactly(
    design: Design, sample: Sample, left_out: int | None, spreads: Floats, start: Floats
) -> Floats:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    # One ridge penalty on columns scaled by their spreads is a penalty for each. The common factor keeps
    # the columns on the intercept's scale, which L-BFGS needs.
    common = float(np.sqrt(np.mean(spreads**2)))
    scale = spreads / common
    matrix, rows = design.without(left_out, scale)
    regression = LogisticRegression(C=common**2, warm_start=True, tol=1e-4, max_iter=200)
    regression.coef_, regression.intercept_ = (start[:-1] / scale)[None], start[-1:]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        regression.fit(matrix, sample.outcome[rows], sample_weight=sample.weight[rows])
    return np.append(regression.coef_[0] * scale, regression.intercept_).astype(float)
