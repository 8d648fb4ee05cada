from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oncotriage.errors import UserError
from oncotriage.parsing.dates import read_dates
from oncotriage.vocabulary.codes import code_ranges
from oncotriage.vocabulary.labels import category, identifiers, patient_keys
from tests.support import cells, matching_cells


def read(*texts, order=None):
    dates = read_dates(cells(*texts), order)
    return [
        problem if np.isnat(moment) else str(moment)
        for moment, problem in zip(dates.moment, dates.problem, strict=True)
    ]


@pytest.mark.parametrize(
    "text",
    [
        "2024-02-03",
        "20240203",
        "03/02/2024",
        "3.2.24",
        "03-Feb-24",
        "3 February 2024",
        "Feb 3, 2024",
        "03FEB2024",
        "45325",
        " 2024/2/3 ",
        "Sat, 3rd Feb 2024",
    ],
)
def test_a_day_however_it_is_written(text):
    assert read(text, order="day_first") == ["2024-02-03T00:00:00"]


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("201307241641", "2013-07-24T16:41:00"),
        ("20190514102417+0000", "2019-05-14T10:24:17"),
        ("2019-05-14T23:30:00.123+01:00", "2019-05-14T23:30:00"),
        ("14/05/2019 12:05 AM", "2019-05-14T00:05:00"),
        ("43599.75", "2019-05-14T18:00:00"),
    ],
)
def test_times(text, moment):
    assert read(text) == [moment]


def test_placeholders_are_unknown_dates():
    assert set(read("1900-01-01", "1901-01-01", "9999-12-31", "30/12/1899")) == {
        "a placeholder for an unknown date"
    }


def test_a_month_first_date_in_a_day_first_column_is_rejected():
    assert read("13/02/2024", "14/02/2024", "15/02/2024", "02/13/2024", "03/02/2024")[3:] == [
        "not a date",
        "2024-02-03T00:00:00",
    ]
    assert read("02/13/2024", "03/02/2024")[1] == "2024-03-02T00:00:00"


@pytest.mark.parametrize("texts", [["03/02/2024", "04/02/2024"], ["13/02/2024", "02/13/2024"]])
def test_day_and_month_are_never_guessed(texts):
    with pytest.raises(UserError, match="dates: day_first"):
        read(*texts)


def test_a_bare_year_is_a_date_only_among_years():
    assert read("1999", "2001.0") == ["1999-01-01T00:00:00", "2001-01-01T00:00:00"]
    assert read("2015-03-01", "2015-03-02", "2015", "2015-02-30", "")[2:] == [
        "not a date",
        "not a date",
        "blank",
    ]


@given(
    st.datetimes(datetime(1970, 1, 1), datetime(2067, 1, 1)).map(
        lambda moment: moment.replace(second=0, microsecond=0)
    ),
    st.sampled_from(
        [
            "%Y-%m-%d %H:%M",
            "%Y%m%d%H%M%S",
            "%d/%m/%y %I:%M %p",
            "%d-%b-%Y %H:%M:%S",
            "%B %d, %Y %H:%M",
            "%Y-%m-%dT%H:%M:%SZ",
        ]
    ),
)
def test_any_moment_survives_being_written(moment, layout):
    assert read(moment.strftime(layout), order="day_first") == [moment.isoformat()]


@given(st.lists(st.text() | st.text("0123456789-/:. T", max_size=20), max_size=4))
def test_any_text_gives_a_date_or_a_reason(texts):
    assert all(isinstance(result, str) for result in read(*texts, order="day_first"))


def test_diagnosis_codes_however_they_are_written():
    cancers = ["C18.9", "c189", "C20X", "C50.91", "I10||C61", "K57, C34.1", "D05.1", "C97", "C18 colon"]
    others = ["D12.6", "C44.3", "c44", "I10||C44", "B99", "C", "CANCER", "D10"]
    assert matching_cells(cancers + others, ["cancer"], ["C44"]) == cancers


def test_ranges_at_any_depth():
    assert matching_cells(["C18", "C18.1", "C18.25", "C18.3", "C20"], ["C18.1-C18.2", "C20X"]) == [
        "C18.1",
        "C18.25",
        "C20",
    ]
    assert matching_cells(["1539", "2089", "2090", "V10"], ["140-208"]) == ["1539", "2089"]
    with pytest.raises(ValueError, match="C20-C18"):
        code_ranges(["C20-C18"])


@given(
    st.sampled_from("BCD"), st.integers(0, 99), st.sampled_from(["", ".1", "9", "X", ".12"]), st.booleans()
)
def test_the_cancer_list_is_its_definition(letter, number, ending, lower):
    code = f"{letter}{number:02d}{ending}"
    is_cancer = (letter == "C" and number <= 97) or (letter == "D" and number <= 9)
    assert bool(matching_cells([code.lower() if lower else code], ["cancer"])) == is_cancer


def test_sex_and_other_labels():
    texts = ["1", "2", "9", "X", "0", "m", " Female ", "I", "Z", "2.0"]
    assert [category(text, "Sex") for text in texts] == [
        "M",
        "F",
        None,
        None,
        None,
        "M",
        "F",
        None,
        None,
        "F",
    ]
    assert category(" Suspected  Head & Neck cancer") == "suspected head & neck cancer"


def test_identifiers():
    written = cells("943 476 5919", "9434765919.0", "943-476-5919", " a123b", "123456789")
    assert list(patient_keys(written, 10)) == [*["9434765919"] * 3, "A123B", "0123456789"]
    assert identifiers(cells("9.43477E+09", "", "r1")).isna().tolist() == [True, True, False]
