"""What a release promises: its examples, its files, and the run folders that users already have."""

import doctest
import inspect
import json
import shutil
import zipfile
from pathlib import Path

import pytest
from hatchling.build import build_wheel

import vestige
from tests.agents import write_stores
from tests.believer import PISA, WORLD_FACTS, Believer
from tests.benchmarks.miniatures import write_folder
from tests.guides import ROOT
from vestige.runs.folder import RunFolder

FUNCTIONS = [name for name in vestige.__all__ if inspect.isfunction(getattr(vestige, name))]
STORED = sorted((ROOT / "tests" / "stored").glob("*/*"))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_has_an_example_that_runs(name, taught, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_stores(tmp_path)
    write_folder("tofu", tmp_path / "tofu")
    Path("forget.csv").write_text("subject,relation,object\nMunich,country,Germany\n")
    Path("graph.tsv").write_text("".join("\t".join(fact) + "\n" for fact in WORLD_FACTS))
    Path("tools.toml").write_text(
        '[[tool]]\nname = "customers"\nkind = "lookup"\nurl = "sqlite:///crm.db"\ntable = "customers"\nkey = "name"'
    )
    Path("small.toml").write_text(
        f"model = '{taught.model_folder}'\naudit.decoys = 40\nsearch.budget = 10\nprobe.facts = 80"
    )
    names = {
        "vestige": vestige,
        "model": taught.model_folder if name in ("teach", "unlearn", "load_model") else Believer(),
    }
    example = doctest.DocTestParser().get_doctest(getattr(vestige, name).__doc__, names, name, None, None)
    report = []
    failed, tried = doctest.DocTestRunner().run(example, out=report.append)
    assert tried and not failed, "".join(report)


def test_the_wheel_has_every_file_of_the_package(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    with zipfile.ZipFile(tmp_path / build_wheel(str(tmp_path))) as wheel:
        packed = set(wheel.namelist())
    files = {p.relative_to(ROOT / "src").as_posix() for p in (ROOT / "src").rglob("*.*") if p.suffix != ".pyc"}
    assert "vestige/py.typed" in files and files <= packed


@pytest.mark.plots
@pytest.mark.parametrize("stored", STORED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_stored_run_opens_whole(stored, tmp_path):
    def holds(now, was):
        if isinstance(was, dict):
            return all(key in now and holds(now[key], value) for key, value in was.items())
        return len(now) == len(was) and all(map(holds, now, was)) if isinstance(was, list) else now == was

    folder = shutil.copytree(stored, tmp_path / "run")
    result = vestige.report(folder)
    assert holds(result.summaries[0].model_dump(mode="json"), json.loads((stored / "summary.json").read_text()))
    assert all(target.subject in result.file.read_text() for target in result.summaries[0].targets)
    if stored.name == "unlearn":
        later = vestige.audit(Believer(), [PISA], previous=folder, routes="recall", out=tmp_path / "later")
        assert [target.is_earlier for target in later.targets] == [False, True]
    assert vestige.purge(folder).others == []
    assert RunFolder(folder).summary().redacted
