"""Labels that look like slips for those that a user listed, as `cancr` does for `cancer`."""

import re
from collections.abc import Iterable, Sequence
from itertools import combinations

from oncotriage.vocabulary.labels import category

_SYNONYMS = ({"1", "yes", "true"}, {"dead", "death", "died", "deceased"})
_NEGATIONS = ("a", "ab", "in", "no", "un")
_ONE_TYPO, _TWO_TYPOS = 4, 9  # the shortest labels in which so many still leave the word plain
# What tells the labels of a series apart: `stage 1`, `dukes b`, `type ii`, `er+`.
_SERIES = re.compile(r"[1-9]\d*|0(?!\d)|(?<![^\W_])(?:[a-z]|[ivx]+)(?![^\W_])|[+<>]|^-|-$")


def misspellings(labels: Iterable[str], listed: Sequence[str]) -> dict[str, str]:
    """Each of these tidied labels that is not listed but is nearly so, with the listed one."""
    wanted = list(filter(None, map(category, listed)))
    return {
        label: meant
        for label in labels
        if label not in wanted
        for meant in wanted[::-1]
        if _is_slip(label, meant)
    }


def _is_slip(label: str, meant: str) -> bool:
    if any({label, meant} <= words for words in _SYNONYMS):
        return True
    written, word = (re.sub(r"[\W_]|(?<!\d)0+(?=\d)", "", text) for text in (label, meant))
    typos = (len(word) >= _ONE_TYPO) + (len(word) >= _TWO_TYPOS)
    if abs(len(written) - len(word)) > typos or _SERIES.findall(label) != _SERIES.findall(meant):
        return False
    if any(written == prefix + word or word == prefix + written for prefix in _NEGATIONS):
        return False
    return not _shortened(written, typos).isdisjoint(_shortened(word, typos))


def _shortened(word: str, most: int) -> set[tuple[str, ...]]:
    """With up to `most` letters left out. Words share one if a letter is added, dropped, changed or moved."""
    return {
        letters
        for lost in range(min(most, len(word)) + 1)
        for letters in combinations(word, len(word) - lost)
    }
