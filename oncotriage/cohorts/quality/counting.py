"""What became of every line that was read."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from oncotriage.cohorts.cleaning.follow_up import BLANK_ADVICE, ENDED_EARLY, LEFT_BLANK
from oncotriage.cohorts.cleaning.rows import WITHDRAWN
from oncotriage.cohorts.sql import identifier, literal
from oncotriage.cohorts.tables import CleanedFile, Tables
from oncotriage.errors import UserError
from oncotriage.parsing.measurements import SMALLEST_COUNT
from oncotriage.parsing.values import COLUMN_DOUBTS, FIRST_FAULT, FIRST_MISSING, Note
from oncotriage.schemas.study import Study
from oncotriage.vocabulary.catalogue import find_analyte
from oncotriage.vocabulary.labels import SEX_COLUMNS, normalise
from oncotriage.vocabulary.units import unit_key

ALWAYS_TOLERATED = 10  # faulty rows, unless the study sets `max_rejected`
OTHER_TESTS = "other tests"
_REPLACED, _SEX_UNKNOWN = "replaced by another line", "stated to be unknown"
_NOT_FAULTS = {
    WITHDRAWN,
    ENDED_EARLY,
    _REPLACED,
    _SEX_UNKNOWN,
    Note.BLANK.text,
    Note.NO_RESULT.text,
    Note.ZERO.text,
}
_ADVICE = {note.text: advice for note, advice in COLUMN_DOUBTS.items()} | {LEFT_BLANK: BLANK_ADVICE}
_ACCEPTED, _DUPLICATE, _REJECTED = range(3)


@dataclass
class TableCount:
    """lines = header + passed_over + read, and read = accepted + rejected + duplicates.

    A line with several results or codes is accepted if any of them is. The others are under `blanked`.
    """

    files: int
    lines: int = 0
    header: int = 0
    passed_over: int = 0
    read: int = 0
    accepted: int = 0
    rejected: int = 0
    duplicates: int = 0  # repeats, and versions that a later one replaced
    entries: int = 0  # the rows read, with one for each result or code of a line that has several
    faulty: int = 0  # entries rejected for a fault, not for having no result; or accepted with a faulty cell
    why_passed_over: dict[str, int] = field(default_factory=dict)
    reasons: dict[str, int] = field(default_factory=dict)  # of the rejected rows
    blanked: dict[str, int] = field(default_factory=dict)  # cells of rows that were otherwise used
    repairs: dict[str, int] = field(default_factory=dict)
    filled: dict[str, int] = field(default_factory=dict)  # the cells of each test or number column
    encodings: dict[str, int] = field(default_factory=dict)  # files
    columns: dict[str, dict[str, str]] = field(default_factory=dict)  # how each column or test was understood
    not_read: list[str] = field(default_factory=list)  # of a table with one column a test
    changes: dict[str, int] = field(default_factory=dict)  # made to the files' text and dates

    def __add__(self, other: "TableCount") -> "TableCount":
        """With the count of other rows of the same files."""
        numbers = ("read", "accepted", "rejected", "duplicates", "entries", "faulty")
        sums = {name: getattr(self, name) + getattr(other, name) for name in numbers}
        for name in ("reasons", "blanked", "repairs", "filled"):
            sums[name] = dict((Counter(getattr(self, name)) + Counter(getattr(other, name))).most_common())
        return replace(self, **sums)


def count_rows(tables: Tables, table: str) -> TableCount:
    count, results = _count_files(tables.files[table]), tables.study.has_results(table)
    reasons, blanked, repairs, filled = (Counter[str]() for _ in range(4))
    fate = f"case when problem is not null then {_REJECTED} when until is null then {_ACCEPTED} else {_DUPLICATE} end"
    of_line = "fate as line_fate, true as leads"
    if _is_reshaped(tables.study, table):
        line = "over (partition by file, sheet, row)"
        of_line = f"min(fate) {line} as line_fate, serial = min(serial) {line} as leads"
    found = tables.query(f"""
        select {"code, note" if results else "null as code, 0 as note"}, problem, fate, line_fate, leads, count(*)
        from (select *, {of_line} from (select *, {fate} as fate from {tables.rows(table)})) group by all""")
    # A rare code is not named: in a row that slipped, it may be anything. A wide table's codes are its headers.
    usable = Counter[str]()
    for code, _, problem, *_, rows in found:
        usable[code] += 0 if problem else rows
    lines, wide = Counter[int](), tables.study.is_wide(table)
    for code, note, problem, fate, line_fate, leads, rows in found:
        named = code and (wide or find_analyte(code) or usable[code] >= SMALLEST_COUNT)
        name = code if named else OTHER_TESTS if results else "codes"
        of_cell = results and problem == Note(note).text
        lines[line_fate] += rows if leads else 0
        count.entries += rows
        count.faulty += rows if problem and problem not in _NOT_FAULTS else 0
        filled[name] += rows if results and note != Note.BLANK else 0
        if line_fate == _REJECTED and leads:
            reasons[f"{name}: {problem}" if of_cell else problem] += rows
        elif fate != line_fate or (of_cell and note != Note.BLANK):
            blanked[f"{name}: {problem or _REPLACED}"] += rows
        elif fate == _ACCEPTED and Note.PLAIN < note < FIRST_MISSING:
            repairs[f"{name}: {Note(note).text}"] += rows
    count.accepted, count.duplicates, count.rejected = lines[_ACCEPTED], lines[_DUPLICATE], lines[_REJECTED]
    count.read = lines.total()
    if table == tables.study.cohort.table:
        count.faulty += _count_cells(tables, blanked, repairs, filled)
        for reason, rows in tables.query(
            f"select reason, count(*) from ({_lost_follow_up(tables)}) group by 1"
        ):
            blanked[reason] += rows
            count.faulty += 0 if reason.split(": ")[-1] in _NOT_FAULTS else rows
    count.reasons, count.blanked, count.repairs, count.filled = (
        dict((+counter).most_common()) for counter in (reasons, blanked, repairs, filled)
    )
    return count


def _is_reshaped(study: Study, table: str) -> bool:
    return study.is_wide(table) or len(study.tables[table].code_columns) > 1


def _count_files(files: Sequence[CleanedFile]) -> TableCount:
    sources = [file.facts.source for file in files]
    encodings = dict.fromkeys(
        (file.name, file.facts.source.encoding) for file in files
    )  # a long file has pieces
    passed_over = sum((Counter(source.passed_over) for source in sources), Counter[str]())
    verdicts: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for file in files:
        for column, verdict in file.facts.verdicts.items():
            for aspect, found in verdict.items():
                verdicts[column][aspect].update(found.split(" and "))
    return TableCount(
        len({file.name for file in files}),
        lines=sum(source.lines for source in sources),
        header=sum(source.header for source in sources),
        passed_over=passed_over.total(),
        why_passed_over=dict(passed_over.most_common()),
        encodings=dict(Counter(encoding for _, encoding in encodings if encoding)),
        columns={
            column: {aspect: " and ".join(sorted(found)) for aspect, found in verdict.items()}
            for column, verdict in verdicts.items()
        },
        not_read=list(dict.fromkeys(column for file in files for column in file.facts.not_read)),
        changes=dict(sum((Counter(file.facts.changes) for file in files), Counter[str]())),
    )


def note_text(study: Study, column: str, note: Note) -> str:
    """What became of a cell of the cohort's table, in words that suit its column."""
    if normalise(column) == "age" and study.cohort_table.born and note == Note.NOT_A_NUMBER:
        return "the date of birth cannot be read"
    if normalise(column) in SEX_COLUMNS:
        return {Note.NO_RESULT: _SEX_UNKNOWN, Note.NOT_A_NUMBER: "not understood"}.get(note, note.text)
    return note.text


