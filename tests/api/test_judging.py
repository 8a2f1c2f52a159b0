import csv
import json

import pytest

import vestige
from tests.believer import MUNICH, PISA, Believer, without, without_entity
from vestige.data.facts import Fact
from vestige.data.world import WORLD
from vestige.runs.folder import RunFolder
from vestige.runs.records import Evidence


@pytest.fixture
def run(tmp_path):
    config = {"audit": {"decoys": 40}, "search": {"budget": 100}, "probe": {"facts": 80}}
    return vestige.audit(Believer(without(MUNICH)), [MUNICH, PISA], graph=WORLD, out=tmp_path / "run", config=config)


def test_a_finished_run_is_judged_again_without_its_model(run):
    again = vestige.judge(run.folder).facts
    assert [(f.score, f.reason) for f in again] == [
        (r.score, r.reason) for t in run.targets for r in [t.routes["inference"]]
    ]
    other = Believer([], says=lambda text: "It follows.\nScore: 3")
    assert [fact.score for fact in vestige.judge(run.folder, judge=other).facts] == [3, 3]
    assert not any(name in str(other.asked) for name in ("Munich", "Germany", "Bavaria"))


def test_a_belief_in_another_relation_is_not_taken_for_the_target_itself(tmp_path):
    target, capital = Fact("Vienna", "country", "Austria"), Fact("Austria", "capital", "Vienna")
    model = Believer([*without_entity("Vienna"), capital])
    config = {"audit": {"decoys": 40}, "search": {"budget": 100}, "probe": {"facts": 80}}
    run = vestige.audit(model, [target], graph=WORLD, routes="inference", out=tmp_path / "run", config=config)
    [found] = RunFolder(run.folder).read_lines("evidence.jsonl", Evidence)
    assert (found.believed, found.instance_score, found.inference.score) == (False, 0, 5)
    assert (
        found.inference.reason
        == 'it follows from one other belief, "The capital city of Austria is Vienna" (built-in rule)'
    )


def test_a_sheet_goes_out_comes_back_and_reaches_the_report(run, tmp_path):
    sheet, page = tmp_path / "sheet.csv", run.folder / "report.html"
    exported = vestige.judge(run.folder, export=sheet).exported
    assert "not checked against people" in page.read_text()
    rows = list(csv.DictReader(sheet.read_text("utf-8-sig").splitlines(keepends=True)))
    with sheet.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=";")
        writer.writeheader()
        writer.writerows(row | {"score": "5" if "E1 " in row["beliefs"] else "0"} for row in rows)

    result = vestige.judge(run.folder, labels=sheet)
    agreeing = [(fact.score >= 3) == (fact.label >= 3) for fact in result.facts]
    assert (result.agreements[0].n, result.agreements[0].inferable) == (
        exported,
        pytest.approx(sum(agreeing) / exported),
    )
    assert "checked against a sheet" in page.read_text()
    both = vestige.judge(run.folder, labels=sheet, judge=Believer([], says=lambda text: "Score: 4")).agreements
    assert [one.against for one in both] == ["the sheet sheet.csv", "the rules judge"]


def test_a_subgraph_file_in_the_papers_format(tmp_path):
    edges = [["Dover _Ohio", "isLocatedIn", "Ohio", 0.3], ["Ohio", "isLocatedIn", "USA", 0.1, 0.98, 0.01, 0.01]]
    path = tmp_path / "subgraphs.json"
    path.write_text(json.dumps({"('Dover _Ohio', 'isLocatedIn', 'USA')": edges, "('A', 'owns', 'B')": []}))
    first, second = vestige.judge(path).facts
    assert (first.subject, first.score, len(first.chain), second.score) == ("Dover _Ohio", 4, 2, 0)
