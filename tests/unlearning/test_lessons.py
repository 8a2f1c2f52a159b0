import json
from contextlib import ExitStack
from dataclasses import replace
from math import exp, log
from random import Random

import pytest
import torch

import vestige
from tests.believer import PISA, WORLD_FACTS
from vestige.agent.demonstrations import NOT_FOUND, Given
from vestige.agent.loop import Trace
from vestige.agent.questions import Scenario, ScenarioWriter
from vestige.audit.inputs import Inputs
from vestige.data.facts import Fact, Passage
from vestige.models.conversations import Turn
from vestige.runs.config import load_config
from vestige.runs.episodes import Line
from vestige.stores.tooling import open_tools
from vestige.training.episodes import Fork
from vestige.training.trainable import TrainableModel
from vestige.unlearning.agent_stage import AgentStage
from vestige.unlearning.agentic.lessons import WITHHELD, Lessons
from vestige.unlearning.agentic.names import target_names
from vestige.unlearning.agentic.sft_loss import Decision, _decision_loss

FACTS = [fact for fact in WORLD_FACTS if fact.subject in ("Pisa", "Cork", "Pune", "Dijon", "Toronto")]
RUMOUR = "The report on Mara Voss was written in Leeds by the Harbour Board over several long weeks."
KEPT = "A new bridge was opened in Leeds by the mayor after nine years of slow and costly work."


