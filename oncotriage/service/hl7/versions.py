"""Which versions of a test's results stand, by their statuses and times, and never by their order of arrival.

A result is an OBX-3 with its OBX-4, within its order.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime
from typing import NamedTuple

from oncotriage.cohorts.features.interface import PatientRow
from oncotriage.parsing.values import Note, is_readable, is_result, parse_value
from oncotriage.service.hl7.orders import Order, Orders
from oncotriage.service.hl7.reading import CORRECTED, FINAL, NARRATIVE, NUMERIC, PRELIMINARY, WITHDRAWN

Issued = tuple[datetime, datetime]  # when it was reported, and then when it was sent


class Version(NamedTuple):
    order: Order
    code: str
    sub_id: str
    message: str
    issued: Issued
    status: str
    sampled: str
    kind: str
    text: str  # as a cell of an extract
    unit: str
    comment: str
    note: int = Note.PLAIN  # what became of the text
    value: float | str = ""  # the same for texts that mean the same
    disputed: bool = False  # a correction, after which a different final result was issued

    @property
    def day(self) -> str:
        return self.sampled[:10]

    def days_from(self, day: date) -> int:
        return (date.fromisoformat(self.day) - day).days if self.sampled else 0

    def as_row(self, day: date) -> PatientRow:
        return PatientRow(self.days_from(day), self.sampled, self.value, self.note, self)

    @property
    def is_readable(self) -> bool:
        return is_readable(self.note)

    @property
    def is_result(self) -> bool:
        return is_result(self.note)

    @property
    def is_label(self) -> bool:
        return isinstance(self.value, str)

    @property
    def has_comment(self) -> bool:
        """The note of an open bound takes the place of a comment's, so its text is read again."""
        note = parse_value(self.text, ".").note if self.note == Note.OPEN_BOUND else self.note
        return note == Note.COMMENTED

    @property
    def is_remark(self) -> bool:
        """Whether it is words that, beside a value, would be a comment on it."""
        if self.kind in NARRATIVE:
            return self.is_label or self.has_comment or not self.is_readable
        return self.note == Note.NO_RESULT or (self.kind not in NUMERIC and not self.is_readable)


def by_order(versions: Sequence[Version], orders: Orders) -> Iterator[list[Version]]:
    """The versions under each code of each order."""
    named: dict[str, dict[Order, list[Version]]] = defaultdict(lambda: defaultdict(list))
    for version in versions:
        named[version.code][version.order].append(version)
    for of_code in named.values():
        for order in orders.distinct(of_code):
            yield [version for same in sorted(orders.same[order]) for version in of_code.get(same, ())]


def standing(versions: Sequence[Version], cancelled: Mapping[Order, Issued]) -> list[Version]:
    """Of one code in one order, the versions that nothing has replaced, withdrawn or cancelled."""
    live = [v for v in versions if v.order not in cancelled or v.issued > cancelled[v.order]]
    return [v for result in _results(live) for sample in _samples(result) for v in _current(sample)]


def _results(versions: list[Version]) -> Iterator[list[Version]]:
    """By sub-ID. A blank one is 1, unless a message has both."""
    blank, first = ({v.message for v in versions if v.sub_id == sub_id} for sub_id in ("", "1"))
    results = defaultdict(list)
    for version in versions:
        results[version.sub_id or ("" if blank & first else "1")].append(version)
    for result in results.values():
        kinds = _kinds_of_comment(result)
        yield [v for v in result if v.kind not in kinds]
        if kinds:
            yield [v for v in result if v.kind in kinds]


def _kinds_of_comment(result: list[Version]) -> set[str]:
    """Many senders give a value and its comment the same sub-ID, so that only their types tell them apart."""
    values = [v for v in result if v.is_readable and not v.is_remark]
    messages, is_final = {v.message for v in values}, any(v.status not in PRELIMINARY for v in values)
    beside = (v for v in result if v.message in messages or (is_final and v.status in FINAL))
    return {v.kind for v in beside if v.text and v.is_remark} - {v.kind for v in values}


def _samples(result: list[Version]) -> list[list[Version]]:
    """Final results of different days are of different samples, sent under one order.

    Any other version goes with the sample of its day. Failing that, its time was corrected or left out.
    """
    finals = [v for v in result if v.status in FINAL and v.text and v.sampled]
    if not finals:
        return [result]
    days, latest = list(dict.fromkeys(v.day for v in finals)), max(v.issued for v in finals)
    samples = defaultdict(list)
    for version in result:
        is_new = version.sampled and version.status in PRELIMINARY and version.issued > latest
        is_for_all = len(days) == 1 or (not version.sampled and version.status in WITHDRAWN)
        for day in days if is_for_all and not is_new and version.day not in days else [version.day]:
            samples[day].append(version)
    return list(samples.values())


def _current(versions: list[Version]) -> list[Version]:
    """The latest correction; else every final version, as none replaces another; else the latest preliminary."""
    withdrawals = [v for v in versions if v.status in WITHDRAWN]
    live = [v for v in versions if v.status not in WITHDRAWN and not any(_removes(w, v) for w in withdrawals)]
    finals = [v for v in live if v.status in FINAL and v.note != Note.BLANK]
    if current := _latest([v for v in live if v.status in CORRECTED]):
        current = _after_correction(current, finals)
    elif finals:
        current = finals
    else:
        current = _latest([v for v in live if v.status in PRELIMINARY and v.note != Note.BLANK])
        if current and any(v.status == "U" and v.issued >= current[0].issued for v in live):
            current = [v._replace(status="F") for v in current]
    # They are of one sample, so neither is to be preferred for its time.
    times = [v.sampled for v in current if v.sampled] or [
        v.sampled for v in _latest([v for v in versions if v.sampled])
    ]
    return [v._replace(sampled=min(times, default="")) for v in current]


def _after_correction(corrections: list[Version], finals: list[Version]) -> list[Version]:
    """A new final value cannot change a corrected one. Where the correction left none, the test was run again."""
    issued = corrections[0].issued
    known = {v.value for v in corrections} | {v.value for v in finals if v.issued <= issued}
    new = [v for v in finals if v.is_readable and v.value not in known]
    if new and not any(v.is_result for v in corrections):
        return new
    return [v._replace(disputed=bool(new)) for v in corrections]


def _removes(withdrawal: Version, version: Version) -> bool:
    """A message may withdraw a value, and give another in its place."""
    if withdrawal.message == version.message:
        return withdrawal.text == version.text
    return withdrawal.issued >= version.issued


def _latest(versions: list[Version]) -> list[Version]:
    last = max((v.issued for v in versions), default=None)
    return [v for v in versions if v.issued == last]
