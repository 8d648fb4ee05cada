"""The validation report: what it says, what it must not reveal, and how it works in a browser."""

import csv
import json
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import oncotriage
from oncotriage.reports.disclosure import Disclosure

HOSTILE = '=1+1</script><img src=x onerror="document.title=1">'


def predictions(rows=4000, seed=0):
    rng = np.random.default_rng(seed)
    logit = rng.normal(-2.4, 1.2, rows)
    columns = {
        "id": [f"NHS{number:07d}" for number in range(rows)],
        "outcome": (rng.random(rows) < expit(logit)).astype(int),
        "risk": expit(logit),
        "marker": logit + rng.normal(0, 1, rows),
        "sex": rng.choice(["F", "M"], rows),
        "clinic": rng.choice(["north", "south"], rows),
    }
    return pd.DataFrame(columns)


class Report:
    def __init__(self, folder, frame, **options):
        self.path, self.folder = folder / "report.html", folder / "report_files"
        self.result = oncotriage.evaluate(
            frame, "outcome", "risk", resamples=100, report=self.path, **options
        )
        self.html = self.path.read_text()

    def rows(self, name):
        return json.loads((self.folder / f"{name}.json").read_text())["rows"]

    @property
    def everything(self):
        return self.html + "".join(path.read_text() for path in self.folder.iterdir())


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    frame = predictions().replace({"clinic": {"south": HOSTILE}})
    options = {"compare": "marker", "group": "clinic", "patient": "id", "by": ["clinic"], "simulated": True}
    return Report(tmp_path_factory.mktemp("report"), frame, thresholds=[0.02], **options)


def test_every_table_and_figure_is_exported(full):
    tables, figures = (
        re.findall(r'class="table" id="(\w+)"', full.html),
        re.findall(r'id="figure-(\w+)"', full.html),
    )
    wanted = [
        *(f"{name}.{kind}" for name in tables for kind in ("csv", "json")),
        *(f"{name}.svg" for name in figures),
    ]
    assert sorted(path.name for path in full.folder.iterdir()) == sorted([*wanted, "index.json"])
    assert len(tables) > 20 and len(figures) > 12
    for name in figures:
        assert "Simulated data" in "".join(
            ElementTree.parse(full.folder / f"{name}.svg").getroot().itertext()
        )
    auc = next(each for each in full.result["estimates"] if each["name"] == "auc")
    assert full.rows("discrimination")[-1]["AUC (DeLong), lower 95% limit"] == round(auc["lower"], 3)


def test_users_text_stays_text(full):
    assert "<img" not in full.html
    with (full.folder / "verdict.csv").open(encoding="utf-8-sig") as file:
        assert "'" + HOSTILE in [row["Clinic"] for row in csv.DictReader(file)]


def test_the_report_holds_no_patient_and_does_not_grow_with_them(full, tmp_path):
    assert "NHS0" not in full.everything
    sizes = [len(Report(tmp_path, predictions(rows)).everything) for rows in (10_000, 40_000)]
    assert sizes[1] < 1.15 * sizes[0]


def test_a_column_of_identifiers_is_never_shown_as_subgroups(tmp_path):
    assert "nhs0" not in Report(tmp_path, predictions(500), by="id", group="id").everything.lower()


def with_rare_subgroup(cancers):
    """The same patients whatever `cancers` is: only who belongs to the small subgroup changes."""
    frame = predictions().drop(columns="sex").sort_values(["outcome", "risk"], ascending=False)
    return frame.assign(
        site=np.where(
            (np.arange(len(frame)) < cancers) | (np.arange(len(frame)) >= len(frame) - 40 + cancers),
            "small",
            "large",
        )
    )


def test_a_small_count_is_hidden_and_subtraction_does_not_give_it(tmp_path):
    views = {}
    for cancers in range(1, 8):
        report = Report(tmp_path, with_rare_subgroup(cancers))
        large, small = report.rows("fairness")
        assert (small["Cancers"], small["AUC"], small["Observed / expected"]) == (
            "1\u20137",
            "too few to show",
            "too few to show",
        )
        assert report.result["subgroups"][1]["events"] == cancers  # the result itself is exact
        views.setdefault((large["Cancers"], report.rows("verdict")[0]["Cancers"]), []).append(cancers)
    assert min(map(len, views.values())) >= 2
    counted = re.compile("Patients|Cancers|Ruled out|Cancers ruled out|Rows|(True|False) .*")
    for path in report.folder.glob("*.json"):
        counts = [
            value
            for row in json.loads(path.read_text()).get("rows", ())
            for name, value in row.items()
            if counted.fullmatch(name)
        ]
        assert all(value % 5 == 0 and value != 5 for value in counts if isinstance(value, int)), path.name


def test_a_rate_on_a_hidden_count_is_the_same_whatever_the_count(tmp_path):
    shown = set()
    for missed in (1, 4, 7):
        frame = pd.DataFrame(
            {
                "outcome": np.repeat([1, 1, 0, 0], [missed, 100, 400, 500]),
                "risk": np.repeat([0.01, 0.2, 0.01, 0.2], [missed, 100, 400, 500]),
            }
        )
        shown.add(json.dumps(Report(tmp_path, frame, thresholds=[0.05]).rows("accuracy")[0]))
    (row,) = map(json.loads, shown)
    assert row["NPV"] == "0.9828 to 0.9975"  # 400 / 407 to 400 / 401


