import pandas as pd
import pytest

import oncotriage
from oncotriage.errors import UserError
from tests.support import WIDE_STUDY, cohort_of, people, train_here, write_workspace

STUDY = WIDE_STUDY.replace(
    "date: seen}", "date: seen, born: dob, look_up: index}\n  index: {file: data/index*.csv, patient: number}"
)


def apart(rows):
    """The rows without age and sex, and a table of patients that gives them."""
    born = rows["seen"] - pd.to_timedelta(365.25 * rows["age"] + 100, "D")
    index = pd.DataFrame(
        {"Number": rows["person"].str.lower(), "DOB": born.dt.strftime("%d/%m/%Y"), "Sex": rows["sex"]}
    )
    return {"people": rows.drop(columns=["age", "sex"]), "index": index[::-1]}


def test_a_table_of_patients_gives_the_cohort_and_risks_of_one_joined_file(tmp_path):
    rows = people(1500)
    joined = write_workspace(tmp_path / "joined", WIDE_STUDY, people=rows)
    split = write_workspace(tmp_path / "split", STUDY, **apart(rows))
    pd.testing.assert_frame_equal(cohort_of(split), cohort_of(joined))

    # A model goes on scoring when the hospital starts to send its patients apart.
    train_here(joined)
    oncotriage.score(out=tmp_path / "before.csv", workspace=joined)
    write_workspace(joined, STUDY, **apart(rows))
    oncotriage.score(out=tmp_path / "after.csv", workspace=joined)
    assert (tmp_path / "after.csv").read_text() == (tmp_path / "before.csv").read_text()

    # A file to be scored may have the date of birth too.
    file = rows.drop(columns="age").assign(dob=apart(rows)["index"]["DOB"])
    file.to_csv(tmp_path / "file.csv", index=False)
    oncotriage.score(tmp_path / "file.csv", out=tmp_path / "of-file.csv", workspace=joined)
    before, of_file = (
        pd.read_csv(tmp_path / f"{name}.csv", index_col=0)["risk"] for name in ("before", "of-file")
    )
    assert before.notna().all()
    pd.testing.assert_series_equal(of_file[before.index], before)
    with pytest.raises(UserError, match="no column 'persn'"):
        oncotriage.score(tmp_path / "file.csv", out=tmp_path / "x.csv", id_column="persn", workspace=joined)


def test_a_later_file_corrects_only_its_own_columns_and_an_unknown_patient_is_rejected(tmp_path):
    rows = people(100).assign(sex="F")
    files = apart(rows)
    write_workspace(tmp_path, STUDY, people=files["people"], index=files["index"][:-1])
    assert set(cohort_of(tmp_path)["sex"]) == {"F"}
    write_workspace(tmp_path, STUDY, index_2="number,sex\nP00001,M\nP00002,\nP00003,M,slipped\n")
    cohort = cohort_of(tmp_path).sort_index()
    assert cohort["sex"].astype("str").fillna("blank")[:3].tolist() == ["M", "blank", "F"]
    assert cohort["age"].tolist() == rows["age"][1:].tolist()
    assert oncotriage.check(tmp_path)["tables"]["people"]["reasons"] == {
        "person: not in the table 'index'": 1
    }


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("look_up: index", "look_up: indx", "line 4.*no table 'indx'"),
        ("patient: number", "patient: number, born: dob", "line 5.*index.born.*read as those of 'people'"),
        ("patient: number", "patient: number, look_up: people", "line 5"),
        ("born: dob", "born: birthday", "no column 'birthday', and nor has the table 'index'"),
    ],
)
def test_a_mistaken_look_up_is_explained(tmp_path, old, new, message):
    write_workspace(tmp_path, STUDY.replace(old, new), **apart(people(50)))
    with pytest.raises(UserError, match=message):
        oncotriage.check(tmp_path)


def test_a_drafted_study_looks_up_age_and_sex(tmp_path):
    rows = people(300)
    files = apart(rows)
    files["index"].rename(columns={"Number": "Patient ID"}).to_excel(
        tmp_path / "demographics.xlsx", index=False
    )
    files["people"].to_csv(tmp_path / "referrals.csv", index=False)
    oncotriage.init(tmp_path / "mine", files=[tmp_path / "demographics.xlsx", tmp_path / "referrals.csv"])
    cohort = cohort_of(tmp_path / "mine").sort_index()
    assert (cohort["age"].tolist(), cohort["Sex"].tolist()) == (rows["age"].tolist(), rows["sex"].tolist())
