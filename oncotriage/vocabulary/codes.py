"""Lists of codes, such as `C00-C97` without `C44`, and the cells that they match."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from oncotriage.errors import UserError
from oncotriage.vocabulary import code_systems as shapes
from oncotriage.vocabulary.code_systems import SYSTEM_NAMES, WRITTEN_AS, bare, sort_key
from oncotriage.vocabulary.code_systems import CodeSystem as CodeSystem
from oncotriage.vocabulary.labels import BLANKS

# Our own choice from ICD-10, ICD-10-CM and ICD-9. ICD-9-CM's 209 has benign neuroendocrine tumours in 209.4-209.6.
_MALIGNANT = ("C00-C97", "140-208", "209.0-209.3", "209.7")
_IN_SITU = ("D00-D09", "230-234")
NAMED_LISTS = {
    "cancer": (*_MALIGNANT, *_IN_SITU),
    "malignant": _MALIGNANT,
    "in_situ": _IN_SITU,
    "non_melanoma_skin": ("C44", "173"),
}
CodeLists = Mapping[str, Sequence[str]]  # the entries of each file, by its path
_HIERARCHIES = ("icd10", "icd9", "read")  # in these, a code starts with those above it
_ICD10_START = re.compile(r"[A-Za-z]\d?")


class CodeRange(NamedTuple):
    """One reading of an entry in a list."""

    system: str
    first: str
    last: str
    prefix: bool  # it takes in the codes that start with it
    plain: bool  # the entry is plainly of this system, and does not merely fit it


def is_list_file(entry: str) -> bool:
    return entry.lower().endswith((".csv", ".tsv", ".txt", ".xlsx"))


def code_ranges(entries: Iterable[str], lists: CodeLists | None = None) -> list[CodeRange]:
    """Every reading of each entry: a code, a range, a label, a named list or one of the files in `lists`."""
    ranges: list[CodeRange] = []
    for entry in entries:
        if not is_list_file(entry):
            items: Sequence[str] = NAMED_LISTS.get(entry.lower(), (entry,))
        elif not (items := (lists or {}).get(entry, ())):
            raise UserError(
                f"{entry}: there is no such code list. Its path starts from the folder of study.yaml."
            )
        ranges += [reading for item in items for reading in _readings(item)]
    return ranges


@cache
def _readings(entry: str) -> tuple[CodeRange, ...]:
    named, _, text = entry.partition(":")
    named = WRITTEN_AS.get(named.lower(), named.lower())
    if named not in SYSTEM_NAMES or not text:
        named, text = "", entry
    wildcard, text = text.endswith("*"), re.sub(r"[*\u2020]$|(?<=\.)-$", "", text.strip())
    ends = [re.sub(r"(?i)(?<=^[A-Z]\d\d)\.?X+$", "", end.strip()) for end in re.split("[-\u2013]", text)]
    systems = {named: True} if named else _systems_fitting(ends[0])
    hierarchies = [system for system in _HIERARCHIES if systems.get(system)]
    if len(ends) > 1 and hierarchies and not re.fullmatch(r"\d+-\d", text):  # LOINC's check digit is no range
        first, last = ends[0], ends[-1]
        ranges = tuple(
            CodeRange(system, first, last, True, True)
            for system in hierarchies
            if (named or system in _systems_fitting(last))
            and sort_key(system, first)[: len(sort_key(system, last))] <= sort_key(system, last)
        )
        if len(ends) == 2 and ranges:
            return ranges
    elif bare(text):
        if not named:
            systems = {} if len(ends) > 1 else systems
            systems["other"] = wildcard or not any(systems.values())
        return tuple(
            CodeRange(system, code, code, wildcard or system in _HIERARCHIES, plain)
            for system, plain in systems.items()
            for code in [ends[0] if system == "icd10" else text]
        )
    raise ValueError(f"{entry!r} is neither a code nor a range such as C18-C20")


def _systems_fitting(code: str) -> dict[str, bool]:
    """The systems that a code of the study's could be of, and whether it plainly is."""
    if shapes.PADDED_READ.fullmatch(code):
        return {"read": True}
    fits, code = {}, code.rstrip(".")
    if shapes.LIKE_READ.fullmatch(code) or re.fullmatch(r"\w{5}", code):
        fits["read"] = bool(shapes.LIKE_READ.fullmatch(code))
    if shapes.ICD10.fullmatch(code) or _ICD10_START.fullmatch(code):
        fits["icd10"] = True
    if shapes.ICD9.fullmatch(code):
        fits["icd9"] = True
    if shapes.LONG_NUMBER.fullmatch(code):
        is_snomed = bool(shapes.SNOMED.fullmatch(code))
        fits |= {"snomed": is_snomed, "omop": not is_snomed}
    elif code.isdecimal():
        fits["omop"] = False
    return fits


