"""Laboratory values as they are written: `<5`, `12.6 g/dL`, `1,5`, `haemolysed`."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal
from enum import IntEnum
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from oncotriage.errors import UserError
from oncotriage.parsing import comments
from oncotriage.parsing.bounds import SIDES, is_at, just_past
from oncotriage.stats.arrays import Flags, Floats
from oncotriage.vocabulary.labels import BLANKS, tidy

DecimalMark = Literal[".", ","]
FoundMark = DecimalMark | Literal["unclear"]
LONGEST_CELL = 400  # characters


class Note(IntEnum):
    """What became of a value. The numbers are stored, and ordered: usable, then missing, then faulty."""

    PLAIN = 0
    CENSORED = 1
    CONVERTED = 2
    UNIT_RECOGNISED = 3
    COMMENTED = 4
    FROM_PERCENTAGE = 5
    INFANT = 6
    OPEN_BOUND = 7
    BLANK = 10
    NO_RESULT = 11
    ZERO = 12
    NOT_A_NUMBER = 20
    UNCLEAR_SEPARATOR = 21
    WRONG_UNIT = 22
    UNCLEAR_UNIT = 23
    IMPOSSIBLE = 24
    VOIDED = 25
    REJECTED_ROW = 26
    DOUBTFUL = 27
    ELSEWHERE = 28
    NO_ANALYSER = 29
    SUSPECTED_CODE = 30
    SUSPECTED_PERCENTAGE = 31
    NO_WHOLE = 32
    UNCLEAR_SIGN = 33
    UNDEFINED = 34
    ONLY_A_BOUND = 35

    @property
    def text(self) -> str:
        return _NOTE_TEXT[self]


# Plain numbers, as NumPy takes several times as long to compare an array with a member of an enum.
FIRST_MISSING, FIRST_FAULT = Note.BLANK.value, Note.NOT_A_NUMBER.value
ONLY_WORDS = (Note.NOT_A_NUMBER, Note.ELSEWHERE)  # as in a comment under the test's own code
_NOTE_TEXT = {
    Note.PLAIN: "read as written",
    Note.CENSORED: "beyond the reporting limit",
    Note.CONVERTED: "converted from its stated unit",
    Note.UNIT_RECOGNISED: "converted from the only unit that it can be in",
    Note.COMMENTED: "came with a comment",
    Note.FROM_PERCENTAGE: "converted from a percentage of the white cells",
    Note.INFANT: "the code for an infant, read as 0 years",
    Note.OPEN_BOUND: "a bound that allows a result past a limit",
    Note.BLANK: "blank",
    Note.NO_RESULT: "no result",
    Note.ZERO: "zero, which stands for no value",
    Note.NOT_A_NUMBER: "not a number",
    Note.UNCLEAR_SEPARATOR: "unclear decimal mark",
    Note.WRONG_UNIT: "unit not known for this test",
    Note.UNCLEAR_UNIT: "unclear unit",
    Note.IMPOSSIBLE: "impossible value",
    Note.VOIDED: "the laboratory calls it unreliable",
    Note.REJECTED_ROW: "a result is in a row that cannot be read",
    Note.DOUBTFUL: "marked as doubtful",
    Note.ELSEWHERE: "the result is in a comment or report",
    Note.NO_ANALYSER: "in ng/mL, with no analyser named",
    Note.SUSPECTED_CODE: "looks like a code for a missing value",
    Note.SUSPECTED_PERCENTAGE: "too high for the white cell count, so perhaps a percentage",
    Note.NO_WHOLE: "a percentage, with no white cell count to convert it",
    Note.UNCLEAR_SIGN: "unclear sign",
    Note.UNDEFINED: "its formula has no value for these inputs",
    Note.ONLY_A_BOUND: "only an upper bound, which allows a critical result",
}
# The faults that a setting of the table settles, each with the advice that names it.
COLUMN_DOUBTS = {
    Note.UNCLEAR_SEPARATOR: "Set the table's `decimal`.",
    Note.UNCLEAR_UNIT: "State the unit under the table's `units`.",
    Note.WRONG_UNIT: "Give the unit's factor under the table's `unit_factors`.",
    Note.NO_ANALYSER: "Set the table's `fit_analyser`, or write the unit as `ng/mL OC-Sensor` or `ng/mL HM-JACKarc`.",
    Note.SUSPECTED_CODE: "List the column's codes under the table's `missing_codes`, or `[]` if it has none.",
    Note.SUSPECTED_PERCENTAGE: "State the unit, `%` or `10^9/L`, under the table's `units`.",
    Note.UNCLEAR_SIGN: "Map the sign column's labels to `<`, `>` and `=` with the table's `relabel`.",
}


def is_readable(note: int) -> bool:
    return note < FIRST_MISSING


def is_result(note: int) -> bool:
    """Readable or not, as against a blank, `haemolysed` and the like."""
    return is_readable(note) or note >= FIRST_FAULT


class ParsedValue(NamedTuple):
    number: float
    note: Note
    sign: str = ""  # <, <=, > or >=, for a result beyond a limit
    unit: str | None = None

    @property
    def comparable(self) -> float:
        """The number, or for a bound one just past it."""
        return float(just_past(self.number, SIDES[self.sign]))


_SIGN_SPELLINGS = {
    "<=": "<=|=<|< =|≤|⩽|le|less than or equal to|up to|at most",
    ">=": ">=|=>|> =|≥|⩾|ge|greater than or equal to|more than or equal to|at least",
    "<": "<|&lt;|lt|less than|fewer than|lower than|below|under",
    ">": ">|&gt;|gt|greater than|more than|higher than|above|over",
    "": "=|eq|equals|equal to|equal",
}
SIGNS = {word: sign for sign, words in _SIGN_SPELLINGS.items() for word in words.split("|")}
_SIGNS_AFTER = {"or more": ">=", "or above": ">=", "or over": ">=", "or less": "<=", "or below": "<="}
_VALUE = re.compile(
    rf"['*]?(?P<sign>{'|'.join(SIGNS)})? ?"
    r"(?P<number>[+-]?(?:\d{1,3}(?:[ ']\d{3})+(?!\d|/l)(?:[.,]\d+)?|[\d.,]*\d))"
    r"(?P<exponent>e[+-]?\d{1,3}(?![\d/]))?"
    rf"(?: (?P<after>{'|'.join(_SIGNS_AFTER)})\b)?(?P<rest>.*)",
    re.ASCII,
)
_DOUBTFUL = re.compile(r"(?:\?+|query) ?[<>]?[\d.]|[\d.,]+ ?\(?\?+\)?$")
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(?:\{mark}\d{{3}})+") for mark in ".,"}
_THOUSANDS = r"(?:^|[^\d.,])[1-9]\d{0,2}%s\d{3}(?:$|[^\d.,])"  # could be a decimal or a thousand


def _to_float(number: str, decimal: FoundMark | None) -> float | Note:
    number = number.replace(" ", "").replace("'", "")
    marks = [character for character in number if character in ".,"]
    if not marks:
        return float(number)
    last = marks[-1]
    if _GROUPED[last].fullmatch(number) and (len(marks) > 1 or last != (decimal or ".")):
        is_clear = len(marks) > 1 or decimal in (".", ",")
        return float(number.replace(last, "")) if is_clear else Note.UNCLEAR_SEPARATOR
    whole, fraction = number.rsplit(last, 1)
    if len(marks) > 1 and (marks[0] == last or not _GROUPED[marks[0]].fullmatch(whole)):
        return Note.NOT_A_NUMBER
    return float(f"{whole.replace(marks[0], '')}.{fraction}")


@lru_cache(maxsize=65536)
def parse_value(text: str, decimal: FoundMark | None = None) -> ParsedValue:
    """Read one cell. `decimal` settles `1,234`; without it such a cell is unclear, and `1.234` is a decimal."""
    cell = tidy(text).replace("\u2212", "-")
    if cell in BLANKS:
        return ParsedValue(math.nan, Note.BLANK)
    if len(cell) > LONGEST_CELL:
        return ParsedValue(math.nan, Note.NOT_A_NUMBER)
    if _DOUBTFUL.match(cell):
        return ParsedValue(math.nan, Note.DOUBTFUL)
    if not (match := _VALUE.fullmatch(cell)):
        return ParsedValue(math.nan, _why_no_number(cell))
    if not (rest := comments.unit_and_comment(match["rest"])):
        return ParsedValue(math.nan, Note.NOT_A_NUMBER)
    unit, comment = rest
    if comment and comments.voids(comment):
        return ParsedValue(math.nan, Note.VOIDED)
    if comment and comments.holds_a_number(comment):
        return ParsedValue(math.nan, Note.NOT_A_NUMBER)
    number = _to_float(match["number"], decimal)
    if isinstance(number, Note):
        return ParsedValue(math.nan, number, unit=unit)
    if match["exponent"]:
        number = float(f"{Decimal(repr(number)):f}{match['exponent']}")
    if not math.isfinite(number):
        return ParsedValue(math.nan, Note.IMPOSSIBLE)
    sign = SIGNS.get(match["sign"]) or _SIGNS_AFTER.get(match["after"], "")
    return ParsedValue(
        number, Note.COMMENTED if comment else Note.CENSORED if sign else Note.PLAIN, sign, unit
    )


def _why_no_number(cell: str) -> Note:
    """Only a cell that plainly says that there is no result is an absence."""
    if comments.holds_a_number(cell):
        return Note.NOT_A_NUMBER
    if comments.NOT_TESTED.search(cell):
        return Note.NOT_A_NUMBER if comments.ALARMING.search(cell) else Note.NO_RESULT
    if comments.ELSEWHERE.search(cell):
        return Note.ELSEWHERE
    is_absent = comments.POOR_SAMPLE.search(cell) and not comments.ALARMING.search(cell)
    return Note.NO_RESULT if is_absent else Note.NOT_A_NUMBER


def find_decimal_mark(columns: Iterable[pd.Categorical], place: str) -> DecimalMark:
    """As `shown_decimal_mark`, but refuses a file that leaves it unclear."""
    mark = shown_decimal_mark(columns)
    if mark == "unclear":
        raise UserError(
            f"{place}: a number with three digits after a comma or point could be a decimal or a thousand. "
            'Set `decimal: "."` or `decimal: ","` for this table.'
        )
    return mark


def shown_decimal_mark(columns: Iterable[pd.Categorical]) -> FoundMark:
    """The decimal mark that a file's number columns use. It is unclear if their `1,234` could be either."""
    cells = pd.Series([], dtype="str")
    cells = pd.concat([cells, *(pd.Series(column.categories, dtype="str") for column in columns)])
    if not cells.str.contains(",", regex=False).any():
        return "."
    cells = cells[cells.str.match(r"[\s<>=≤≥+-]*\d")].str.extract(r"(\d[\d.,]*)", expand=False)
    unclear = {mark: cells.str.contains(_THOUSANDS % re.escape(mark)) for mark in ".,"}
    comma = (cells.str.fullmatch(r"[\d.]+,\d+") & ~unclear[","]).any()
    point = (cells.str.fullmatch(r"[\d,]+\.\d+") & ~unclear["."]).any()
    if comma and not point and (not unclear["."].any() or cells.str.contains(r"\.\d{3},").any()):
        return ","
    if (point and not comma) or not (unclear[","].any() or (comma and not point)):
        return "."
    return "unclear"


def is_listed(values: Floats, labels: Iterable[str]) -> Flags:
    """Whether each is a number that one of the labels gives, or a bound on it."""
    return np.asarray(is_at(values[:, None], [parse_value(label).number for label in labels]).any(axis=1))
