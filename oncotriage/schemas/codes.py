"""Sets of diagnosis codes, such as `C00-C97` without `C44`."""

import re
from collections.abc import Iterable

# Our own choice from ICD-10: every malignant neoplasm, and its in-situ block.
NAMED_LISTS = {"cancer": ("C00-C97", "D00-D09"), "malignant": ("C00-C97",), "in_situ": ("D00-D09",)}


def _bare(code: str) -> str:
    return re.sub(r"[^A-Z0-9_]", "", code.upper())


def code_ranges(entries: Iterable[str]) -> list[tuple[str, str]]:
    """The first and last prefix of each entry: a code, a range or a named list."""
    ranges = []
    for entry in entries:
        for item in NAMED_LISTS.get(entry.lower(), (entry,)):
            ends = [re.sub(r"(?<=^[A-Z]\d\d)X+$", "", _bare(end)) for end in re.split("[-\u2013]", item)]
            first, last = ends[0], ends[-1]
            if len(ends) > 2 or not first or not last or first[: len(last)] > last:
                raise ValueError(f"{entry!r} is neither a code nor a range such as C18-C20")
            ranges.append((first, last))
    return ranges


def matching_cells(cells: Iterable[str], codes: Iterable[str], exclude: Iterable[str] = ()) -> list[str]:
    """The cells that hold a code in `codes` and not in `exclude`. A code takes in all those under it."""
    wanted, unwanted = code_ranges(codes), code_ranges(exclude)

    def within(code: str, ranges: list[tuple[str, str]]) -> bool:
        return any(
            len(code) >= len(first) and first <= code and code[: len(last)] <= last for first, last in ranges
        )

    def matches(cell: str) -> bool:
        parts = re.split(r"[|;,]+|[\s/](?=[A-Za-z]\d\d)", cell)
        return any(within(code, wanted) and not within(code, unwanted) for code in map(_bare, parts))

    return [cell for cell in cells if matches(cell)]
