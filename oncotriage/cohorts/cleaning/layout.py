"""What the study reads from one table."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from oncotriage.parsing.panels import companions
from oncotriage.schemas.settings.tables import Table
from oncotriage.schemas.study import Study
from oncotriage.vocabulary.code_systems import may_be_read
from oncotriage.vocabulary.labels import normalise, tidy


class FollowUpColumns(NamedTuple):
    """The columns of the cohort's table that bear on who is learnt from, and never on a score."""

    time: str | None = None
    followed_to: str | None = None
    died: str | None = None
    records_from: str | None = None
    opt_out: str | None = None
    time_unit: str = "days"
    horizon: int = 0  # with `followed_to`, whose blanks are judged by it

    @classmethod
    def of(cls, study: Study) -> "FollowUpColumns":
        outcome, records = study.outcome, study.cohort.prior_records
        rules = records.column if records else None, study.cohort.not_for_training
        unit, horizon = outcome.time_unit or "days", outcome.horizon if outcome.followed_to else 0
        return cls(outcome.time, outcome.followed_to, outcome.died, *rules, unit, horizon)

    @property
    def names(self) -> list[str]:
        return list(filter(None, [self.time, self.followed_to, self.died, self.records_from, self.opt_out]))


@dataclass(frozen=True)
class Layout:
    table: Table
    event_id: str | None = None
    group: str | None = None
    measured: tuple[str, ...] = ()
    wide: bool = False  # one column a test
    tests: tuple[str, ...] = ()  # the columns of a wide table that the study names
    timezone: str | None = None
    follow_up: FollowUpColumns = FollowUpColumns()  # noqa: RUF009

    @classmethod
    def of(cls, study: Study, name: str) -> "Layout":
        table, zone = study.tables[name], study.timezone
        if study.is_wide(name):
            codes = [code for use in study.uses if use.table == name for code in use.tests or ()]
            return cls(table, wide=True, tests=table.tests or (*codes, *table.rename), timezone=zone)
        if name != study.cohort.table:
            return cls(table, timezone=zone)
        if study.undated:
            table = table.model_copy(update={"date_origin": "entry"})
        wanted = [*study.column_features, *study.rule_columns, *study.outcome_columns, *study.carried_columns]
        wanted += study.formula_columns
        first_spelling = {normalise(column): column for column in reversed(wanted)}
        measured = tuple(dict.fromkeys(first_spelling[normalise(column)] for column in wanted))
        return cls(
            table,
            study.cohort.id,
            study.cohort.group,
            measured,
            timezone=zone,
            follow_up=FollowUpColumns.of(study),
        )

    @property
    def required(self) -> list[str]:
        roles = [*self.table.roles.values(), *self.table.code_columns, self.event_id, self.group]
        return list(dict.fromkeys(filter(None, roles)))

    @property
    def personal(self) -> list[str]:
        """The columns that a look-up may give."""
        return list(dict.fromkeys([*self.for_scoring, *self.follow_up.names]))

    @property
    def for_scoring(self) -> list[str]:
        return [*self.measured, *filter(None, [self.table.born, self.group])]

    def relabel(self, column: str) -> Mapping[str, str] | None:
        return next(
            (new for name, new in self.table.relabel.items() if normalise(name) == normalise(column)), None
        )


def code_name(code: str, table: Table) -> str | None:
    """A code in lower case, or the name that the study gives it. `NA` is sodium here, not a blank.

    What may be a Read code keeps its case, which matters, and the dots that show its system.
    """
    name = tidy(code).rstrip(".")
    name = name.removesuffix(".0") if name[:-2].isdigit() and table.value else name
    if name not in table.rename:
        if table.code_system in ("read", "ctv3"):
            return code.strip().rstrip(".") or None
        if table.code and not table.value and may_be_read(code):
            return code.strip()
    return table.rename.get(name, name) or None


def is_companion(header: str, columns: Iterable[str]) -> bool:
    """Whether a header is that of the units or signs of one of `columns`, as `hb_unit` is."""
    return any(normalise(header) in _companions(column) for column in columns)


@lru_cache(maxsize=4096)
def _companions(column: str) -> set[str]:
    return {normalise(name) for names in companions(column) for name in names}