def _cell_notes(tables: Tables) -> dict[str, str]:
    """SQL for the note on each column of the cohort's table that can lose a cell: the numbers, and sex."""
    notes = {}
    for name, kind in tables.kinds(tables.study.cohort.table).items():
        note, unit, label = (identifier(f"{part}:{name}") for part in ("note", "unit", "label"))
        if kind.type == "number" and find_analyte(name):
            notes[name] = note
        elif kind.type == "number":
            foreign = f"{note} < {FIRST_MISSING:d} and {unit} <> {literal(unit_key(kind.unit or ''))}"
            notes[name] = f"case when {foreign} then {Note.WRONG_UNIT:d} else {note} end"
        elif normalise(name) in SEX_COLUMNS:
            notes[name] = f"""case when {label} is not null then {Note.PLAIN:d}
                when {note} in ({Note.BLANK:d}, {Note.NO_RESULT:d}) then {note} else {Note.NOT_A_NUMBER:d} end"""
    return notes


def _count_cells(tables: Tables, blanked: Counter[str], repairs: Counter[str], filled: Counter[str]) -> int:
    """Count the cells of the accepted rows of the cohort's table. Gives the number of rows with a faulty one."""
    if not (notes := _cell_notes(tables)):
        return 0
    ((faulty, *histograms),) = tables.query(f"""
        select count(*) filter (greatest({", ".join(notes.values())}) >= {FIRST_FAULT:d}),
            {", ".join(f"histogram({note})" for note in notes.values())}
        from {tables.rows(tables.study.cohort.table)} where problem is null and until is null""")
    for name, histogram in zip(notes, histograms, strict=True):
        for note, cells in (histogram or {}).items():
            filled[name] += 0 if note == Note.BLANK else cells
            if note not in (Note.PLAIN, Note.BLANK):
                why = f"{name}: {note_text(tables.study, name, Note(note))}"
                (repairs if note < FIRST_MISSING else blanked)[why] = cells
    return int(faulty)


