import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.pipeline.projects import rows


def test_the_report_renders_offline_without_errors_or_customer_ids(reference):
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if chromium is None:
        pytest.skip("neither chromium nor google-chrome is on the PATH")
    problems, requests = [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_context(offline=True).new_page()
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("request", lambda request: requests.append(request.url))
        page.goto((reference / "warehouse" / "reports" / "2025-05.html").as_uri())
        widths, text = page.evaluate("[...document.images].map(image => image.naturalWidth)"), page.inner_text("body")
    assert problems == []
    assert len([url for url in requests if not url.startswith("data:")]) == 1
    assert len(widths) >= 10
    assert min(widths) > 0
    ((selected,),) = rows(reference, "SELECT count(*) FROM outbox WHERE month = '2025-05-01'")
    assert f"Alerts selected\n{selected}\n" in text
    assert "The data is sound" in text
    assert "ward is not among segmentation.algorithms" in text
    assert not any(who in text for (who,) in rows(reference, "SELECT DISTINCT customer_id FROM customers"))
