"""Whether the tables' patient identifiers meet."""

from oncotriage.cohorts.sql import literal
from oncotriage.cohorts.tables import Tables
from oncotriage.errors import UserError

ENOUGH_TO_LINK = 100_000  # rows of the smaller table


def refuse_lost_zeros(tables: Tables) -> None:
    """Refuse identifiers that differ only in leading zeros: they are one patient, or two, and nothing says which."""
    names = list(tables.files)
    if all(tables.study.tables[name].id_length for name in names):
        return
    padded = "patient >= '0' and patient < '1' and regexp_full_match(patient, '[0-9]+')"
    if not any(tables.query(f"select 1 from {tables.raw(name)} where {padded} limit 1") for name in names):
        return
    patients = " union ".join(
        f"select distinct patient, {literal(name)} as source from {tables.raw(name)}" for name in names
    )
    found = tables.query(f"""
        select count(*), mode(longest), mode(shortened) from (
            select max(length(patient)) as longest, arg_min(source, length(patient)) as shortened
            from ({patients}) where regexp_full_match(patient, '[0-9]+')
            group by ltrim(patient, '0') having min(patient) <> max(patient))""")
    count, length, table = found[0]
    if count:
        raise UserError(
            f"{count:,} patient identifiers in the table {table!r} seem to have lost their leading zeros, as a "
            f"spreadsheet does to them. Set `id_length: {length}` for that table to put them back, or `id_length: 1` "
            "for every table if the zeros really tell patients apart."
        )


def linked_share(tables: Tables, table: str) -> float:
    """The share of patients in common with the cohort's table, out of the table with fewer."""
    names = (table, tables.study.cohort.table)
    rows = min(tables.query(f"select count(*) from {tables.raw(name)}")[0][0] for name in names)
    sampled = f"hash(patient) % {rows // ENOUGH_TO_LINK + 1} = 0"  # the same patients in both
    own, cohort = (f"(select distinct patient from {tables.raw(name)} where {sampled})" for name in names)
    ((shared, fewer),) = tables.query(f"""
        select count(*) filter (a.patient = b.patient), least(count(a.patient), count(b.patient))
        from {own} a full join {cohort} b on a.patient = b.patient""")
    return float(shared / fewer) if fewer else 0.0
