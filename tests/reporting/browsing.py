"""A page in headless Chromium. With VESTIGE_SCREENSHOTS set to a folder, pictures of it are left there."""

import os
import shutil
from base64 import b64decode
from contextlib import contextmanager
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import pytest
from pypdf import PdfReader
from selenium import webdriver

from tests.guides import ROOT
from vestige.reporting.contents import Contents
from vestige.reporting.page import run_page
from vestige.runs.folder import RunFolder

AXE = ROOT / ".tools" / "axe" / "node_modules" / "axe-core" / "axe.min.js"
DESKTOP, PHONE = (1280, 800), (390, 844)


class Browser(webdriver.Chrome):
    def visit(self, page, size=DESKTOP, scheme="light"):
        metrics = {"width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        self.get("about:blank")
        self.get(page.as_uri())

    def find(self, selector):
        return self.find_element("css selector", selector)

    def each(self, selector, expression):
        """The expression's value for each `one` that the selector finds and that is drawn."""
        found = "[...document.querySelectorAll(arguments[0])].filter(one => one.checkVisibility())"
        return self.execute_script(f"return {found}.map(one => {expression})", selector)

    def open_all(self):
        """Twice, since a target's evidence is built only once it is open."""
        opening = "document.querySelectorAll('details').forEach(one => one.open = true); setTimeout(arguments[0], 30)"
        for _ in range(2):
            self.execute_async_script(opening)

    def violations(self):
        if not AXE.exists():
            pytest.skip("axe-core is not installed; .ci/run does that")
        self.execute_script(AXE.read_text())
        found = self.execute_async_script("axe.run({resultTypes: ['violations']}).then(arguments[0])")["violations"]
        return [(one["id"], one["impact"], one["nodes"][0]["html"]) for one in found]

    def printed(self, name):
        pdf = b64decode(self.execute_cdp_cmd("Page.printToPDF", {"preferCSSPageSize": True})["data"])
        if folder := os.environ.get("VESTIGE_SCREENSHOTS"):
            Path(folder, f"{name}.pdf").write_bytes(pdf)
        return PdfReader(BytesIO(pdf)).pages

    def picture(self, name):
        if folder := os.environ.get("VESTIGE_SCREENSHOTS"):
            width, height = self.execute_script("return [innerWidth, document.documentElement.scrollHeight]")
            clip = {"x": 0, "y": 0, "width": width, "height": min(height, 6000), "scale": 1}
            shot = self.execute_cdp_cmd("Page.captureScreenshot", {"captureBeyondViewport": True, "clip": clip})
            Path(folder, f"{name}.png").write_bytes(b64decode(shot["data"]))


@contextmanager
def chromium():
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    # Chromium's own sandbox does not start for root. No name resolves, so the page is offline.
    flags = ["--headless", "--hide-scrollbars", "--disable-dev-shm-usage", "--disable-background-networking"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-features=BackForwardCache"]
    for flag in [*flags, *["--no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(flag)
    with Browser(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
        yield browser


def multiplied(run, copies, page):
    run = Contents.read(RunFolder(run.folder))

    def repeated(records):
        return [one.model_copy(update={"id": f"n{at}-{one.id[:8]}"}) for at in range(copies) for one in records]

    summary = run.summary.model_copy(update={"targets": repeated(run.summary.targets)})
    page.write_text(run_page(replace(run, summary=summary, evidence=repeated(run.evidence))))
    return page
