"""The days of the rows that a feature summed up for each index event, by which an incident can hold it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from oncotriage.stats.arrays import Flags


@dataclass(frozen=True)
class RowDays:
    days: NDArray[np.integer]  # since 1970. An index event has those from its `start` up to its `stop`
    start: NDArray[np.integer]
    stop: NDArray[np.integer]

    @classmethod
    def of(cls, days: NDArray[np.integer], counts: NDArray[np.integer] | Sequence[int]) -> Self:
        """From one index event's days after another's, and how many each has."""
        ends = np.append(0, np.cumsum(counts)).astype(np.int32)
        return cls(days, ends[:-1], ends[1:])

    @classmethod
    def joined(cls, parts: Sequence["RowDays"]) -> Self:
        """One part's index events after another's."""
        before = np.cumsum([0, *(len(part.days) for part in parts[:-1])])
        return cls(
            np.concatenate([part.days for part in parts]),
            np.concatenate([part.start + offset for part, offset in zip(parts, before, strict=True)]),
            np.concatenate([part.stop + offset for part, offset in zip(parts, before, strict=True)]),
        )

    def take(self, rows: NDArray[Any] | slice) -> "RowDays":
        return RowDays(self.days, self.start[rows], self.stop[rows])

    def any_between(self, first: int, last: int) -> Flags:
        so_far = np.append(0, np.cumsum((self.days >= first) & (self.days <= last)))
        return np.asarray(so_far[self.stop] > so_far[self.start])
