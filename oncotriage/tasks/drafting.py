"""A first study file for a user's own extracts, with every guess marked."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from oncotriage.errors import UserError
from oncotriage.schemas.guessing import TableGuess, guess_table
from oncotriage.schemas.labels import SEX_COLUMNS, fold
from oncotriage.storage.extracts.reading import read_extract
from oncotriage.tasks.ingest import READERS
from oncotriage.tasks.workers import Workers

SCHEMA_FILE = "study.schema.json"
_DEVELOPMENT_SHARE = 0.6
_ROWS_TO_GUESS_FROM = 100_000  # of each file


@dataclass
class Draft:
    lines: list[str] = field(default_factory=list)
    guesses: list[str] = field(default_factory=list)

    def add(self, line: str = "", guess: str = "", note: str = "") -> None:
        comment = " ".join((guess or note).split())
        self.lines.append(
            f"{line:<44}  # {comment}" if line and comment else f"# {comment}" if comment else line
        )
        if guess:
            self.guesses.append(comment)

    @property
    def text(self) -> str:
        return "\n".join(self.lines) + "\n"


def draft_study(name: str, paths: Sequence[Path]) -> Draft:
    """Files with the same columns make one table."""
    draft = Draft()
    tables: dict[str, TableGuess] = {}
    patterns = {}
    draft.add(note=f"yaml-language-server: $schema={SCHEMA_FILE}")
    draft.add(note="Confirm each line marked GUESS, fill in each TODO, and then run `oncotriage check`.")
    draft.add(f"name: {_quoted(name)}")
    draft.add("\ntables:")
    for files, columns in _same_columns(paths):
        guess = guess_table(columns)
        if isinstance(guess, str):
            draft.add(guess=f"TODO: {_pattern(files, paths)} is not used, as {guess}")
            continue
        stem = _common_start([path.name.split(".")[0] for path in files])
        table = re.sub(r"\W+", "_", stem.lower()).strip("_0123456789") or guess.kind
        table += str(len(tables) + 1) * (table in tables)
        tables[table], patterns[table] = guess, _pattern(files, paths)
    candidates = [table for table, guess in tables.items() if guess.kind == "events"]
    if not candidates:
        raise UserError(
            "None of the files looks like a table of referrals or patients, with a column named like a patient "
            "identifier and a column of dates. Write study.yaml yourself, from an example's."
        )
    cohort = max(
        candidates,
        key=lambda table: ("refer" in table, len(tables[table].for_cohort), len(tables[table].years)),
    )
    tables = _with_look_up(tables, cohort)
    for table, guess in tables.items():
        if guess.kind == "patients" and tables[cohort].roles.get("look_up") != table:
            draft.add(guess=f"TODO: {patterns[table]} is not used, as {cohort} has its age and sex")
        else:
            _describe_table(draft, table, guess, patterns[table])
    _describe_cohort(draft, cohort, tables)
    _describe_outcome(draft, tables[cohort], tables)
    _describe_split(draft, tables[cohort])
    return draft


def _with_look_up(tables: dict[str, TableGuess], cohort: str) -> dict[str, TableGuess]:
    """Where the cohort's table lacks age or sex, the first table of patients that has them gives them."""
    own = tables[cohort]
    held = set(map(fold, own.known_features))
    held |= SEX_COLUMNS if held & SEX_COLUMNS else set()
    for name, guess in tables.items():
        if guess.kind in ("events", "patients") and (
            new := [n for n in guess.personal if fold(n) not in held]
        ):
            roles = own.roles | {"look_up": name} | ({"born": guess.roles["born"]} if "age" in new else {})
            return tables | {
                cohort: replace(own, roles=roles, known_features=[*new, *own.known_features]),
                name: replace(
                    guess, kind="patients", roles={"patient": guess.roles["patient"]}, dates_unclear=False
                ),
            }
    return tables


def _same_columns(paths: Sequence[Path]) -> Iterator[tuple[list[Path], dict[str, pd.Categorical]]]:
    """Each set of files that share a header, with a sample of their cells."""
    tables: dict[frozenset[str], dict[Path, dict[str, pd.Categorical]]] = defaultdict(dict)
    samples = Workers(READERS).run_all("sample file", [partial(_sample, path) for path in paths])
    for path, columns in zip(paths, samples, strict=True):
        tables[frozenset(map(fold, columns))][path] = columns
    for files in tables.values():
        folded = [{fold(name): cells for name, cells in own.items()} for own in files.values()]
        names = next(iter(files.values()))
        yield list(files), {name: union_categoricals([own[fold(name)] for own in folded]) for name in names}


def _sample(path: Path) -> dict[str, pd.Categorical]:
    """Runs of rows from all through the file, since one patient's rows often stand together."""
    extract = read_extract(path)
    kept = np.arange(len(extract)) // 100 % (len(extract) // _ROWS_TO_GUESS_FROM + 1) == 0
    return {name: cells[kept].remove_unused_categories() for name, cells in extract.columns.items()}


