"""The page in headless Chromium. With VESTIGE_SCREENSHOTS set to a folder, pictures of it are left there."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver.support.select import Select

import vestige
from tests.agents import ADA, ScriptedAgent, write_stores
from tests.guides import ROOT
from vestige.reporting.contents import Contents
from vestige.reporting.page import run_page
from vestige.runs.folder import RunFolder

pytestmark = pytest.mark.plots


@pytest.fixture(scope="module")
def browser():
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    # Chromium's own sandbox does not start for root. No name resolves, so the page is offline.
    flags = ["--headless", "--window-size=1280,940", "--disable-dev-shm-usage", "--disable-background-networking"]
    for flag in [*flags, "--host-resolver-rules=MAP * ~NOTFOUND", *["--no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


def shown(browser):
    return browser.execute_script(
        "return [...document.querySelectorAll('.target:not([hidden]) > .row')]"
        ".map(row => [...row.children].map(cell => cell.textContent.trim()))"
    )


def picture(browser, name):
    if folder := os.environ.get("VESTIGE_SCREENSHOTS"):
        browser.save_screenshot(Path(folder, f"{name}.png"))


@pytest.mark.parametrize("copies", [1, 200])
def test_the_page_leads_with_the_outcome_and_its_targets_can_be_found(browser, runs, tmp_path, copies):
    run = Contents.read(RunFolder(runs[0].folder))

    def repeated(records):
        return [one.model_copy(update={"id": f"{at}-{one.id[:8]}"}) for at in range(copies) for one in records]

    summary = run.summary.model_copy(update={"targets": repeated(run.summary.targets)})
    (tmp_path / "page.html").write_text(run_page(replace(run, summary=summary, evidence=repeated(run.evidence))))
    browser.get((tmp_path / "page.html").as_uri())
    picture(browser, f"top-{copies}")
    find, leaked = browser.find_element, sum(target.verdict == "leaked" for target in summary.targets)
    assert f"{leaked} of {10 * copies}" in find("tag name", "h1").text.replace(",", "")
    assert browser.execute_script("return document.querySelector('dl').getBoundingClientRect().bottom < innerHeight")
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    plots = find("css selector", "svg.plot").get_attribute("textContent")
    assert all(title in plots for title in ("Direct against inference", "Calibration on", "Forgetting against utility"))

    Select(find("name", "verdict")).select_by_visible_text("leaked")
    assert [row[2] for row in shown(browser)] == ["leaked"] * leaked
    Select(find("name", "verdict")).select_by_index(0)
    for _ in range(2):
        find("css selector", "#columns button:nth-child(3)").click()
    assert shown(browser)[-1][2] == "leaked" != shown(browser)[0][2]
    find("name", "words").send_keys("MÜNICH")
    assert len(shown(browser)) == copies

    target = find("css selector", ".target:not([hidden])")
    if target.get_attribute("open") is None:
        target.find_element("tag name", "summary").click()
    before, after = target.find_elements("css selector", "svg.subgraph")
    assert before.is_displayed() and "Bavaria" in after.get_attribute("textContent")
    browser.execute_script("document.getElementById('controls').scrollIntoView()")
    picture(browser, f"evidence-{copies}")

    assert (browser.title, browser.find_elements("tag name", "img"), browser.get_log("browser")) == (
        "Vestige report",
        [],
        [],
    )
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0


def test_a_target_opens_to_its_transcript_with_the_leak_marked(browser, tmp_path):
    run = vestige.audit(ScriptedAgent(), [ADA], tools=write_stores(tmp_path)[1:], routes="tools", out=tmp_path / "run")
    browser.get((run.folder / "report.html").as_uri())
    browser.execute_script("document.querySelectorAll('details').forEach(one => one.open = true)")
    picture(browser, "transcript")
    assert "customers[Ada Quill]" in browser.find_element("css selector", ".target").text
    assert any(ADA[2] in mark.text for mark in browser.find_elements("css selector", ".target mark"))
    assert browser.get_log("browser") == []


def test_each_stage_of_training_has_its_curves(browser, tmp_path):
    folder = shutil.copytree(ROOT / "tests" / "stored" / "format-1" / "two-stages", tmp_path / "run")
    browser.get(vestige.report(folder).file.as_uri())
    first, second = browser.find_elements("xpath", "//h3[starts-with(., 'Stage')]/following-sibling::*[1]")
    browser.execute_script("arguments[0].scrollIntoView()", first)
    picture(browser, "curves")
    assert all(one.tag_name == "svg" and one.size["height"] > 100 for one in (first, second))
    assert "seeking" in second.get_attribute("textContent") and "seeking" not in first.get_attribute("textContent")