def test_with_no_small_count_the_tables_are_exact(tmp_path):
    frame = pd.DataFrame(
        {"outcome": np.repeat([1, 0], [549, 1261]), "risk": np.repeat([1, 0, 1, 0], [169, 380, 206, 1055])}
    )
    row = Report(tmp_path, frame, score=True, thresholds=[1]).rows("two_by_two")[0]
    assert [row[f"{truth} {sign}"] for truth in ("True", "False") for sign in ("positive", "negative")] == [
        169,
        1055,
        206,
        380,
    ]


def test_an_exact_report_says_so_and_leaves_nothing_behind(tmp_path):
    exact = Report(tmp_path, with_rare_subgroup(3), suppress_up_to=0, compare="marker")
    assert exact.rows("fairness")[1]["Cancers"] == 3
    assert "must stay in the secure area" in exact.html
    assert not list(Report(tmp_path, with_rare_subgroup(3)).folder.glob("comparison*"))


@settings(max_examples=300)
@given(st.lists(st.sampled_from([0, 1, 1, 1, 1, 2, 6, 7, 7, 7, 8, 9, 12, 13, 23]), min_size=2, max_size=14))
def test_no_hidden_part_is_pinned_by_its_total(parts):
    def build(disclosure):
        disclosure.notice_parts(parts)
        texts = [disclosure.count(count).text for count in (*parts, sum(parts))]
        return [
            [
                count
                for count in range(400)
                if Disclosure(disclosure.up_to, disclosure.rounding, disclosure.least).count(count).text
                == text
            ]
            for text in texts
        ]

    *possible, total = Disclosure.protect(build)
    for index, part in enumerate(parts):
        if 1 <= part <= 7:
            others = possible[:index] + possible[index + 1 :]
            low, high = sum(map(min, others)), sum(map(max, others))
            assert (
                len(
                    [
                        value
                        for value in possible[index]
                        if value + low <= max(total) and value + high >= min(total)
                    ]
                )
                > 1
            )


@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 40)), min_size=1, max_size=30))
def test_no_step_of_a_curve_holds_a_small_count(steps):
    below = np.cumsum([(0, 0), *steps], axis=0).T
    kept = Disclosure().cuts(*below)
    gaps = np.diff(below[:, kept])
    assert len(kept) == 2 or not ((gaps > 0) & (gaps <= 7)).any()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda frame: frame.risk, "Fit for deciding who is seen first. Not safe for ruling out."),
        (lambda frame: frame.risk / 3, "Its risks need recalibrating."),
        (lambda frame: frame.risk.to_numpy()[::-1], "Not fit for use"),
        (lambda frame: frame.risk.where(frame.index < 30), "Not shown to be fit for use"),
    ],
)
def test_the_verdict_follows_the_evidence(change, words, tmp_path):
    assert words in Report(tmp_path, predictions().assign(risk=change), thresholds=[0.05]).html


@pytest.mark.parametrize("seed", range(25))
def test_any_small_or_odd_table_gives_a_report(seed, tmp_path):
    rng = np.random.default_rng(seed)
    frame = predictions(rng.choice([1, 3, 12, 40, 300]), seed)
    frame["risk"] = [frame.risk, frame.risk.round(1), 0.05, frame.risk.round(), frame.risk**40][seed % 5]
    frame["outcome"] = [frame.outcome, 0, 1, frame.risk >= frame.risk.median(), frame.sex == "F"][seed // 5]
    report = Report(
        tmp_path,
        frame,
        compare="marker",
        group="clinic",
        thresholds=[0, 0.1],
        prevalence=0.03,
        case_control=seed % 7 == 0,
    )
    assert not re.search(r"\b(nan|inf)\b", report.everything, re.IGNORECASE)
    assert all(
        each["value"] is not None or each["reason"]
        for each in json.loads(json.dumps(report.result, allow_nan=False))["estimates"]
    )


def test_the_sliders_work_offline_in_a_browser(full):
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = (
        shutil.which("chromium")
        or shutil.which("chromium-browser")
        or pytest.skip("Chromium is not installed")
    )
    frame = predictions().sort_values("risk", ascending=False)
    found, rate = frame.outcome.cumsum().to_numpy() / frame.outcome.sum(), frame.outcome.mean()
    with playwright.sync_playwright() as driver, driver.chromium.launch(executable_path=chromium) as browser:
        page, requests, errors = browser.new_context(offline=True).new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", errors.append)
        page.goto(full.path.as_uri())

        def seen():
            return [float(page.inner_text(name)) for name in ("#seen-in-turn", "#seen-by-risk")]

        assert seen()[0] == pytest.approx(400 * rate, rel=0.02)
        for slider, value in (("referrals", 1000), ("capacity", 100), ("red", 50)):
            page.fill(f"input[name={slider}]", str(value))
        red_flagged = 1000 * (np.searchsorted(found, 0.5) + 1) / len(frame)
        assert red_flagged > 100  # so every place goes to a red flag
        assert seen() == pytest.approx([100 * rate, 100 * 500 * rate / red_flagged], rel=0.03)

        page.focus("input[name=capacity]")
        page.keyboard.press("End")
        assert seen() == pytest.approx([1000 * rate] * 2, rel=0.02)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert (requests, errors, page.title()) == ([full.path.as_uri()], [], "Validation of risk")
