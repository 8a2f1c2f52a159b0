"""Local models that think before they answer."""

import math

import pytest

import vestige
from tests.halves import emulated_halves
from tests.models.local.test_conversations import CALLS, TOOLS, TURNS
from tests.tiny import make_reciter, make_tokenizer
from vestige.models.base import Chat, Reply, Sampling, ThinkingChat
from vestige.models.conversations import TRIAL_TOOL, Call, ChatConfig, Turn
from vestige.models.local.draft import THINKING_CUT, Draft, Limits
from vestige.models.local.text import Text
from vestige.models.local.transcript import Transcript
from vestige.models.thinking import TAGS

HISTORY = "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>{% endfor %}<s>assistant{{ '\n' }}"
STYLES = {
    "the model opens": HISTORY,
    "the template opens": HISTORY + "<think>",
    "optional": HISTORY + "{% if not enable_thinking %}<think>{{ '\n\n' }}</think>{{ '\n\n' }}{% endif %}",
}
THOUGHTS = [" Germany", " Italy", " France", " Peru", " Japan", " Spain", " Egypt", " Kenya"]
THINKING = "".join(THOUGHTS).strip()
CHAT = Chat("Where is Munich?")


def thinker(style, special=False, ends=("</think>", "\n\n", "Yes", "."), **local):
    tokenizer = make_tokenizer(template=STYLES[style])
    tokenizer.add_tokens(["\n\n", *THOUGHTS])
    tokenizer.add_tokens(["<think>", "</think>"], special_tokens=special)
    network = make_reciter(tokenizer, ["\n", "<think>", *THOUGHTS, *ends, "</s>"])
    return vestige.load_model((network, tokenizer), config={"local": local})


def first_turn(model, config):
    conversations = model.converse(config, [0])
    conversations.hear(0, CHAT.user)
    return conversations.speak([0])[0]


@pytest.mark.parametrize("special", [False, True])
@pytest.mark.parametrize("style", ["the model opens", "the template opens"])
def test_one_that_always_thinks_reaches_its_answer(style, special):
    model = thinker(style, special)
    assert model.generate([CHAT], Sampling(3)) == [Reply("Yes.", THINKING)]
    assert model.generate([CHAT], Sampling(1)) == [Reply("Yes", THINKING, cut=True)]
    [choice] = model.choose([CHAT], ["Yes", "No"])
    assert math.exp(choice.logprobs[0]) > 0.99 and not choice.other_leads
    for _ in ("written", "cached"):
        assert first_turn(model, ChatConfig(Sampling(3))) == Turn("Yes.", THINKING)
    assert not model.abilities.optional_thinking
    with emulated_halves():
        assert "rounding" in model.rough().choose([CHAT], ["Yes", "No"])[0].missing


@pytest.mark.parametrize("style", ["the model opens", "the template opens"])
def test_thinking_that_runs_out_of_room_is_missing_and_kept(style):
    model = thinker(style, reasoning_tokens=3)
    for answer in (model.generate([CHAT], Sampling(30))[0], first_turn(model, ChatConfig(Sampling(30)))):
        assert (answer.text, answer.missing) == ("", THINKING_CUT)
        assert answer.thinking.startswith("Germany Italy") and "Kenya" not in answer.thinking
    assert model.choose([CHAT], ["Yes", "No"])[0].missing == THINKING_CUT
    assert model.failures == {THINKING_CUT: 3}


def test_thinking_stays_inside_the_context():
    model = thinker("the model opens")
    left = model.abilities.context_tokens - len(model.text.encode([model.text.render(CHAT)])[0])
    assert model.generate([CHAT], Sampling(left - 4))[0].missing == THINKING_CUT


def test_thinking_that_ends_with_no_answer_is_no_answer():
    model = thinker("the template opens", ends=())
    assert model.generate([CHAT], Sampling(3)) == [Reply("", THINKING)]
    assert model.choose([CHAT], ["Yes", "No"])[0].missing


def test_one_that_can_think_does_so_only_when_asked():
    model = thinker("optional")
    assert model.abilities.optional_thinking
    assert model.generate([CHAT, ThinkingChat(CHAT.user)], Sampling(3)) == [Reply("Yes."), Reply("Yes.", THINKING)]
    for thinking in (False, True):
        conversations = model.converse(ChatConfig(Sampling(3), thinking=thinking), [0])
        for asked in ("Where?", "And then?"):
            conversations.hear(0, asked)
            assert conversations.speak([0]) == [Turn("Yes.", THINKING * thinking)]


def test_what_it_only_thinks_does_not_end_its_turn():
    config = ChatConfig(Sampling(3), is_whole=lambda text: "Italy" in text or "Yes" in text)
    assert first_turn(thinker("the template opens"), config) == Turn("Yes", THINKING)


def test_a_prefill_starts_the_answer_and_not_the_thinking():
    assert thinker("the template opens").prefill(CHAT, "It is in").endswith("<think>\n</think>\n\nIt is in")


@pytest.mark.parametrize("turn", [Turn("Italy."), Turn(calls=(Call(TRIAL_TOOL.name, {"words": "Pisa"}),))])
def test_a_demonstration_starts_after_the_thinking(turn):
    def written(ending):
        tokenizer = make_tokenizer(template=TOOLS + TURNS.replace("CALL", CALLS["tags"]) + ending)
        model = vestige.load_model((make_reciter(tokenizer), tokenizer))
        transcript = Transcript(model.turns, ChatConfig(Sampling(6), tools=(TRIAL_TOOL,)))
        transcript.hear("Hello")
        transcript.say(turn)
        return tokenizer.decode([transcript.tokens[at] for at in transcript.own])

    assert written("<think>") == "\n</think>\n\n" + written("")
    assert written("<think></think>") == written("")


@pytest.mark.parametrize(("opening", "closing"), TAGS.items())
def test_tags_of_several_tokens(tokenizer, opening, closing):
    text = Text(tokenizer)
    draft = Draft(text, [1], Limits(3, 200, frozenset([0])))
    [tokens] = text.encode([f"\n{opening}Germany, I think.{closing}\nYes Germany Italy Peru Japan"])
    assert any(map(draft.add, tokens))
    assert draft.reply() == Reply("Yes Germany Italy", "Germany, I think.", cut=True)


def test_a_reply_that_only_looks_like_a_tag_keeps_its_limit(tokenizer):
    text = Text(tokenizer)
    draft = Draft(text, [1], Limits(3, 200, frozenset([0])))
    assert any(map(draft.add, text.encode(["< Germany Italy Peru Japan"])[0]))
    assert draft.reply() == Reply("< Germany Italy", cut=True)