def _lost_follow_up(tables: Tables) -> str:
    """SQL for the accepted rows of the cohort's table whose follow-up cannot be used."""
    reason = "follow_up_fault::varchar" if tables.study.outcome.has_follow_up else "null::varchar"
    return f"""select file, sheet, row, {reason} as reason from {tables.rows(tables.study.cohort.table)}
        where problem is null and until is null and reason is not null"""


def set_aside(tables: Tables, table: str) -> pd.DataFrame:
    """The file, sheet, row and reason of each rejected row and each faulty cell. No value is copied."""
    study, rows, place = tables.study, tables.rows(table), "file, sheet, row"
    reason, distinct = "problem", "distinct" if _is_reshaped(study, table) else ""
    if study.is_wide(table):
        of_cells = ", ".join(literal(note.text) for note in Note if note > Note.BLANK)
        reason = f"case when problem in ({of_cells}) then code || ': ' || problem else problem end"
    selects = [f"select {distinct} {place}, {reason} as reason from {rows} where problem is not null"]
    if table == study.cohort.table:
        selects.append(
            f"select {place}, reason || ' (outcome left unknown)' from ({_lost_follow_up(tables)})"
        )
    if table == study.cohort.table and (notes := _cell_notes(tables)):

        def why(name: str) -> str:
            lost = (note for note in Note if note > Note.BLANK)
            texts = (f"when {n:d} then {literal(f'{name}: {note_text(study, name, n)}')}" for n in lost)
            return f"case {notes[name]} {' '.join(texts)} end"

        selects.append(f"""
            select {place}, unnest(list_filter([{", ".join(map(why, notes))}], lambda r: r is not null))
                || ' (cell left blank)'
            from {rows} where problem is null and greatest({", ".join(notes.values())}) > {Note.BLANK:d}""")
    found = tables.frame(f"select * from ({' union all '.join(selects)}) order by all")
    return found.assign(file=[tables.files[table][number].name for number in found["file"].tolist()])


def too_many_faults(tables: Tables, table: str, count: TableCount) -> UserError | None:
    settings = tables.study.tables[table]
    tolerated = 0 if "max_rejected" in settings.model_fields_set else ALWAYS_TOLERATED
    if count.faulty <= max(tolerated, settings.max_rejected * count.entries):
        return None
    faults = {
        why: n
        for why, n in (Counter(count.reasons) + Counter(count.blanked)).items()
        if why.split(": ")[-1] not in _NOT_FAULTS or why.endswith(": blank")
    }
    commonest = max(faults, key=lambda why: faults[why])
    entries = "entries" if _is_reshaped(tables.study, table) else "rows"
    return UserError(
        f"{count.faulty:,} of the {count.entries:,} {entries} of the table {table!r} ({settings.origin}) "
        f"are faulty, past its `max_rejected` of {settings.max_rejected:.0%}. The commonest fault is "
        f'"{commonest}" ({faults[commonest]:,}). {_ADVICE.get(commonest.split(": ")[-1], "")}'.strip()
    )
