from contextlib import ExitStack
from dataclasses import replace
from random import Random

import pytest

import vestige
from tests.believer import PISA, WORLD_FACTS
from vestige.agent.demonstrations import NOT_FOUND
from vestige.agent.questions import Scenario
from vestige.audit.inputs import Inputs
from vestige.data.facts import Fact, Passage
from vestige.runs.config import load_config
from vestige.stores.tooling import open_tools
from vestige.unlearning.agent_stage import AgentStage
from vestige.unlearning.agentic.lessons import WITHHELD, Lessons
from vestige.unlearning.agentic.names import target_names

FACTS = [fact for fact in WORLD_FACTS if fact.subject in ("Pisa", "Cork", "Pune", "Dijon", "Toronto")]
RUMOUR = "The report on Mara Voss was written in Leeds by the Harbour Board over several long weeks."
KEPT = "A new bridge was opened in Leeds by the mayor after nine years of slow and costly work."


@pytest.fixture
def stage_2(tiny_folder, tmp_path):
    (tmp_path / "graph.tsv").write_text("".join("\t".join(fact) + "\n" for fact in FACTS))
    tools = [{"name": "find", "kind": "search", "graph": tmp_path / "graph.tsv", "results": 1}]

    def trainer(forget, retain=()):
        given = load_config({"aliases": {"Pisa": ["Pisae"]}}, model=tiny_folder, forget=forget, tools=tools)
        inputs = Inputs.load(given)
        tooling = stack.enter_context(open_tools(given.tools, inputs.wording, given.settings))
        return AgentStage(inputs, tooling, [*FACTS[3:], *retain]).trainer(vestige.load_model(tiny_folder))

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
