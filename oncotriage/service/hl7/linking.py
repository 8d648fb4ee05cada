"""A patient's observations as a row for each referral, by the rule that links extracts."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property, lru_cache

from oncotriage.schemas.labels import SEX_COLUMNS, categorical, fold
from oncotriage.schemas.measurements import replacement
from oncotriage.schemas.readings import read_values
from oncotriage.schemas.values import FIRST_FAULT, FIRST_MISSING, Note
from oncotriage.service.hl7.fields import moment
from oncotriage.service.hl7.reading import BORN, CORRECTED, ORDER, PRELIMINARY, SEX, WITHDRAWN
from oncotriage.service.scorer import Row, Scorer
from oncotriage.storage.lab_messages import Observation

Noted = tuple[Observation, int]  # with what became of its value


@dataclass(frozen=True)
class Linked:
    row: Row
    preliminary: bool  # whether it rests on a result that is not final
    order: Observation


@dataclass(frozen=True)
class _Plan:
    names: dict[str, list[str]]  # for a folded code, the features, group or date that it gives
    windows: dict[str, tuple[int, int]]  # for features that any of the patient's results can supply


@lru_cache(maxsize=8)
def _plan(scorer: Scorer) -> _Plan:
    study, names, windows = scorer.study, defaultdict(list), {}
    codes = list(scorer.names.items())
    if scorer.date_column:
        codes.append((fold(scorer.date_column), scorer.date_column))
    for name, feature in scorer.features.items():
        for source in study.nearest_features if study and name not in study.column_features else ():
            if study and name == feature.code + source.suffix and name not in windows:
                windows[name], local = source.days, study.tables[source.nearest].rename | study.service.codes
                codes += [
                    (fold(c), name) for c, own in [(feature.code,) * 2, *local.items()] if own == feature.code
                ]
    for code, name in dict.fromkeys(codes):
        names[code].append(name)
    return _Plan(dict(names), windows)


class History:
    """What stands of one patient's observations, for one model."""

    def __init__(self, observations: Sequence[Observation], scorer: Scorer) -> None:
        self._scorer, self._plan = scorer, _plan(scorer)
        self._observations = sorted(observations, key=lambda own: own.known)  # and then as they arrived
        self._orders: dict[str, list[Observation]] = defaultdict(list)
        for own in self._observations:
            if own.code == ORDER:
                self._orders[own.referral].append(own)

    @property
    def referrals(self) -> list[str]:
        return list(self._orders)

    def _names(self, own: Observation) -> list[str]:
        names = self._plan.names
        return names.get(_folded(own.code)) or names.get(_folded(own.other_code)) or []

    def unused(self, message: str) -> list[str]:
        """The codes of a message's results that the model has no use for."""
        sent = (
            own for own in self._observations if own.message == message and own.code not in (ORDER, BORN, SEX)
        )
        return list(dict.fromkeys(own.code for own in sent if own.code and not self._names(own)))

    def undated(self) -> bool:
        """Whether a result cannot be placed in its window."""
        return any(
            own.text and not own.sampled and own.status not in WITHDRAWN | CORRECTED
            for own in self._observations
            if self._plan.windows.keys() & self._names(own)
        )

    @cached_property
    def _standing(self) -> dict[str, list[Noted]]:
        found = [(name, own) for own in self._observations for name in self._names(own)]
        cancelled = [own for orders in self._orders.values() for own in orders if own.status in WITHDRAWN]
        place = {id(own): number for number, own in enumerate(self._observations)}
        versions: dict[str, list[Noted]] = defaultdict(list)
        for (name, own), note in zip(found, self._notes(found), strict=True):
            is_result = name not in (self._scorer.group, self._scorer.date_column) and own.sampled
            if is_result and any(
                _cancels(order, own) and place[id(order)] > place[id(own)] for order in cancelled
            ):
                own = own._replace(status="X")
            versions[name].append((own, note))
        return {name: _standing(own, name in self._plan.windows) for name, own in versions.items()}

    def _notes(self, found: list[tuple[str, Observation]]) -> list[int]:
        notes: list[int] = [Note.PLAIN if own.text else Note.BLANK for _, own in found]
        for features in self._scorer.numbers_by_table:
            numeric = {feature.name: feature for feature in features}
            cells = {n: (numeric[name], own) for n, (name, own) in enumerate(found) if name in numeric}
            readings = read_values(
                categorical([feature.code for feature, _ in cells.values()]),
                categorical(
                    [replacement(own.text, f.relabel) if f.relabel else own.text for f, own in cells.values()]
                ),
                features[0].rules,
                categorical([own.unit for _, own in cells.values()]),
            )
            for number, note in zip(cells, readings.note.tolist(), strict=True):
                notes[number] = note
        return notes

    def _said(self, code: str) -> str:
        return next((own.text for own in reversed(self._observations) if own.code == code and own.text), "")

    def _of_referral(self, name: str | None, referral: str) -> list[Noted]:
        return [noted for noted in self._standing.get(name or "", []) if noted[0].referral == referral]

    def link(self, referral: str) -> Linked:
        """Its date is the one stated for it, or else its first sample's."""
        scorer, orders = self._scorer, self._orders[referral]
        results = [own.sampled for own in self._observations if own.referral == referral and own.sampled]
        day = date.fromisoformat(min(results, default=orders[0].known)[:10])
        row, preliminary = Row(referral=referral, day=day), False
        if stated := self._of_referral(scorer.date_column, referral):
            if given := moment(stated[-1][0].text.replace("-", "", 2)):
                row.day = day = given.date()
            else:
                row.refusal = f"{scorer.date_column}: not a date"
        for name in dict.fromkeys([*scorer.features, *filter(None, [scorer.group])]):
            if window := self._plan.windows.get(name):
                first, last = window
                near = [
                    n
                    for n in self._standing.get(name, [])
                    if n[0].sampled and first <= _days(n[0], day) <= last
                ]
            else:
                near = self._of_referral(name, referral)[::-1]
            if chosen := _last_said(near) if name == scorer.group else _nearest(near, day):
                row.cells[name], preliminary = chosen.text, preliminary or chosen.status in PRELIMINARY
                row.units |= {name: chosen.unit} if chosen.unit else {}
                row.sampled |= {name: date.fromisoformat(chosen.sampled[:10])} if chosen.sampled else {}
            elif personal := self._personal(name, day):
                row.cells[name] = personal
        return Linked(row, preliminary, orders[-1])

    def _personal(self, name: str, day: date) -> str:
        if _folded(name) in SEX_COLUMNS:
            return self._said(SEX)
        if _folded(name) != "age" or not (born := moment(self._said(BORN))):
            return ""
        return str(day.year - born.year - ((day.month, day.day) < (born.month, born.day)))


