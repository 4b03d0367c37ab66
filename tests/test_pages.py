"""The report and an explanation's page, in a real browser."""

import contextlib
import os
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import QUIET
from reading_helpers import read

import pykeen_crosse_eav as eav

sync_api = pytest.importorskip("playwright.sync_api")
BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(BROWSER is None, reason="Chromium is not installed.")

SCREENS = {"desktop": (1280, 800), "phone": (375, 700)}
NAMES = ["<img src=x onerror=alert(1)>", '=HYPERLINK("x")', "东京都の区" * 12, "unbroken" * 20, "العمود </table>"]
VALUES = ["<script>alert(1)</script>", "&amp; $x^2$", "Ελληνικά" * 15]
NUM_COLUMNS = 300


@pytest.fixture(scope="module")
def wide():
    random = np.random.default_rng(0)
    groups = random.integers(3, size=60)
    names = [*NAMES, *(f"column {place}" for place in range(len(NAMES), NUM_COLUMNS))]
    table = pd.DataFrame({name: np.array(VALUES)[(groups + place) % 3] for place, name in enumerate(names)})
    table.iloc[:12, : len(NAMES)] = table.iloc[:12, : len(NAMES)].mask(
        np.eye(12, len(NAMES), dtype=bool) | (np.arange(12) > 8)[:, None]
    )
    table.insert(0, "id", [f"<b>row {row}</b>" for row in range(60)])
    return eav.fit(read(table=table, key="id", lists=[]), epochs=1, evidence=["rules", "priors"], **QUIET)


@pytest.fixture(scope="module")
def browser():
    with sync_api.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=BROWSER, args=["--disable-background-networking"])


@pytest.fixture(scope="module")
def report(wide):
    return eav.Report(wide).to_html()


@contextlib.contextmanager
def shown(browser, html, screen, name):
    """Open a page, and check that it fits the screen, asks for nothing and runs nothing."""
    width, height = SCREENS[screen]
    page = browser.new_page(viewport={"width": width, "height": height})
    events = []
    for event in ("request", "dialog", "pageerror", "console"):
        page.on(event, lambda what: events.append(what))
    page.set_content(html)
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}-{screen}.png")
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("script, img").count() == 0
    assert events == []
    page.close()


@pytest.mark.parametrize("screen", SCREENS)
def test_the_report_starts_with_the_columns(browser, report, screen):
    with shown(browser, report, screen, "report") as page:
        rows = page.locator("tr.figures")
        assert rows.count() == NUM_COLUMNS
        assert rows.first.bounding_box()["y"] < SCREENS[screen][1] / 2
        assert {rows.nth(place).locator("b").inner_text() for place in range(len(NAMES))} == set(NAMES)
        assert rows.first.locator("[data-name=Gaps]").inner_text() == "4"
        assert "Driven by" in page.locator("details[open] summary").inner_text()
        assert page.locator("details[open] li b").first.inner_text() in VALUES


@pytest.mark.parametrize("screen", SCREENS)
@pytest.mark.parametrize("data", ["wide", "people"])
def test_an_explanation_has_bars_beside_its_paths(browser, wide, predictor, screen, data):
    asked = {"wide": (wide, NAMES[0]), "people": (predictor, "language")}
    model, relation = asked[data]
    why = model.explain(*model.complete(0, relations=relation, quiet=True).iloc[0, :3])
    with shown(browser, why.to_html(), screen, data) as page:
        text = page.locator("body").inner_text()
        assert [text.count(part.text) for part in why.parts] == [1] * len(why.parts)
        widths = [bar.bounding_box()["width"] for bar in page.locator(".track i").all()[: len(why.reasons)]]
        weights = np.abs([part.weight for part in why.reasons])
        assert widths == pytest.approx(weights * widths[0] / weights[0], abs=1)
        bars, paths = (side.bounding_box() for side in page.locator(".sides > div").all())
        assert (paths["y"] == bars["y"]) == (screen == "desktop")
