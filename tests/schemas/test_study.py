import json
from datetime import date
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

import oncotriage
from oncotriage.errors import UserError
from oncotriage.examples.index import example_files, example_names
from oncotriage.schemas.settings_file import parse_settings
from oncotriage.schemas.study import Study
from tests.support import LINKED_STUDY


def parse(text):
    return parse_settings(text.encode(), Study, "study.yaml")


def test_periods_take_in_both_ends():
    assert parse(LINKED_STUDY).split.develop == (date(2011, 1, 1), date(2016, 12, 31))
    dated = parse(LINKED_STUDY.replace("[2017, 2019]", "[2017-03-01, 2019]"))
    assert dated.split.validation == (date(2017, 3, 1), date(2019, 12, 31))


def test_codes_stay_as_written():
    assert parse(LINKED_STUDY.replace("[C00-C97]", "[010, no, 1.10]")).outcome.codes == ("010", "no", "1.10")


def test_a_development_outcome_inherits_what_it_leaves_out():
    outcome = parse(LINKED_STUDY.replace("days: [0, 62]", "days: [0, 62], develop: {days: [0, 365]}")).outcome
    assert (outcome.days, outcome.develop.days, outcome.develop.codes) == ((0, 62), (0, 365), ("C00-C97",))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("features:", "featurs:", r"line 8: unknown key `featurs`\. Did you mean `features`"),
        ("value: result", "valeu: result", r"line 5: .*Did you mean `value`"),
        ("days: [-90, 14]", "day: [-90, 14]", r"line 10: .*Did you mean `days`"),
        ("days: [-90, 14]", "days: [14, -90]", r"line 10: features\.days: the start is after the end"),
        ("nearest: labs", "nearest: bloods", r"line 10: .*no table 'bloods'"),
        (", id: referral_id", "", r"line 7: cohort: `id` is missing"),
        ("[2017, 2019]", "[2016, 2019]", r"line 12: .*must start after"),
        ("[2017, 2019]", "[2017, 2019-13-01]", r"line 12"),
        ("[C00-C97]", "[C97-C00]", r"line 11: .*neither a code nor a range"),
        ("columns: [age]", "columns: [age, patient_id]", r"identifies a patient"),
        ("data/labs*.csv", "../labs.csv", r"line 5: .*under `data/`"),
        ("name: linked", "name: linked\nname: again", r"line 3: `name` is set twice, first on line 2"),
        ("columns: [age]", "columns: [age", r"line \d+: expected"),
    ],
)
def test_a_mistake_gets_its_line_and_cause(old, new, message):
    with pytest.raises(UserError, match=message):
        parse(LINKED_STUDY.replace(old, new))


@pytest.mark.parametrize(
    "text",
    [
        "a: " + "[" * 5000,
        "a: &a [*a]",
        "a0: &a0 [x, x]\n"
        + "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12)),
        "# " + "x" * 300_000,
    ],
    ids=["deep", "circular", "aliases", "long"],
)
def test_a_file_past_the_limits_is_refused(text):
    with pytest.raises(UserError, match="limit"):
        parse(text)


@pytest.mark.parametrize("name", example_names())
def test_each_example_fits_the_json_schema_and_survives_being_locked(name):
    text = example_files(name)["study.yaml"].decode()
    jsonschema.validate(json.loads(json.dumps(YAML(typ="safe").load(text), default=str)), oncotriage.schema())
    study = parse(text)
    assert (
        Study.model_validate(study.model_dump(mode="json", exclude_none=True)).model_dump()
        == study.model_dump()
    )


def test_the_published_json_schema_is_current():
    published = json.loads((Path(__file__).parents[2] / "docs" / "study.schema.json").read_text())
    assert published == oncotriage.schema(), "run: oncotriage schema > docs/study.schema.json"
