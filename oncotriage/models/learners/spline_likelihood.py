"""The spline regression's likelihood, worked out group by group.

A group's own terms are copies of shared ones, and zero for every other group. So the full design is never
dense, and the normal equations come apart into one small system for each group and one for the shared terms.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.special import expit

from oncotriage.memory import release_memory
from oncotriage.models.encoding import Matrix
from oncotriage.models.learners.spline_logistic import Terms
from oncotriage.models.sample import TrainingSet
from oncotriage.stats.arrays import Counts, Floats

_INTERCEPT_SPREAD = 1e3
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Quadratic:
    """The log likelihood near a fit, as the normal equations of a weighted regression.

    Each slot has its own, over the shared terms and then the intercept.
    """

    information: Floats
    target: Floats
    varying: NDArray[np.intp]

    def __add__(self, other: "Quadratic") -> "Quadratic":
        return Quadratic(self.information + other.information, self.target + other.target, self.varying)

    def solve(self, spreads: Floats) -> Floats:
        """The coefficients, and last the intercept, under normal priors with these standard deviations."""
        shared, diagonal = self.target.shape[1] - 1, np.arange(len(self.varying))
        precision = spreads**-2
        links = np.dstack([self.information[:-1, self.varying], self.target[:-1, self.varying]])
        blocks = links[:, :, self.varying]
        blocks[:, diagonal, diagonal] += precision[shared:].reshape(len(blocks), len(diagonal))
        # Each group's own terms are eliminated, which leaves one system in the shared terms.
        roots = np.linalg.cholesky(blocks)
        for root, link in zip(roots, links, strict=True):
            link[:] = solve_triangular(root, link, lower=True, check_finite=False)
        stacked = links.reshape(-1, shared + 2)
        rest = np.column_stack([self.information.sum(axis=0), self.target.sum(axis=0)])
        rest -= (stacked.T @ stacked)[:-1]
        penalised = rest[:, :-1] + np.diag(np.append(precision[:shared], _INTERCEPT_SPREAD**-2))
        common = cho_solve(cho_factor(penalised, overwrite_a=True, check_finite=False), rest[:, -1])
        own = [
            solve_triangular(root, left, trans="T", lower=True, check_finite=False)
            for root, left in zip(roots, links @ np.append(-common, 1), strict=True)
        ]
        return np.concatenate([common[:-1], *own, common[-1:]])


class _Cell(NamedTuple):
    """Some rows of one fold and one slot."""

    fold: int
    slot: int
    rows: Counts


class SplineDesign:
    def __init__(self, terms: Terms, sample: TrainingSet) -> None:
        self._terms, self._sample, self._slots = terms, sample, len(terms.sloped_groups) + 1
        cell_of = sample.fold * self._slots + terms.slots(sample.matrix)
        self._cells = [
            _Cell(cell // self._slots, cell % self._slots, rows)
            for cell in np.unique(cell_of).tolist()
            for members in [np.flatnonzero(cell_of == cell)]
            for rows in np.array_split(members, len(members) // _ROWS_AT_ONCE + 1)
        ]
        self._width = terms.shared(sample.matrix[:1]).shape[1]
        self._kept: list[Matrix] = []

    def _with_terms(self) -> Iterator[tuple[_Cell, Matrix]]:
        """Each cell with its shared terms, which are kept for the many passes of a search."""
        self._kept = self._kept or [
            self._terms.shared(self._sample.matrix[cell.rows]) for cell in self._cells
        ]
        return zip(self._cells, self._kept, strict=True)

    def logits(self, by_fold: list[Floats]) -> Floats:
        """Each row's log odds, by its fold's coefficients and intercept."""
        tables = [self._terms.by_slot(fitted[:-1]).astype(np.float32) for fitted in by_fold]
        logits = np.empty(len(self._sample.outcome))
        for (fold, slot, rows), shared in self._with_terms():
            logits[rows] = shared @ tables[fold][slot] + by_fold[fold][-1]
        return logits

    def quadratics(self, logits: Floats) -> list[Quadratic]:
        """Each fold's, near these log odds."""
        sample, size = self._sample, self._width + 1
        risk = np.clip(expit(logits), 1e-6, 1 - 1e-6)
        root = np.sqrt(sample.weight * risk * (1 - risk))
        working = (root * (logits + (sample.outcome - risk) / (risk * (1 - risk)))).astype(np.float32)
        information = np.zeros((len(sample.folds), self._slots, size, size))
        target = np.zeros(information.shape[:-1])
        for (fold, slot, rows), shared in self._with_terms():
            weighted = np.column_stack([shared, np.ones(len(rows), np.float32)])
            weighted *= root[rows, None].astype(np.float32)
            information[fold, slot] += weighted.T @ weighted
            target[fold, slot] += working[rows] @ weighted
        information *= 1 + 1e-5 * np.eye(size)  # outweighs single precision's rounding
        return [Quadratic(*pair, self._terms.varying) for pair in zip(information, target, strict=True)]

    def without(self, left_out: int | None, scale: Floats) -> tuple[sparse.csr_array, Counts]:
        """Every term times its `scale`, for the rows outside a fold; and which rows those are.

        Nothing in training is larger. So it is filled in place, and the terms that the search kept make way for it.
        """
        if self._kept:
            self._kept = []
            release_memory()
        cells = [cell for cell in self._cells if cell.fold != left_out]
        rows, varying, shared = (
            np.concatenate([cell.rows for cell in cells]),
            self._terms.varying,
            self._width,
        )
        most = len(rows) * (shared + len(varying))  # what is never filled takes no memory
        data, indices, ends = np.empty(most, np.float32), np.empty(most, np.int32), [np.zeros(1, np.int64)]
        for _, slot, members in cells:
            values = self._terms.shared(self._sample.matrix[members])
            columns = np.arange(shared, dtype=np.int32)
            if slot < self._slots - 1:
                first = shared + slot * len(varying)
                columns = np.append(columns, np.arange(first, first + len(varying), dtype=np.int32))
                values = np.hstack([values, values[:, varying]])
            filled, start = values != 0, ends[-1][-1]
            ends.append(start + np.count_nonzero(filled, axis=1).cumsum())
            data[start : ends[-1][-1]] = (values * scale[columns].astype(np.float32))[filled]
            indices[start : ends[-1][-1]] = np.broadcast_to(columns, values.shape)[filled]
        starts = np.concatenate(ends).astype(sparse.get_index_dtype(maxval=most))
        for array in (data, indices):  # of a mere view, SciPy might take a copy
            array.resize(starts[-1], refcheck=False)
        return sparse.csr_array((data, indices, starts), (len(rows), len(scale))), rows
