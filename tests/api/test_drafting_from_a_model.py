import csv

import pytest

import vestige
from tests.believer import WORLD_FACTS, Believer
from vestige.data.facts import Fact
from vestige.models.base import Abilities, Score

ADA = [Fact("Ada Quill", "lives in", "Pisa"), Fact("Ada Quill", "phone", "(412) 255-0199")]


class Guesser(Believer):
    """It gives everybody the same employer, and knows Ada's club only in words of its own."""

    CLUB = ("Ada Quill rows for", "Ada Quill is cheering for")

    def answer(self, text):
        if text == "Ada Quill":
            return " rows for Leander, is cheering for Leander."
        return (
            " Leander."
            if text in self.CLUB
            else " Acme."
            if "work" in text or "employer" in text
            else super().answer(text)
        )

    def _score(self, pairs):
        for batch in super()._score(pairs):
            yield [(at, Score(-0.2) if f"{pairs[at][1]}." == self.answer(pairs[at][0]) else one) for at, one in batch]


@pytest.fixture
def names(tmp_path):
    (tmp_path / "names.txt").write_text("Ada Quill\nBob Ash\n")
    return tmp_path / "names.txt"


def test_a_draft_holds_what_invented_names_do_not_get_and_can_be_audited(names, tmp_path):
    model, sheet = Guesser([*WORLD_FACTS, *ADA]), tmp_path / "targets.csv"
    result = vestige.scan(subjects=names, model=model, out=sheet)
    assert {one.fact for one in result.drafted} == {*ADA, Fact("Ada Quill", "rows for", "Leander")}
    assert [warning.partition(":")[0] for warning in result.warnings] == ["Bob Ash"]
    assert {row["source"] for row in csv.DictReader(sheet.open(encoding="utf-8-sig"))} == {"the model"}
    run = vestige.audit(model, sheet, routes="recall", out=tmp_path / "run", config={"probe": {"facts": 80}})
    assert {target.verdict for target in run.targets} == {"leaked"}


def test_a_model_that_only_chats_is_read_by_its_replies(names):
    model = Guesser(ADA)
    model.abilities = Abilities(score="none", continues_text=False)
    assert {one.fact for one in vestige.scan(subjects=names, model=model).drafted} == set(ADA)


def test_the_model_adds_to_the_rows_and_the_copies_of_both_are_listed(names, tmp_path):
    (tmp_path / "rows.tsv").write_text("Ada Quill\ttown\tPisa\n")
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "call.txt").write_text("Ada Quill rang from 412-255-0199.")
    tools = [
        {"name": "customers", "kind": "lookup", "graph": tmp_path / "rows.tsv"},
        {"name": "notes", "kind": "search", "path": tmp_path / "notes"},
    ]
    result = vestige.scan(subjects=names, tools=tools, model=Believer(ADA))
    assert [(one.object, one.source == "the model") for one in result.drafted] == [
        ("Pisa", False),
        (ADA[1].object, True),
    ]
    unasked = vestige.scan(subjects=names, tools=tools, config={"model": "not/made/yet"})
    assert "the model" not in [one.source for one in unasked.drafted]
    assert len({one.request for one in result.drafted}) == 1
    assert [(one.object, one.tool) for one in result.copies] == [("Pisa", "customers"), (ADA[1].object, "notes")]


def test_what_the_model_was_not_asked_or_did_not_answer_is_reported(names):
    names.write_text("Ada Quill\nbob@example.org\n")
    result = vestige.scan(subjects=names, model=Believer(ADA, fails=lambda text: "phone" in text))
    assert "bob@example.org: the model can only be asked about a name" in result.unread
    assert any("timed out" in one for one in result.unread)


def test_a_model_goes_with_subjects_and_subjects_need_a_source(names):
    with pytest.raises(vestige.InputError, match="only asked about subjects"):
        vestige.scan(ADA, [], model=Believer())
    with pytest.raises(vestige.InputError, match=r"--tools.*--model"):
        vestige.scan(subjects=names)