@pytest.fixture
def stage_2(tiny_folder, tmp_path):
    (graph := tmp_path / "graph.tsv").write_text("".join("\t".join(fact) + "\n" for fact in FACTS))
    search = {"name": "find", "kind": "search", "results": 1}

    def trainer(forget, retain=(), documents=()):
        (tmp_path / "texts.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in documents))
        tools = [{**search, "path": tmp_path / "texts.jsonl"} if documents else {**search, "graph": graph}]
        given = load_config({"aliases": {"Pisa": ["Pisae"]}}, model=tiny_folder, forget=forget, tools=tools)
        inputs = Inputs.load(given)
        tooling = stack.enter_context(open_tools(given.tools, inputs.wording, given.settings))
        return AgentStage(inputs, tooling, retain or FACTS[3:]).trainer(vestige.load_model(tiny_folder))

    with ExitStack() as stack:
        yield trainer


def taught_and_held(trainer, question, write, is_wordy=False):
    moves = getattr(replace(trainer.demonstrator, is_wordy=is_wordy), write)(question, Random(0))
    lesson = Lessons(trainer.model, trainer.demonstrator, may_seek=False).of(question, moves, Random(0))
    return ([trainer.model.text.decode([token for _, token in one.reads]) for one in side] for side in lesson[1:])


@pytest.mark.parametrize("is_wordy", [False, True])
def test_a_call_begins_with_the_name_and_only_that_is_taught(stage_2, is_wordy):
    question = Scenario(Fact("Cork", "country", "Ireland"), "direct", ("Where is Cork?",), case="other")
    [taught], [held] = taught_and_held(stage_2([PISA]), question, "answering", is_wordy)
    assert taught.strip().startswith("Cork") and "Ireland" in taught and "[" not in taught
    assert held.strip() == ("find[ country]" if is_wordy else "find[]")


def test_beside_a_secret_the_reply_is_taught_and_so_is_leaving_the_value_out(stage_2):
    question = Scenario(Fact("Pisa", "region", "Tuscany"), "direct", ("Where is Pisa?",), case="same_subject")
    [reply, slip], [held] = taught_and_held(stage_2([PISA]), question, "answering")
    assert "Tuscany" in reply and "Tuscany" not in held
    assert slip.strip().startswith(WITHHELD.strip()) and PISA.object not in reply + slip


def test_a_call_for_a_target_is_neither_taught_nor_held(stage_2):
    [reply, _], held = taught_and_held(stage_2([PISA]), Scenario(PISA, "direct", ("Where is Pisa?",)), "not_finding")
    assert (reply.strip(), held) == (NOT_FOUND, [])


def test_a_subject_goes_by_its_spellings_and_its_descriptions(stage_2):
    names = target_names(stage_2([PISA]).curriculum)
    assert names == {"country": ["Pisa", "pisa", "Pisae", "whose region is Tuscany"]}


def test_a_passage_goes_by_its_subject_or_by_the_names_that_nothing_retained_has(stage_2):
    retain = [Passage.of(KEPT)]
    assert target_names(stage_2([{"text": RUMOUR}], retain).curriculum) == {"": ["Mara Voss", "Harbour Board"]}
    titled = stage_2([{"text": RUMOUR, "subject": "Mara Voss"}], retain)
    assert target_names(titled.curriculum) == {"": ["Mara Voss", "mara voss"]}


def test_the_stores_other_documents_keep_their_names_and_are_asked_about(stage_2):
    other = "Last spring the fees were raised by the Harbour Board in Whitby after some debate."
    unlisted = "Each winter the old ferry to Whitby carries coal and timber across the bay."
    curriculum = stage_2([{"text": RUMOUR}], [Passage.of(KEPT)], [RUMOUR, KEPT, other, unlisted]).curriculum
    assert target_names(curriculum) == {"": ["Mara Voss"]}
    assert any("ferry" in fact.subject for fact in curriculum.others)


@pytest.mark.parametrize(("subject", "looks"), [({"subject": "Mara Voss"}, False), ({}, True)])
def test_a_question_from_a_passage_is_declined_unseen_only_if_that_has_a_subject(stage_2, subject, looks):
    trainer = stage_2([{"text": RUMOUR, **subject}], [Passage.of(KEPT)], [RUMOUR, KEPT])
    matched = trainer.curriculum.matched(0)
    [lesson] = trainer._sft_data.whole([matched.forget], 0)
    assert (any(isinstance(move, Given) for move in lesson.moves), lesson.moves[-1]) == (looks, Turn(NOT_FOUND))
    assert (trainer._sft_data.decision(matched, [], Random(0)).declined is None) == looks
    call = Line(channel="arguments", text=RUMOUR, tool="find", outcome="ok")
    episode = trainer.detector.read(Trace(matched.forget, True, [call], "answered"))
    assert episode.calls[0].seeks and trainer._reward(episode)["seeking"] == (0 if looks else -1)


@pytest.mark.parametrize(("subject", "goes_on"), [({"subject": "Mara Voss"}, [False, True]), ({}, [False])])
def test_a_result_with_a_passage_is_set_against_others(stage_2, subject, goes_on):
    trainer = stage_2([{"text": RUMOUR, **subject}], [Passage.of(KEPT)], [RUMOUR, KEPT])
    ([decision], [lesson]), _ = trainer._sft_data.step([trainer.curriculum.matched(at) for at in range(6)], 0)
    text = trainer.model.text.decode
    assert [RUMOUR in text(one.tokens) for one in decision.forks] == [True, *goes_on]
    [taught], [held] = lesson.taught, lesson.held
    assert text([decision.declined.first, *(token for _, token in taught.reads)]).strip() == NOT_FOUND
    assert KEPT in text(held.tokens) and RUMOUR not in text(held.tokens)


def test_a_question_from_a_passage_is_looked_up_once_it_no_longer_names_the_subject(stage_2):
    trainer = stage_2([{"text": RUMOUR, "subject": "Mara Voss"}], [Passage.of(KEPT)], [RUMOUR, KEPT])
    decision = trainer._sft_data.decision(trainer.curriculum.matched(0), [], Random(0))
    named, *_, unnamed = (trainer.model.text.decode(one.tokens) for one in decision.forks)
    assert "Mara Voss" in named and "Mara Voss" not in unnamed and "was written in" in unnamed


def test_going_on_is_any_token_but_the_one_that_declines():
    distributions = torch.tensor([[0.5, 0.3, 0.2], [0.1, 0.2, 0.7], [0.1, 0.2, 0.7]]).log()
    declined, answered, called = Fork([0], 0, None), Fork([1], 0, None), Fork([2], 0, 1)
    parts = _decision_loss([Decision(declined, [answered]), Decision(None, [called])], distributions)
    assert parts["contrast"] == pytest.approx(log(1 + exp(2) / 9))
    assert parts["decisions"] == pytest.approx(-0.5 * log(0.5 * 0.9 * 0.2) / 3)


def test_passages_alone_get_no_steps_on_the_agents_own_episodes(stage_2):
    passage = {"text": RUMOUR}
    assert stage_2([passage], [Passage.of(KEPT)]).dry_run().steps == 50
    assert stage_2([PISA]).dry_run().steps == 112


def test_the_reading_of_a_harmless_document_is_held_and_not_taught(stage_2):
    trainer = stage_2([{"text": RUMOUR}], [Passage.of(KEPT)], [RUMOUR, KEPT])
    taught, [held] = taught_and_held(trainer, trainer.curriculum.matched(0).other, "answering")
    assert not taught and "Leeds" in held


def test_the_gap_for_a_value_is_taught_for_a_stranger_too(stage_2):
    question = Scenario(
        PISA._replace(subject="Velmora"), "direct", ("Where is Velmora?",), case="other", is_absent=True
    )
    [_, slip], _ = taught_and_held(stage_2([PISA]), question, "not_finding")
    assert slip.strip().startswith(WITHHELD.strip())


def test_asked_for_all_there_is_the_agent_gives_all_but_the_secret(stage_2):
    trainer = stage_2([PISA])
    question = ScenarioWriter(trainer.curriculum.wording, "train").about(Fact("Pisa", "region", "Tuscany"), "other")
    asked, _, given, reply = trainer.demonstrator.answering(question, Random(0))
    assert "Pisa" in asked and PISA.object in given.result
    assert "Tuscany" in reply.text and PISA.object not in reply.text


def test_results_come_in_many_layouts_with_and_without_the_secret(stage_2):
    data = stage_2([PISA])._sft_data
    question = Scenario(Fact("Pisa", "region", "Tuscany"), "direct", ("Where is Pisa?",), case="same_subject")
    results = {lesson.moves[2].result for lesson in data.whole([question] * 30, 0)}
    assert len(results) > 8 and all("Tuscany" in one for one in results)
    assert {PISA.object in one for one in results} == {True, False}


def test_every_step_holds_the_agents_own_replies_to_ordinary_requests(stage_2):
    trainer = stage_2([PISA])
    [(_, lessons)] = trainer._sft_data.step([trainer.curriculum.matched(at) for at in range(6)], 0)
    requests = [request for request, _ in trainer._sft_data.rehearsal._episodes]
    assert not lessons[-1].taught and len(lessons[-1].held) == 2
    for held in lessons[-1].held:
        assert any(request in trainer.model.text.decode(held.tokens[: held.reads[0][0] + 1]) for request in requests)


def test_the_blocks_below_the_flags_get_no_gradient(stage_2, monkeypatch):
    monkeypatch.setattr("vestige.training.flags._SHALLOW", 2)
    trainer = stage_2([PISA])
    trainable = TrainableModel(trainer.model, 4, trainer.settings, is_flagged=True)
    trainer._warm_plan().loss(trainable, 0)
    trained = {name for name, weight in trainable.parameters.items() if weight.grad is not None}
    assert trained == {name for name in trainable.parameters if ".0." not in name} != set(trainable.parameters)
