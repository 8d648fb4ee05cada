"""Dates as hospital systems and spreadsheets write them."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from oncotriage.errors import UserError
from oncotriage.schemas.labels import BLANKS, categorical

DateOrder = Literal["day_first", "month_first"]

# A day, then perhaps a time. Any time zone is dropped: the clock on the wall dates the event.
_ZONE = r"\s*(?:z|utc|gmt|bst|[+-]\d\d(?::?\d\d)?)?"
_SPACED = (
    rf"(?s)^(?P<day>.*?)(?:[t ,:]+(?P<time>\d\d?:\d\d(?::\d\d)?)(?:[.,]\d+)?\s*(?P<half>[ap]m)?{_ZONE})?$"
)
_COMPACT = rf"^(\d{{8}})t?(\d\d)(\d\d)(\d\d)?(?:\.\d+)?{_ZONE}$"
_NAMED_MONTH = ["%d-%b-%Y", "%d-%B-%Y", "%d-%b-%y", "%d-%B-%y", "%b-%d-%Y", "%B-%d-%Y", "%Y-%b-%d", "%d%b%Y"]
_NUMBERED = {"day_first": "%d-%m-", "month_first": "%m-%d-"}
_EXCEL_DAY_ZERO = datetime(1899, 12, 30)
_REAL_DATES = (np.datetime64("1901-01-02"), np.datetime64("2900-01-01"))  # the rest stand for unknown


@dataclass(frozen=True)
class Dates:
    moment: NDArray[np.datetime64]  # to the second; NaT where there is a problem
    problem: pd.Categorical


def read_dates(cells: pd.Categorical, order: DateOrder | None = None, place: str = "dates") -> Dates:
    """Read a column of dates. Without `order`, the column itself must show whether the day comes first."""
    texts = pc.utf8_lower(pc.utf8_trim_whitespace(pa.array(cells.categories.to_numpy(object), pa.string())))
    texts = pc.replace_substring_regex(pc.replace_substring_regex(texts, _COMPACT, r"\1 \2:\3:\4"), ":$", "")
    parts = pc.extract_regex(texts, _SPACED)
    days = parts.field("day").dictionary_encode()
    times = pc.binary_join_element_wise(parts.field("time"), parts.field("half"), "").dictionary_encode()
    day_texts, day_of_text = days.dictionary.to_pylist(), days.indices.to_numpy()

    rows_of_text = np.bincount(cells.codes[cells.codes >= 0], minlength=len(texts))
    rows = Counter(dict(zip(day_texts, np.bincount(day_of_text, rows_of_text).tolist(), strict=True)))
    order = order or _find_order(rows, place)
    bare_years = 2 * sum(count for text, count in rows.items() if _as_year(text)) >= rows.total()
    starts = [_as_year(text) if bare_years and _as_year(text) else _as_day(text, order) for text in day_texts]
    clock = np.array([_as_clock(text) for text in times.dictionary.to_pylist()], "timedelta64[s]")
    moment = np.array(starts, "datetime64[s]")[day_of_text] + clock[times.indices.to_numpy()]

    blank = np.array([text in BLANKS for text in day_texts], bool)[day_of_text]
    placeholder = (moment < _REAL_DATES[0]) | (moment >= _REAL_DATES[1])
    problem = np.append(np.select([blank, placeholder, np.isnat(moment)], [0, 1, 2], -1), 0)[cells.codes]
    moment = np.append(moment, np.datetime64("NaT"))[cells.codes]
    moment[problem >= 0] = np.datetime64("NaT")
    return Dates(moment, categorical(["blank", "a placeholder for an unknown date", "not a date"], problem))


def _find_order(rows: Counter[str], place: str) -> DateOrder:
    """The order in which nearly all of the dates that settle it are written."""
    only: Counter[DateOrder] = Counter()
    either = False
    for text, count in rows.items():
        day_first, month_first = _as_day(text, "day_first"), _as_day(text, "month_first")
        if day_first and month_first:
            either |= day_first != month_first
        elif day_first or month_first:
            only["day_first" if day_first else "month_first"] += count
    order: DateOrder = "day_first" if only["day_first"] >= only["month_first"] else "month_first"
    if only[order] > 2 * (only.total() - only[order]) or not (either or only.total()):
        return order
    raise UserError(
        f"{place}: the dates do not show whether the day or the month comes first. "
        "Set `dates: day_first` or `dates: month_first` for this table."
    )


def _as_year(text: str) -> datetime | None:
    return datetime(int(text[:4]), 1, 1) if re.fullmatch(r"(19|2[0-2])\d\d(\.0+)?", text, re.ASCII) else None


@lru_cache(maxsize=131072)
def _as_day(text: str, order: DateOrder) -> datetime | None:
    if re.fullmatch(r"\d{4}-\d\d-\d\d", text, re.ASCII):  # the usual form, ten times sooner than below
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    if re.fullmatch(r"\d{5}([.,]\d+)?", text, re.ASCII):
        serial = float(text.replace(",", "."))
        return _EXCEL_DAY_ZERO + timedelta(seconds=round(serial * 86400)) if 10000 <= serial < 73050 else None
    text = re.sub(
        r"(?<=\d)(st|nd|rd|th)\b|^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+|(?<=^\d{8})\.0+$", "", text
    )
    text = re.sub(r"[\s/.,-]+", "-", text).replace("sept-", "sep-")
    if re.fullmatch(r"\d{8}", text):
        layouts = ["%Y%m%d"]
    elif re.fullmatch(r"\d{4}-\d\d?-\d\d?", text):
        layouts = ["%Y-%m-%d"]
    elif re.fullmatch(r"\d\d?-\d\d?-\d+", text):
        layouts = [_NUMBERED[order] + year for year in ("%Y", "%y")]
    else:
        layouts = _NAMED_MONTH
    for layout in layouts:
        try:
            return datetime.strptime(text, layout)
        except ValueError:
            continue
    return None


def _as_clock(text: str) -> int | None:
    """Seconds since midnight."""
    hour, minute, second = [*map(int, re.findall(r"\d+", text)), 0, 0, 0][:3]
    if text.endswith("m") and hour <= 12:
        hour = hour % 12 + 12 * text.endswith("pm")
    return hour * 3600 + minute * 60 + second if hour < 24 and minute < 60 and second < 60 else None


def as_of_date(as_of: date | str | None) -> date:
    """The day that a command works as of: today unless given."""
    if isinstance(as_of, date):
        return datetime.combine(as_of, time()).date()
    try:
        return date.fromisoformat(as_of) if as_of else date.today()
    except ValueError:
        raise UserError(f"{as_of!r} is not a date: write it as YYYY-MM-DD.") from None
