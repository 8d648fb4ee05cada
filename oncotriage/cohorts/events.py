"""Features from dated, coded events: a finding, its episodes, its persistence, or a fall in a value."""

import re

import numpy as np

from oncotriage.cohorts.nearest import Linked
from oncotriage.cohorts.sql import literal
from oncotriage.cohorts.tables import Tables, stood_on
from oncotriage.schemas.codes import matching_cells
from oncotriage.schemas.event_features import EventFeature, Events
from oncotriage.schemas.measurements import Kind, Measurements

_SNOMED_ID = re.compile(r"[1-9]\d{5,17}")  # these have no hierarchy in their digits

# Each reads `seen`: one row for each index event and day with a matching event.
_QUERIES = {
    "any": "select distinct position, 1 from seen",
    "episodes": """
        select position, count(*) filter (gap is null or gap >= {feature.gap_days})
        from (select position, day - lag(day) over (partition by position order by day) as gap from seen)
        group by position""",
    "pair": """
        select distinct position, 1 from seen a join seen b using (position)
        where b.day - a.day between {feature.apart[0]} and {feature.apart[1]}""",
    "percent_fall": """
        select position, round(100 * (1 - last_two[1] / last_two[2]), 9)
        from (select position, max_by(value, day, 2) as last_two from seen
            group by position having count(*) > 1)""",
}


def link_events(tables: Tables, feature: EventFeature, events: int) -> Linked:
    """The feature for the `events` rows of the relation `index_events`."""
    valued = feature.kind == "percent_fall"
    sources = " union all ".join(_in_window(tables, feature, source, valued) for source in feature.sources)
    found = tables.arrow(f"""
        with seen as (select position, day, median(value) as value from ({sources}) group by all)
        {_QUERIES[feature.kind].format(feature=feature)}""")
    values = np.full(events, np.nan if valued else 0.0)
    values[found.column(0).to_numpy()] = found.column(1).to_numpy()
    measured = Measurements({feature.name: values}, {})
    return Linked(measured, measured, {}, {feature.name: Kind()})


def _in_window(tables: Tables, feature: EventFeature, source: Events, valued: bool) -> str:
    codes = ", ".join(map(literal, _matching_codes(tables, source))) or "null"
    look_back = source.new_after_days or 0
    gap = "r.day - lag(r.day) over (partition by e.position order by r.day)" if look_back else "null"
    return f"""(
        select position, day, value from (
            select e.position, r.day, {"r.value" if valued else "1.0"} as value, r.day - e.day as offset_days,
                {gap} as gap
            from {tables.rows(source.table)} r join index_events e using (patient)
            where r.code in ({codes}) and r.problem is null and {stood_on("e.day")}
                and offset_days between {feature.days[0] - look_back} and {feature.days[1]})
        where offset_days >= {feature.days[0]} and value > 0 and (gap is null or gap > {look_back}))"""


def _matching_codes(tables: Tables, source: Events) -> list[str]:
    query = f"select distinct code from {tables.raw(source.table)} where code is not null"
    cells = [code for (code,) in tables.query(query)]
    exact, exact_excluded = (
        set(filter(_SNOMED_ID.fullmatch, codes)) for codes in (source.codes, source.exclude)
    )
    by_prefix = matching_cells(cells, {*source.codes} - exact, {*source.exclude} - exact_excluded)
    return sorted({*by_prefix, *exact} - exact_excluded)
