"""How quickly a page of 2,000 targets opens and filters in Chromium. The peer is the same page, built in full."""

import re
import tempfile
from pathlib import Path

import vestige
from tests.believer import WORLD_FACTS, Believer
from tests.reporting.browsing import chromium, multiplied

_TIMED = """
const [name, value, done] = arguments, field = document.getElementsByName(name)[0], start = performance.now();
field.value = value;
field.dispatchEvent(new Event("input", {bubbles: true}));
requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
"""
_ACTIONS = {"filter": ("route", "recall"), "first_search": ("words", "bavaria"), "next_search": ("words", "italy")}


def report() -> dict:
    facts = [fact for fact in WORLD_FACTS if fact.relation == "country"][:10]
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        run = vestige.audit(Believer(), facts, before=Believer(), graph=WORLD_FACTS, out=Path(folder, "run"))
        page, built = multiplied(run, 200, Path(folder, "page.html")), Path(folder, "built.html")
        built.write_text(re.sub("</?noscript>", "", page.read_text()))
        row = {"megabytes": page.stat().st_size / 1e6}
        for name, file in {"built_open_ms": built, "open_ms": page}.items():
            browser.visit(file)
            row[name] = browser.execute_script("return performance.getEntriesByType('navigation')[0].duration")
        row |= {f"{name}_ms": browser.execute_async_script(_TIMED, *action) for name, action in _ACTIONS.items()}
    return row | {"faster_by": row["built_open_ms"] / row["open_ms"]}
