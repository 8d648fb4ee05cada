"""The monitor counts time in whole days since 1970, so that dates are plain array indices."""

from datetime import date, timedelta

import numpy as np
from numpy.typing import ArrayLike, NDArray

Days = NDArray[np.int64]

EPOCH = date(1970, 1, 1)
NEVER = 10**7  # later than any date
YEAR = 365


def day_of(when: date) -> int:
    return when.toordinal() - EPOCH.toordinal()


def days_of(dates: ArrayLike) -> Days:
    """A missing date becomes NEVER."""
    whole = np.asarray(dates).astype("datetime64[D]")
    return np.where(np.isnat(whole), NEVER, whole.astype(np.int64))


def date_of(day: int) -> date:
    return EPOCH + timedelta(days=int(day))


def iso(day: int | None) -> str | None:
    return None if day is None else date_of(day).isoformat()


def spoken(day: int) -> str:
    """Such as "3 June 2020"."""
    when = date_of(day)
    return f"{when.day} {when:%B %Y}"


def look_back(day: int, length: int, step: int) -> int:
    """The first day of a window of at least `length` days that ends on `day`.

    It moves in steps, so a replay can reuse its sums for many nights and still see what each night saw.
    """
    return (day - length) // step * step
