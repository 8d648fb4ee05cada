"""The `outcome` of a drafted study."""

from collections.abc import Mapping

from oncotriage.parsing.guessing import TableGuess, names_diagnoses
from oncotriage.parsing.yes_or_no import YES_OR_NO
from oncotriage.tasks.setup.draft import Draft, listed, quoted
from oncotriage.tasks.setup.follow_up_guess import FollowUpGuess
from oncotriage.vocabulary.code_systems import SYSTEM_NAMES


def describe_outcome(
    draft: Draft, cohort: TableGuess, tables: dict[str, TableGuess], follow_up: FollowUpGuess
) -> None:
    draft.add()
    coded = [name for name, guess in tables.items() if guess.kind == "diagnoses"]
    if table := max(coded, key=names_diagnoses, default=None):
        keys = dict(follow_up.keys)
        if "followed_to" in keys:
            keys = {key: keys[key] for key in ("followed_to", "died") if key in keys}
        outcome = f"outcome: {{table: {quoted(table)}, codes: [cancer], days: [0, 62]{_more_keys(keys)}}}"
        draft.add(outcome, guess="GUESS: the outcome is a new cancer, invasive or in situ, within 62 days")
        _describe_follow_up(draft, keys)
        for system in tables[table].code_systems:
            if system not in ("icd10", "icd9"):
                draft.add(
                    guess=f"TODO: `cancer` is a list of ICD codes, and {table} holds {SYSTEM_NAMES[system]}. Add a "
                    "code-list file for them, as in `codes: [cancer, codelist.csv]`"
                )
        if others := [name for name in coded if name != table]:
            draft.add(
                guess=f"TODO: the diagnoses in {', '.join(others)} are not used. Check that {table} is right"
            )
    elif follow_up.status:
        _describe_status(draft, follow_up.status, follow_up)
    elif column := cohort.for_cohort.get("outcome"):
        draft.add(f"outcome: {{column: {quoted(column)}}}", guess=f"GUESS: {column} is the outcome")
        if follow_up.keys:
            draft.add(
                guess="TODO: some columns seem to describe follow-up. "
                f"To allow for those who were lost, give `days`, and as `time` the time to, or the date of, {column}"
            )
    else:
        draft.add(
            "# outcome: {column: cancer}",
            guess="TODO: name the outcome: a column, or a table with codes and days",
        )


def _describe_status(draft: Draft, status: str, follow_up: FollowUpGuess) -> None:
    keys = {key: name for key, name in follow_up.keys.items() if key != "followed_to" and name != status}
    labels = ""
    if not YES_OR_NO.keys() >= {*follow_up.statuses}:
        lists = {"positive": follow_up.positive, "competing": follow_up.competing}
        labels = "".join(f", {key}: {listed(named)}" for key, named in lists.items() if named)
    draft.add(
        f"outcome: {{column: {quoted(status)}, days: [0, {follow_up.horizon}]{_more_keys(keys)}{labels}}}",
        guess=f"GUESS: {status} is the outcome, and the risk is by day {follow_up.horizon:,}",
    )
    if not follow_up.positive:
        draft.add(
            guess=f"TODO: name the labels of {status} for a case with `positive`, and for a death with `competing`"
        )
    _describe_follow_up(draft, keys)


def _describe_follow_up(draft: Draft, keys: Mapping[str, str]) -> None:
    meanings = {
        "time": f"is the time followed, in {keys.get('time_unit', 'days (if not, state `time_unit`)')}",
        "followed_to": "ends each patient's follow-up, and `check` says how it takes a blank",
        "died": "says who died, which is a competing event",
    }
    for key, meaning in meanings.items():
        if key in keys:
            draft.add(guess=f"GUESS: {keys[key]} {meaning}")


def _more_keys(keys: Mapping[str, str]) -> str:
    return "".join(f", {key}: {quoted(value)}" for key, value in keys.items())
