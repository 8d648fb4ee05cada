"""Giving the effects of a model file's terms, and of its must-refer findings, to its inputs."""

from collections.abc import Mapping, Sequence

import numpy as np

from oncotriage.models.published.calculator import Calculator
from oncotriage.schemas.terms import Inputs, Term, When, any_holds
from oncotriage.stats.arrays import Flags, Floats


def by_input(terms: Sequence[Term], effects: Floats, names: Mapping[str, str]) -> dict[str, Floats]:
    """Each term's effect, shared equally among its inputs, under the `names` for them."""
    parts = {name: np.zeros(len(effects)) for name in names.values()}
    for term, effect in zip(terms, effects.T, strict=True):
        for name in term.inputs:
            parts[names[name]] += effect / len(term.inputs)
    return parts


def with_must_refer(
    calculator: Calculator, inputs: Inputs, parts: dict[str, Floats], baseline: float = 0
) -> dict[str, Floats]:
    """Where a must-refer finding sets the score, it takes the whole rise from `baseline`, and nothing else counts."""
    top, referred = calculator.file.must_refer, calculator.must_refer(inputs)
    if top and referred.any():
        parts = {name: np.where(referred, 0, part) for name, part in parts.items()}
        score = np.log(top.score) if calculator.file.kind == "odds_ratios" else top.score
        share(referred * (score - baseline), in_options_met(top.when, inputs), parts)
    return parts


def in_options_met(when: When, inputs: Inputs) -> dict[str, Flags]:
    """For each input of `when`, the rows that meet an option that names it."""
    found: dict[str, Flags] = {}
    for option in when:
        met = any_holds((option,), inputs)
        found |= {name: met | found.get(name, False) for name in option}
    return found


def share(effect: Floats, causes: dict[str, Flags], parts: dict[str, Floats]) -> None:
    count = np.maximum(np.sum(list(causes.values()), axis=0), 1)
    for name, rows in causes.items():
        parts[name] += np.where(rows, effect / count, 0)
