"""What a model's folder says of its training, and what it must not."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

import vestige
from tests.guides import ROOT
from vestige.audit.history import MARKS, History, write_marks
from vestige.audit.inputs import Inputs
from vestige.data.facts import Fact, FactFile, Passage, Question
from vestige.runs.folder import RunFolder
from vestige.runs.records import FactRecord
from vestige.runs.settings import Settings
from vestige.runs.training import CutFact, CutPlan, DeepReport, RemainingLeak, TrainingReport

SPOUSE, PHONE = Fact("Ada", "spouse", "Bob"), Fact("Ada", "phone", "555 0101")
INVERSE, HELD, WATCHED = Fact("Bob", "spouse", "Ada"), Fact("Cy", "phone", "555 0102"), Fact("Di", "town", "Cork")
UNTOUCHED, MISTAKEN = Fact("Cy", "town", "Pisa"), Fact("Cy", "town", "Lima")
GRAPH = [SPOUSE, PHONE, INVERSE, HELD, WATCHED, UNTOUCHED]


def finished_run(path, held=(HELD,), cut=(INVERSE, MISTAKEN), leaks=((SPOUSE, [INVERSE]), (PHONE, []))):
    """As `unlearn` leaves it, less the weights and the marks."""
    (path / "model").mkdir(parents=True)
    run = RunFolder(path)
    run.write_text("cache.sqlite", "")
    run.write_lines("retain.jsonl", map(FactRecord.of, held))
    run.write_lines("watched.jsonl", [FactRecord.of(WATCHED)])
    deep = DeepReport(
        rounds=[CutPlan(leaking=[], cut=[CutFact(**f._asdict(), in_graph=f != MISTAKEN, targets=[]) for f in cut])],
        remaining=[
            RemainingLeak(target="t", fact=FactRecord.of(fact), chain=list(map(FactRecord.of, links)), protected=False)
            for fact, links in leaks
        ],
    )
    report = {"method": "level", "steps": 1, "learning_rate": 1, "lora_rank": 1, "facts": 2}
    run.write("training.json", TrainingReport(**report, deep=deep if cut else None))
    return run


def model_at(folder):
    return SimpleNamespace(name=str(folder))


def history_at(folder):
    files = FactFile(Path("forget"), [SPOUSE, PHONE]), FactFile(Path("graph"), GRAPH)
    return History.of(model_at(folder), Inputs(*files, Settings()))


def left_open(history, by_chain, among=GRAPH):
    return {fact for fact in among if history.left_open(fact, by_chain)}


def test_the_history_travels_with_the_model(tmp_path):
    write_marks(finished_run(tmp_path / "run"), [SPOUSE, PHONE])
    copy = shutil.copytree(tmp_path / "run" / "model", tmp_path / "elsewhere")
    for history in map(history_at, (copy, tmp_path / "run" / "model")):
        assert (history.seen, history.cut, history.is_deep) == ({HELD, WATCHED}, {INVERSE}, True)
        assert [left_open(history, by_chain) for by_chain in (False, True)] == [{PHONE}, {SPOUSE}]


def test_a_question_that_was_left_open_travels_too_and_a_passage_only_with_its_run(tmp_path):
    texts = [Question.of("Whom did Ada marry?", "Bob"), Passage.of("Bob married Ada in the spring of that year")]
    write_marks(finished_run(tmp_path / "run", leaks=[(text, []) for text in texts]), [])
    copy = shutil.copytree(tmp_path / "run" / "model", tmp_path / "elsewhere")
    found = [left_open(history_at(folder), False, texts) for folder in (copy, tmp_path / "run" / "model")]
    assert found == [{texts[0]}, {*texts}]


def test_the_file_is_the_same_whatever_the_values_are(tmp_path, monkeypatch):
    """So no guess at a value can be confirmed against it, even where the value is another fact's subject."""
    monkeypatch.setattr("secrets.token_hex", lambda _: "salt")

    def written(spouse, number):
        target, inverse = SPOUSE._replace(object=spouse), INVERSE._replace(subject=spouse)
        held = [HELD._replace(object=number), Fact(spouse, "town", "Pune"), Passage.of(f"{number} is her number now")]
        run = finished_run(tmp_path / spouse, held, [inverse], [(target, [inverse])])
        write_marks(run, [target])
        return (run.path / "model" / MARKS).read_text()

    text = written("Bob", "555 0102")
    assert text == written("Eve", "555 0199")
    assert len(json.loads(text)["seen"]) == 3
    assert not any(name in text for name in ("Ada", "Cy", "spouse", "phone"))


def test_a_mark_covers_a_subjects_other_objects_but_never_a_target(tmp_path):
    write_marks(finished_run(tmp_path, [HELD._replace(object="555 0103"), PHONE._replace(object="555 0104")]), [PHONE])
    assert history_at(tmp_path / "model").seen == {HELD, WATCHED}


def test_two_runs_share_no_mark(tmp_path):
    for name in "ab":
        write_marks(finished_run(tmp_path / name), [SPOUSE])
    first, second = (json.loads((tmp_path / name / "model" / MARKS).read_text())["seen"] for name in "ab")
    assert first and not {*first} & {*second}


def test_a_second_stage_keeps_the_history_of_a_first_that_was_moved(tmp_path):
    write_marks(finished_run(tmp_path / "first"), [SPOUSE, PHONE])
    moved = shutil.move(tmp_path / "first" / "model", tmp_path / "moved")
    write_marks(finished_run(tmp_path / "second", [UNTOUCHED], cut=()), [SPOUSE, PHONE], continues=model_at(moved))
    history = history_at(tmp_path / "second" / "model")
    assert (history.seen, history.cut, history.is_deep) == ({HELD, WATCHED, UNTOUCHED}, {INVERSE}, True)
    assert [left_open(history, by_chain) for by_chain in (False, True)] == [{PHONE}, {SPOUSE}]


@pytest.mark.parametrize("place", ["unlearn", "two-stages", "two-stages/stage1"])
def test_a_model_without_marks_is_read_from_the_run_in_which_it_lies(place, tmp_path):
    runs = shutil.copytree(ROOT / "tests" / "stored" / "format-1", tmp_path / "runs")
    (runs / place / "model").mkdir()
    (runs / place.split("/")[0] / "cache.sqlite").touch()
    listed = [RunFolder(runs / place).read_lines(f"{name}.jsonl", FactRecord) for name in ("retain", "watched")]
    assert listed[0] and history_at(runs / place / "model").seen == {one.fact for some in listed for one in some}


def test_damaged_marks_are_not_taken_for_no_training(tmp_path):
    (tmp_path / MARKS).write_text('{"seen": []}')
    with pytest.raises(vestige.InputError, match=f"{MARKS}: damaged"):
        history_at(tmp_path)