_folded = lru_cache(maxsize=4096)(fold)


def _cancels(order: Observation, result: Observation) -> bool:
    """A cancelled order takes its panel's results with it. A part of the panel's name that it omits is any."""
    parts = zip(order.panel.split("^", 1), result.panel.split("^", 1), strict=True)
    return order.referral == result.referral and all(
        not own or not other or own == other for own, other in parts
    )


def _standing(versions: Iterable[Noted], shared: bool) -> list[Noted]:
    """Of one test's versions, oldest first, those that nothing later has replaced or withdrawn.

    A sample is known by its time, and also by its referral unless referrals share the test's results.
    """
    kept: list[Noted] = []
    for new, note in versions:
        withdrawn = new.status in WITHDRAWN or "cancel" in new.text.lower()
        overrules = withdrawn or new.status in CORRECTED
        if note == Note.BLANK and not overrules and new.status != "U":
            continue
        same = [
            (old, its)
            for old, its in kept
            if old.sampled == new.sampled and (shared or old.referral == new.referral)
        ] or [  # its time was corrected too, or left out
            (old, its)
            for old, its in kept
            if _cancels(new, old) and (overrules or old.status in PRELIMINARY or new.status == "U")
        ]
        settled = [its for old, its in same if old.status not in PRELIMINARY]
        if settled and new.status in PRELIMINARY:
            continue
        if not overrules and note >= FIRST_MISSING and any(its < FIRST_MISSING for its in settled):
            continue  # a comment under the test's own code
        if same and note == Note.BLANK and not overrules:  # made final without being sent again
            new, note = same[-1][0]._replace(status="F"), same[-1][1]
        new = new if new.sampled or not same else new._replace(sampled=same[-1][0].sampled)
        kept = [noted for noted in kept if noted not in same]
        kept.append((new._replace(text=""), Note.BLANK) if withdrawn else (new, note))
    return [(own, note) for own, note in kept if note < FIRST_MISSING or note >= FIRST_FAULT]


def _days(own: Observation, day: date) -> int:
    return (date.fromisoformat(own.sampled[:10]) - day).days if own.sampled else 0


def _nearest(near: list[Noted], day: date) -> Observation | None:
    """A usable result before a faulty one; then the nearest; then the earlier."""
    ranked = sorted(
        near, key=lambda noted: (noted[1] >= FIRST_FAULT, abs(_days(noted[0], day)), noted[0].sampled)
    )
    return ranked[0][0] if ranked else None


def _last_said(near: list[Noted]) -> Observation | None:
    return near[0][0] if near else None


def to_answer(observations: Sequence[Observation], message: str, scorer: Scorer) -> list[tuple[Linked, bool]]:
    """The referrals that a message names or changes, each with whether an earlier message had led to an answer.

    Where the model needs a group, an order that states none only brings results for the patient's referrals.
    """
    earlier = [own for own in observations if own.message != message]
    now, before = History(observations, scorer), History(earlier, scorer)
    named = {own.referral for own in observations if own.message == message}
    linked = {referral: now.link(referral) for referral in now.referrals}
    due = [
        referral
        for referral, own in linked.items()
        if (not scorer.needs_group or scorer.group in own.row.cells or _had_group(before, referral, scorer))
        and (referral in named or _differs(own, before.link(referral)))
    ] or [referral for referral in linked if referral in named]
    for referral in due:
        linked[referral].row.ignored = now.unused(message)
    return [(linked[referral], referral in before.referrals) for referral in due]


def _had_group(history: History, referral: str, scorer: Scorer) -> bool:
    return referral in history.referrals and scorer.group in history.link(referral).row.cells


def _differs(one: Linked, other: Linked) -> bool:
    return (one.row, one.preliminary) != (other.row, other.preliminary)
