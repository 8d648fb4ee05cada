import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser, service):
    """Signed in. It must ask nothing of any other site, and raise no error."""
    page, requests, errors = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(service.url)
    for token, shown in [("wrong", "#problem"), (service.token, "#patient")]:
        page.fill("#token", token)
        page.click("text=Continue")
        page.wait_for_selector(shown)
    yield page
    page.close()
    assert not errors
    assert all(url.startswith(service.url) and service.token not in url for url in requests)


def score(page, values):
    page.evaluate(
        "values => Object.entries(values).forEach(([k, v]) => { patient.elements[k].value = v })", values
    )
    page.click("button:text('Score')")
    page.wait_for_selector("#band")


def test_a_patient_is_scored_and_explained(page, service, row):
    del row["referral_id"]
    (answer,) = service.score(row | {"hb": 81})
    score(page, row | {"hb": "8.1 g/dL"})
    assert float(page.inner_text("#risk").rstrip("%")) == pytest.approx(100 * answer["risk"], abs=0.051)
    directions = ["raises" if part["effect"] > 0 else "lowers" for part in answer["contributions"]]
    assert page.locator("#why td:nth-child(2)").all_inner_texts() == directions
    expect(page.locator("#banners")).to_contain_text("simulated")

    page.fill("[name=hb]", "<img src=x>")
    expect(page.locator("#risk")).to_have_count(0)  # a risk never stands beside values that it is not for
    score(page, {})
    expect(page.locator("#reason")).to_have_text("hb: not a number")
    expect(page.locator("[name=hb]")).to_have_attribute("aria-invalid", "true")


def test_published_models_have_their_own_forms(page):
    page.select_option("#models", "idiom")
    expect(page.locator("#fields [name]")).to_have_count(4)
    score(page, {"age": 70, "sex": "F", "hb": 100, "mcv": 80})
    expect(page.locator("#risk")).to_have_text("2.32%")
    expect(page.locator("#result")).to_contain_text("gastrointestinal cancer (moderate risk group)")

    page.select_option("#models", "caper")
    page.wait_for_selector("[name=constipation]")
    none = dict.fromkeys(["abdominal_pain", "weight_loss", "rectal_bleeding", "abnormal_rectal_exam"], "no")
    score(page, none | {"age": 60, "constipation": "yes", "diarrhoea": 1})
    expect(page.locator("#risk")).to_have_text("35")
    expect(page.locator("#band")).to_have_text("Fast track")
    expect(page.locator("#result")).to_contain_text("not a risk")
