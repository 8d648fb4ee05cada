"""Tuning a booster: rows are binned once, trials stop early, and the folds share one number of rounds."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from importlib import import_module
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from oncotriage.errors import UserError
from oncotriage.memory import release_memory
from oncotriage.models.learners.interface import Fitted, Learner, Tuned
from oncotriage.models.learners.tuning import Range, Search, Settings
from oncotriage.models.sample import TrainingSet
from oncotriage.schemas.settings.model import ModelSettings
from oncotriage.stats.arrays import Floats

ROUNDS_A_STEP = 10
PATIENCE_STEPS = 3
MOST_ROUNDS = 3000
NEGLIGIBLE_GAIN = 2e-4  # of the log loss
CASES_TO_JUDGE_BY = 1000  # a trial uses only as many folds as hold this many cases
MOST_TRIAL_ROWS = 150_000
CLASS_WEIGHTS = Range(1.0, 20.0)


class BoostingRun(Protocol):
    """A booster that is being grown."""

    def grow(self, rounds: int) -> Floats:
        """Add rounds, and give the held-out rows' log odds."""

    def first(self, rounds: int) -> Fitted: ...


Start = Callable[[Settings], BoostingRun]


def library(name: str) -> Any:
    try:
        return import_module(name)
    except (OSError, ValueError, ImportError):
        raise UserError(
            f"{name} cannot be loaded. It needs the system's OpenMP library: "
            "`apt-get install libgomp1` on Debian and Ubuntu, or `brew install libomp` on macOS."
        ) from None


class Boosting(Learner):
    missing_values = "Trees send a missing value down a learnt branch."

    @abstractmethod
    def bin_rows(self, sample: TrainingSet, training: NDArray[Any], held_out: NDArray[Any]) -> Start: ...

    def fit(self, sample: TrainingSet, settings: Settings) -> Fitted:
        start = self.bin_rows(sample, np.arange(len(sample.outcome)), np.arange(1))
        run = start({key: value for key, value in settings.items() if key != "rounds"})
        run.grow(settings["rounds"])
        return run.first(settings["rounds"])

    def tune(self, sample: TrainingSet, search: Search, model: ModelSettings) -> Tuned:
        held_out = [np.flatnonzero(sample.fold == fold) for fold in sample.folds]

        @cache
        def binned(fold: int, stride: int) -> Start:
            return self.bin_rows(sample, np.flatnonzero(sample.fold != fold)[::stride], held_out[fold])

        fixed: Settings = {"random_splits": 0} if model.defaults.plain_trees else {}
        space = {key: bounds for key, bounds in self.space.items() if key not in fixed}
        if model.cancer_weight is None:
            space["class_weight"] = CLASS_WEIGHTS
        else:
            fixed["class_weight"] = model.cancer_weight
        first = [
            {key: ({"class_weight": 1.0 + 2 * n} | start)[key] for key in space}
            for n, start in enumerate(self.first)
        ]
        judges = sample.folds[: math.ceil(CASES_TO_JUDGE_BY * len(sample.folds) / sample.outcome.sum())]
        stride = math.ceil(len(sample.outcome) / MOST_TRIAL_ROWS)

        def losses(settings: Settings) -> Iterator[float]:
            for fold in judges:
                run = binned(fold, stride)(settings | fixed)
                yield grow_together([run], sample, held_out[fold], (settings | fixed)["class_weight"])[1]

        best = search.best(type(self).__name__, space, first, model.trials, losses) | fixed
        if stride > 1:  # the trials' rows are of no more use, and training's memory peaks here
            binned.cache_clear()
            release_memory()
        runs = [binned(fold, 1)(best) for fold in sample.folds]
        best["rounds"], _ = grow_together(runs, sample, np.concatenate(held_out), best["class_weight"])
        by_fold = [run.first(best["rounds"]) for run in runs]
        return Tuned(best, by_fold, lambda: self.fit(sample, best), -float(np.log(best["class_weight"])))


def grow_together(
    runs: Sequence[BoostingRun], sample: TrainingSet, held_out: NDArray[Any], class_weight: float
) -> tuple[int, float]:
    """The number of rounds at which the runs' pooled held-out loss is least, and that loss."""
    losses: list[float] = []
    while len(losses) * ROUNDS_A_STEP < MOST_ROUNDS:
        logits = np.concatenate([run.grow(ROUNDS_A_STEP) for run in runs])
        losses.append(sample.log_loss(logits - np.log(class_weight), held_out))
        earlier = min(losses[:-PATIENCE_STEPS], default=np.inf)
        if min(losses[-PATIENCE_STEPS:]) > earlier * (1 - NEGLIGIBLE_GAIN):
            break
    return (int(np.argmin(losses)) + 1) * ROUNDS_A_STEP, min(losses)