def _pattern(files: Sequence[Path], everything: Sequence[Path]) -> str:
    """One file's path; for several, a pattern that takes in later drops too, if it catches no other table's."""
    names = [path.name for path in files]
    start = _common_start(names).rstrip("0123456789")
    if len(names) > 1 and start and not any(p.name.startswith(start) for p in everything if p not in files):
        return _quoted(f"data/{start}*")
    listed = ", ".join(_quoted(f"data/{name}") for name in names)
    return f"[{listed}]" if len(names) > 1 else listed


def _describe_table(draft: Draft, name: str, guess: TableGuess, files: str) -> None:
    holds = {
        "results": "one row a test result",
        "diagnoses": "coded diagnoses",
        "events": "one row an event",
        "patients": "one row a patient",
    }
    draft.add(
        f"  {_quoted(name)}:", guess=f"GUESS: {name} holds {holds[guess.kind]}, with its columns as below"
    )
    draft.add(f"    file: {files}")
    for role, column in guess.roles.items():
        draft.add(f"    {role}: {_quoted(column)}", note="GUESS")
    if guess.dates_unclear:
        draft.add(
            "    # dates: day_first",
            guess=f"TODO: say whether the dates of {name} are day_first or month_first",
        )
    if guess.uncatalogued_tests:
        draft.add(
            "    # rename: {local_code: hb}",
            guess=f"TODO: some test codes of {name} are not in the catalogue, so their units and "
            "ranges go unchecked. Rename those that are routine tests",
        )


def _describe_cohort(draft: Draft, name: str, tables: dict[str, TableGuess]) -> None:
    own = tables[name]
    draft.add("\ncohort:")
    draft.add(f"  table: {_quoted(name)}", guess=f"GUESS: each row of {name} is an event to be scored")
    draft.add(f"  id: {_quoted(own.for_cohort['id'])}", note="GUESS")
    if group := own.for_cohort.get("group"):
        draft.add(f"  group: {_quoted(group)}", guess=f"GUESS: cut-offs and reports are per {group}")
    draft.add("  # include:\n  #   - {column: age, at_least: 18}\n  #   - {present: [hb]}")
    draft.add("\nfeatures:")
    results = [table for table, guess in tables.items() if guess.kind == "results"]
    columns = own.known_features or ([] if results else own.other_columns)
    if columns:
        draft.add(
            f"  - columns: {_listed(columns)}",
            guess="GUESS: these columns are known when the event is scored",
        )
    if own.other_columns and own.other_columns != columns:
        draft.add(
            f"  # - columns: {_listed(own.other_columns)}", note="add only what is known before the outcome"
        )
    for number, table in enumerate(results):
        suffix = f", suffix: _{table}" if number else ""
        draft.add(
            f"  - {{nearest: {_quoted(table)}, days: [-90, 14]{suffix}}}",
            guess="GUESS: each test's nearest result, from 90 days before to 14 after",
        )


def _describe_outcome(draft: Draft, cohort: TableGuess, tables: dict[str, TableGuess]) -> None:
    draft.add()
    if table := next((name for name, guess in tables.items() if guess.kind == "diagnoses"), None):
        outcome = f"outcome: {{table: {_quoted(table)}, codes: [cancer], days: [0, 62]}}"
        draft.add(outcome, guess="GUESS: the outcome is C00-C97 or D00-D09 within 62 days")
    elif column := cohort.for_cohort.get("outcome"):
        draft.add(f"outcome: {{column: {_quoted(column)}}}", guess=f"GUESS: {column} is the outcome")
    else:
        draft.add(
            "# outcome: {column: cancer}",
            guess="TODO: name the outcome: a column, or a table with codes and days",
        )


def _describe_split(draft: Draft, cohort: TableGuess) -> None:
    years, counts = np.unique(cohort.years, return_counts=True)
    shares = np.cumsum(counts) / counts.sum()
    usual = years[(shares > 0.001) & (shares - counts / counts.sum() < 0.999)]  # less stray dates
    draft.add()
    if len(usual) == 1:
        draft.add(
            f"split: {{develop: [{usual[0]}, {usual[0]}]}}",
            guess="GUESS: one year only, so no later period validates",
        )
        return
    last = int(np.clip(years[np.abs(shares - _DEVELOPMENT_SHARE).argmin()], usual[0], usual[-2]))
    periods = f"develop: [{usual[0]}, {last}], validate: [{last + 1}, {usual[-1]}]"
    draft.add(
        f"split: {{{periods}}}", guess="GUESS: the earlier years develop the model and the later validate it"
    )


def _common_start(names: Sequence[str]) -> str:
    return "".join(same[0] for same in takewhile(lambda same: len(set(same)) == 1, zip(*names, strict=False)))


def _quoted(text: str) -> str:
    plain = re.fullmatch(r"[A-Za-z_][\w./*-]*", text, re.ASCII) and text.lower() != "null"
    return text if plain else json.dumps(text)


def _listed(names: Sequence[str]) -> str:
    return f"[{', '.join(map(_quoted, names))}]"
