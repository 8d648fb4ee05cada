"""Linking each index event to its nearest results."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from oncotriage.cohorts.cleaning import code_name
from oncotriage.cohorts.sql import literal
from oncotriage.cohorts.tables import Tables, stood_on
from oncotriage.schemas.cohort_settings import NearestFeatures
from oncotriage.schemas.labels import categorical, fold
from oncotriage.schemas.measurements import Column, Kind, Measurements
from oncotriage.schemas.values import FIRST_FAULT

EVENTS_A_STRETCH = 100_000
MOST_STRETCHES = 8  # files that are not in order of date are read again for each
RAREST_SHARE = 1e-4  # of the table's rows: a rarer test is a feature only if the study names it


@dataclass(frozen=True)
class Linked:
    measured: Measurements
    on_the_day: Measurements
    sampled: dict[str, NDArray[np.float32]]
    kinds: dict[str, Kind]


def link_nearest(
    tables: Tables,
    source: NearestFeatures,
    days: NDArray[np.datetime64],
    as_of: date,
    needed: Collection[str],
    on_the_day: bool,
) -> Linked:
    """Features for the rows of the relation `index_events`, which are in order of their `days`.

    A usable result always wins. Where the window holds only faulty ones, the feature carries their fault.
    Without `on_the_day`, what was known on the index day is not worked out apart.
    """
    table_kinds = tables.kinds(source.nearest)
    codes = _codes(tables, source, needed)
    kinds = [table_kinds.get(code, Kind()) for code in codes]
    categories = [code for code, kind in zip(codes, kinds, strict=True) if kind.type == "category"]
    rows = tables.rows(source.nearest)
    levels = []
    if categories:
        sql = f"select distinct label from {rows} where list_contains($codes, code) and label is not null order by 1"
        levels = [label for (label,) in tables.query(sql, codes=categories)]
    tests = {"code": pa.array(codes, pa.string()), "test": np.arange(len(codes), dtype=np.int32)}
    tables.connection.register("tests", pa.table(tests | {"is_category": np.isin(codes, categories)}))
    tables.connection.register(
        "levels", pa.table({"label": pa.array(levels, pa.string()), "level": np.arange(len(levels))})
    )

    views = {"final": stood_on(f"{literal(as_of)}::date")}
    if on_the_day:
        views["early"] = f"offset_days <= 0 and {stood_on('index_day')}"
    picks = ", ".join(
        f"arg_min_null(reading, distance) filter ({stood}) as {view}_value, "
        f"min(distance) filter ({stood}) as {view}_distance"
        for view, stood in views.items()
    )
    # `distance` sorts by fault, then days away, then earlier first; the fault and day are read back from it.
    nearest = f"""
        select position, test, {picks} from (
            select e.position, test, e.day as index_day, r.known, r.until, r.day - e.day as offset_days,
                case when is_category then level else r.value end as reading,
                (case when r.problem is null then 0 else r.note end::bigint << 40)
                    + ((2 * abs(offset_days) + (offset_days > 0)::bigint) << 20)
                    + date_diff('second', r.day::timestamp, r.date) as distance
            from {rows} r join tests using (code) left join levels using (label)
            join index_events e on e.patient = r.patient
            where offset_days between {source.days[0]} and {source.days[1]}
                and e.position between $first and $last and r.date >= $since and r.date < $until
                and (r.problem is null or (r.note >= {FIRST_FAULT:d} and not r.withdrawn)))
        group by position, test"""
    batches = (
        batch
        for stretch in _stretches(days, source.days)
        for batch in tables.connection.sql(nearest, params=stretch).to_arrow_reader(2**18)
    )

    shape = (len(codes), len(days))
    values = {view: np.full(shape, np.nan) for view in views}
    faults = {view: np.zeros(shape, np.int8) for view in views}
    sampled = np.full(shape, np.nan, np.float32)
    for batch in batches:
        cell = (batch["test"].to_numpy(), batch["position"].to_numpy())
        for view in views:
            distance = batch[f"{view}_distance"].fill_null(0).to_numpy()
            faults[view][cell] = distance >> 40
            values[view][cell] = np.where(
                distance >> 40, np.nan, batch[f"{view}_value"].to_numpy(zero_copy_only=False)
            )
            if view == "final":
                steps = (distance >> 20) & (2**20 - 1)
                stood = (distance >> 40 > 0) | ~np.isnan(values[view][cell])
                sampled[cell] = np.where(stood, np.where(steps & 1, steps >> 1, -(steps >> 1)), np.nan)

    names = [code + source.suffix for code in codes]
    found = [
        Measurements(
            {
                name: _column(row, kind, levels)
                for name, row, kind in zip(names, values[view], kinds, strict=True)
            },
            {name: row for name, row in zip(names, faults[view], strict=True) if row.any()},
        )
        for view in views
    ]
    return Linked(
        found[0], found[-1], dict(zip(names, sampled, strict=True)), dict(zip(names, kinds, strict=True))
    )


def _stretches(days: NDArray[np.datetime64], window: tuple[int, int]) -> Iterator[dict[str, Any]]:
    """A few runs of events, linked in turn to save memory, each with the times of the results that it can use."""
    count = min(MOST_STRETCHES, math.ceil(len(days) / EVENTS_A_STRETCH))
    for rows in np.array_split(np.arange(len(days)), count) if count else ():
        since, until = (
            (days[rows[[0, -1]]] + np.array([window[0], window[1] + 1])).astype("datetime64[s]").tolist()
        )
        yield {"first": int(rows[0]), "last": int(rows[-1]), "since": since, "until": until}


def _column(row: NDArray[np.float64], kind: Kind, levels: list[str]) -> Column:
    if kind.type == "number":
        return row
    column: pd.Categorical = categorical(levels, np.nan_to_num(row, nan=-1).astype(int))
    return column.remove_unused_categories()


def _codes(tables: Tables, source: NearestFeatures, needed: Collection[str]) -> list[str]:
    if source.codes is not None:
        table = tables.study.tables[source.nearest]
        return list(dict.fromkeys(filter(None, (code_name(code, table) for code in source.codes))))
    counts = tables.query(
        f"""select code, count(*) / sum(count(*)) over (partition by later), later
        from (select code, day > $last as later from {tables.raw(source.nearest)})
        where code is not null and later is not null
        group by code, later qualify later = min(later) over (partition by code)""",
        last=tables.study.split.develop[1],
    )
    wanted = set(map(fold, needed))
    return sorted(
        code for code, share, _ in counts if share >= RAREST_SHARE or fold(code + source.suffix) in wanted
    )