class CodeIndex:
    """A table's distinct cells, each with one code or several, for looking up many lists of codes."""

    def __init__(self, cells: Sequence[str], stated: CodeSystem | None = None) -> None:
        self.stated = stated
        parts = [shapes.parts_of(cell) for cell in cells]
        codes = {part: shapes.codes_in(part) for part in {part for cell in parts for part in cell}}
        systems = shapes.systems_of({code for found in codes.values() for code in found}, stated)
        self._entries: dict[str, list[tuple[str, int]]] = defaultdict(list)
        # The cells that hold a code of each system, or of either of two. Those of `other` hold no code at all.
        self.cells_by_system: dict[tuple[str, ...], set[int]] = defaultdict(set)
        for position, cell in enumerate(cells):
            known = [code for part in parts[position] for code in codes[part] if code in systems]
            for code in known:
                self.cells_by_system[systems[code]].add(position)
                for system in systems[code]:
                    self._entries[system].append((sort_key(system, code), position))
            if not known and bare(cell) and cell.lower() not in BLANKS:
                self.cells_by_system["other",].add(position)
            labels = {cell, *parts[position], *(code for part in parts[position] for code in codes[part])}
            self._entries["other"] += [
                (bare(label), position)
                for label in labels
                if label.strip(" .") not in known and label not in known
            ]
        for entries in self._entries.values():
            entries.sort()

    def matching(
        self, codes: Iterable[str], exclude: Iterable[str] = (), lists: CodeLists | None = None
    ) -> list[int]:
        """The positions of the cells with a code in `codes` and not in `exclude`."""
        wanted, unwanted = (
            {(span.system, *entry) for span in code_ranges(entries, lists) for entry in self._within(span)}
            for entries in (codes, exclude)
        )
        return sorted({position for _, _, position in wanted - unwanted})

    def covered(
        self, codes: Sequence[str], exclude: Sequence[str] = (), lists: CodeLists | None = None
    ) -> set[str]:
        """The systems that a list speaks for. A named list does so only where `exclude` does too."""
        named = [entry for entry in codes if entry.lower() in NAMED_LISTS]
        built_in = {span.system for span in code_ranges(named) if span.plain}
        if exclude:
            built_in &= self._systems_of(exclude, lists)
        return built_in | self._systems_of([entry for entry in codes if entry not in named], lists)

    def _systems_of(self, entries: Iterable[str], lists: CodeLists | None) -> set[str]:
        stated = WRITTEN_AS.get(self.stated or "", self.stated)
        return {
            span.system
            for span in code_ranges(entries, lists)
            if span.plain or span.system == stated or self._within(span)
        }

    def _within(self, span: CodeRange) -> list[tuple[str, int]]:
        entries = self._entries.get(span.system, [])
        first, last = (sort_key(span.system, code) for code in (span.first, span.last))
        # CTV3 is written as Read is, but its codes do not show their descent.
        prefix = span.prefix and not (self.stated == "ctv3" and span.system == "read")
        start, end = (bisect_left(entries, (code, 0)) for code in (first, last + ("~" if prefix else " ")))
        return [entry for entry in entries[start:end] if len(entry[0]) >= len(first)]
