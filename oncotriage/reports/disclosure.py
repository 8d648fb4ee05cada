"""Keeping small counts out of whatever leaves the secure area.

A count from 1 to 7 is hidden. If a page has any, all its other counts are rounded to the nearest
five and its rates are worked out from the rounded counts, so that no total, percentage or
difference between tables gives the hidden one back. A page with none is exact.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import TypeVar

import numpy as np

from oncotriage.reports.cells import DASH, Cell, Style, range_cell
from oncotriage.stats.arrays import Counts
from oncotriage.stats.estimate import Estimate
from oncotriage.stats.proportions import proportion

Built = TypeVar("Built")
STEP = 5


@dataclass
class Disclosure:
    up_to: int = 7  # the largest count that is hidden; 0 hides nothing
    rounding: bool = True
    least: int = 1  # the smallest count that is hidden
    met_small: bool = False
    met_crowd: bool = False

    @classmethod
    def protect(cls, build: Callable[["Disclosure"], Built], up_to: int = 7) -> Built:
        """Build with exact counts, and again with rounded ones if that met a small count."""
        trial = cls(up_to, rounding=False)
        built = build(trial)
        if trial.met_crowd:
            return build(cls(up_to + STEP // 2, least=0))
        return build(cls(up_to)) if trial.met_small else built

    def is_small(self, *counts: int) -> bool:
        small = any(self.least <= abs(count) <= self.up_to for count in counts)
        self.met_small |= small
        return small

    def notice(self, counts: Iterable[int]) -> None:
        """Take account of counts that are not shown, but that subtraction would give."""
        self.is_small(*counts)

    def notice_parts(self, parts: Sequence[int]) -> None:
        """Take account of counts whose total is also shown.

        Seven hidden parts of a hidden total must each be 1. A page with such a crowd hides a wider range.
        """
        hidden = sum(0 < part <= self.up_to for part in parts)
        rest = [self._bounds(part) for part in parts if part > self.up_to]
        low, high = self._bounds(sum(parts))
        all_least = high - sum(each[0] for each in rest) <= hidden
        all_most = low - sum(each[1] for each in rest) >= hidden * self.up_to
        self.met_crowd |= bool(hidden) and (all_least or all_most)

    def _bounds(self, count: int) -> tuple[int, int]:
        """What a reader of a rounded page knows of a count."""
        if count <= self.up_to:
            return 1, self.up_to
        shown = Disclosure(self.up_to).rounded(count)
        least = shown - STEP // 2 if shown - STEP > self.up_to else self.up_to + 1
        return least, shown + STEP // 2

    def rounded(self, count: float) -> int:
        """A count that is not small, as it may be shown."""
        if not (self.rounding and self.up_to and count):
            return round(count)
        return max(STEP * round(count / STEP), STEP * (self.up_to // STEP + 1))

    def shown(self, count: int) -> int | None:
        """For a chart: None if hidden."""
        return None if self.is_small(count) else self.rounded(count)

    def count(self, count: int) -> Cell:
        shown = self.shown(count)
        hidden = f"{self.least}{DASH}{self.up_to}"
        return Cell(hidden, hidden, tone="quiet") if shown is None else Cell(f"{shown:,}", shown)

    def figure(self, statistic: Callable[..., Estimate], counts: Iterable[int], style: Style) -> Cell:
        """A statistic of counts that do not overlap. With a hidden count, the range that it could take."""
        options = [
            (self.least, self.up_to) if self.is_small(count) else (self.rounded(count),) for count in counts
        ]
        return range_cell([statistic(*possible) for possible in product(*options)], style)

    def share(self, some: int, rest: int, style: Style) -> Cell:
        return self.figure(lambda a, b: proportion("share", a, a + b), (some, rest), style)

    def cuts(self, *below: Counts) -> Counts:
        """Which cut points a curve may use, so that no small count lies between two of them.

        Each of `below` is a running count, from zero at the first cut to its total at the last.
        """
        kept, last = [0], len(below[0]) - 1
        columns = [running.tolist() for running in below]
        for cut in range(1, last):
            gaps = [gap for each in columns for gap in (each[cut] - each[kept[-1]], each[last] - each[cut])]
            if not any(0 < gap <= self.up_to for gap in gaps):
                kept.append(cut)
        return np.array([*kept, last])

    def blurred(self, below: Counts) -> Counts:
        """Running counts for a curve. These are always rounded, as a curve can be set against any table."""
        return STEP * np.rint(below / STEP).astype(np.int64) if self.up_to else below

    @property
    def statement(self) -> str:
        if not self.up_to:
            return "Small counts are not suppressed. This report must stay in the secure area."
        if not self.rounding:
            return f"No count in this report's tables is from 1 to {self.up_to}, so they are exact."
        return (
            f"Counts from {self.least} to {self.up_to} are hidden. So that they cannot be worked out, other "
            f"counts are rounded to the nearest {STEP} and rates come from the rounded counts: parts may "
            "not add up to their total. A rate that rests on a hidden count is shown as the range that it "
            "could take."
        )
