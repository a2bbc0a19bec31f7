"""The two pages and `nudge explain`, as their readers meet them."""

import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.pipeline.delivery.receiver import send
from tests.pipeline.projects import nudge, rows

FIRST_SCREEN = ("Who gets which message", "Since last month", "Needs attention", "Do alerts work?")


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if chromium is None:
        pytest.skip("neither chromium nor google-chrome is on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


def opened(browser, path):
    """It must need nothing but its own file, and fit a phone."""
    problems, requests = [], []
    page = browser.new_context(offline=True, viewport={"width": 360, "height": 740}).new_page()
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    assert (problems, len([url for url in requests if not url.startswith("data:")])) == ([], 1)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert min(page.evaluate("[...document.images].map(image => image.naturalWidth)")) > 0
    anchors = "[...document.querySelectorAll('a[href^=\"#\"]')].filter(a => !document.getElementById(a.hash.slice(1)))"
    assert page.evaluate(anchors) == []
    page.set_viewport_size({"width": 1280, "height": 800})
    return page


def test_the_report_answers_on_its_first_screen_and_names_no_customer(reference, browser):
    page = opened(browser, reference / "warehouse" / "reports" / "2025-05.html")
    text = page.inner_text("body")
    for title in FIRST_SCREEN:
        assert page.get_by_role("heading", name=title).bounding_box()["y"] < 700, title
    counts = rows(reference, "SELECT rule, count(*) FROM outbox WHERE month = '2025-05-01' GROUP BY rule")
    listed = page.get_by_role("table", name="Every rule").locator("tbody tr").all_inner_texts()
    shown = {cells[1]: int(cells[3]) for cells in (line.split("\t") for line in listed)}
    assert {rule: count for rule, count in shown.items() if count} == dict(counts)
    assert 0 in shown.values()
    ((name, spent),) = rows(
        reference,
        "SELECT name, expenses_mean FROM segment_profiles WHERE month = '2025-05-01' ORDER BY segment LIMIT 1",
    )
    assert (
        f"spend R${spent:,.0f}"
        in page.locator("section", has=page.get_by_role("heading", name=name)).first.inner_text()
    )
    assert not any(who in text for (who,) in rows(reference, "SELECT DISTINCT customer_id FROM customers"))
    page.get_by_role("link", name="April 2025").press("Enter")
    page.wait_for_url("**/2025-04.html")


def test_an_agent_sees_the_message_as_sent_its_payments_and_plain_reasons(project, browser):
    send(project)
    ((who, message, merchant, day),) = rows(
        project,
        """SELECT customer_id, message, merchant, strftime(delivered_at, '%-d %B %Y at %H:%M') FROM deliveries
           WHERE arm = 'treated' AND rule LIKE 'subscription%' ORDER BY alert_id LIMIT 1""",
    )
    ((charged,),) = rows(
        project,
        f"""SELECT max(strftime("timestamp", '%d %b %Y')) FROM enriched_transactions
            WHERE customer_id = '{who}' AND merchant = '{merchant}' AND month = '2025-05-01'""",
    )
    said = " ".join(nudge(project, "explain", who.lstrip("0"), "--html", project / "page.html").split())
    assert re.search(rf"{charged} -R\$[\d.,]+ {re.escape(merchant)}", said)
    for text in (said, opened(browser, project / "page.html").inner_text("body")):
        assert message in text
        assert f"Exported on {day} UTC" in text
        assert "history" in text
        assert not re.search(r"[<>]=?|_z\b|mahalanobis|\{", text)
    assert "has no transactions" in nudge(project, "explain", "nobody", succeeds=False)
