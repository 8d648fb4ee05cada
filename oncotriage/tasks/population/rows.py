"""A partition's eligible people in one split, kept on disk between the steps of a run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from oncotriage.cohorts.population import SPLITS, People
from oncotriage.stats.arrays import Flags, Floats


@dataclass(frozen=True)
class Rows:
    """Cases come first, and the rest in random order, so that a sample is read from the start of the files."""

    matrix: sparse.csr_array
    at_risk: Flags  # a column a site
    cases: Flags
    draw: Floats

    @classmethod
    def read(cls, folder: Path, share: float = 1.0) -> Self:
        """Every case, and the others whose draw is at most `share`."""
        held = {path.stem: np.load(path, mmap_mode="r") for path in folder.glob("*.npy")}
        cases, columns = held["sizes"].tolist()
        rows = cases + int(np.searchsorted(held["draw"][cases:], share, "right"))
        starts = np.array(held["indptr"][: rows + 1])
        data, indices = (
            np.array(held["data"][: starts[-1]]),
            held["indices"][: starts[-1]].astype(starts.dtype),
        )
        by_row = (np.array(held[name][:rows]) for name in ("at_risk", "cases", "draw"))
        return cls(sparse.csr_array((data, indices, starts), (rows, columns)), *by_row)


def keep_rows(people: People, splits: Sequence[str], scratch: Path, first_part: int) -> None:
    is_case = people.cases.max(axis=1)
    order = np.argsort(people.draw - is_case)
    for split in splits:
        rows = order[(people.eligible & (people.split == SPLITS.index(split)))[order]]
        matrix = people.matrix[rows]
        arrays: dict[str, NDArray[Any]] = {
            "sizes": np.array([is_case[rows].sum(), matrix.shape[1]]),
            "data": matrix.data,
            "indices": matrix.indices.astype(np.min_scalar_type(matrix.shape[1])),
            "indptr": matrix.indptr,
        } | {name: getattr(people, name)[rows] for name in ("at_risk", "cases", "draw")}
        folder = scratch / split / f"{first_part:02}"
        folder.mkdir(parents=True, exist_ok=True)
        for name, array in arrays.items():
            np.save(folder / f"{name}.npy", array)


def kept_rows(scratch: Path, split: str) -> list[Path]:
    return sorted((scratch / split).iterdir())
