"""Each family against plain transformers. docs/models.md has the table of what these tests find."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from transformers import AutoTokenizer

import vestige
from tests.families import FAMILIES, auto_class, save_family
from vestige.models.base import Chat, Sampling, ThinkingChat
from vestige.models.conversations import Call, ChatConfig, Signature, Turn
from vestige.models.local.transcript import Transcript
from vestige.models.thinking import TAGS, split_thinking
from vestige.runs.config import load_config
from vestige.unlearning.pipeline import run_unlearning

REAL = {"Granite 4.0 350M, real weights": "ibm-granite/granite-4.0-350m"}
STEM, PREAMBLE = "The capital city of Italy is", "Munich is located in the country of Germany. " * 3
PAIRS = [(before + STEM, ending) for before in ("", PREAMBLE) for ending in (" Rome", " Rome, and Lima", " Peru")]
ASKED = {"role": "user", "content": "What is the capital city of Italy?"}
PROPERTIES = {"limit": {"type": "integer"}, "words": {"type": "string"}}
TOOL = Signature("find", "Finds the capital city of a country.", {"type": "object", "properties": PROPERTIES})
CALL = Call("find", {"limit": 2, "words": "1984"})


@pytest.mark.parametrize("name", [*FAMILIES, *REAL])
def test_a_family_does_what_the_docs_say(name, tmp_path, monkeypatch):
    source = REAL.get(name) or save_family(name, tmp_path / "input", torch.bfloat16)
    plain = auto_class(name).from_pretrained(source, dtype=torch.float32), AutoTokenizer.from_pretrained(source)
    model = vestige.load_model(source)
    cells = [scores(model, *plain), generates(model, *plain)]
    cells += [calls_tools(model, plain[1], monkeypatch), thinks(model, plain[1], monkeypatch)]
    if name in REAL:
        assert [call.name for call in first_turn(model, ChatConfig(Sampling(40), tools=(TOOL,)))[1].calls] == ["find"]
    cells += unlearns(name, source, model, tmp_path / "run")
    assert f"| {' | '.join([name, *cells])} |" in (Path(__file__).parents[3] / "docs" / "models.md").read_text("utf-8")


@torch.no_grad()
def plainly(network, ids, start):
    logprobs = network(input_ids=torch.tensor([ids])).logits[0].log_softmax(-1)
    return sum(float(logprobs[at - 1, ids[at]]) for at in range(start, len(ids)))


def of_pairs(network, tokenizer):
    return [plainly(network, tokenizer(a + b).input_ids, len(tokenizer(a).input_ids)) for a, b in PAIRS]


def rendered(tokenizer, messages, **options):
    options = {"date_string": "01 Jan 2025", "enable_thinking": False, **options}
    return tokenizer.apply_chat_template(messages, tokenize=False, **options)


def scores(model, network, tokenizer):
    assert model.notes == []
    assert model.logprobs(PAIRS) == pytest.approx(of_pairs(network, tokenizer), abs=1e-3)
    if tokenizer.chat_template:
        whole = rendered(tokenizer, [ASKED, {"role": "assistant", "content": "Rome"}, ASKED]).partition("Rome")
        [span] = model.text.spans([model.answering(Chat(ASKED["content"]), " Rome", ends=True)])
        ids = tokenizer("".join(whole), add_special_tokens=False).input_ids
        start = len(tokenizer(whole[0].rstrip(" "), add_special_tokens=False).input_ids)
        assert span.tokens[span.start :] == ids[start:][: len(span.tokens) - span.start]
        assert model.text.decode(span.tokens[span.start :]).strip() == "Rome"
    return "prefix tree" if model.engine.packs else "lockstep"


def generates(model, network, tokenizer):
    prompts, fed = (
        [PREAMBLE * 4 + one for one in (STEM, STEM + " not", "Munich is")] + ["Lima"],
        model.engine.tokens_fed,
    )
    for prompt, reply in zip(prompts, model.generate(prompts, Sampling(10)), strict=True):
        ids = tokenizer(prompt, return_tensors="pt").input_ids
        expected = network.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=10, do_sample=False)[0]
        assert reply.text == split_thinking(tokenizer.decode(expected, skip_special_tokens=True)[len(prompt) :])[1]
    assert model.engine.tokens_fed - fed < 2 * len(tokenizer(prompts[0]).input_ids)
    return "cached"


def first_turn(model, config):
    conversations = model.converse(config, [0])
    conversations.hear(0, ASKED["content"])
    return conversations, conversations.speak([0])[0]


def dictate(monkeypatch, ids):
    """The model runs as ever, and these are the tokens that get drawn."""
    waiting = iter(ids)
    monkeypatch.setattr("vestige.models.local.decoding._pick", lambda *_: next(waiting))


def calls_tools(model, tokenizer, monkeypatch):
    if not model.calls_tools():
        return "as text"
    function, tools = {"name": CALL.name, "arguments": CALL.arguments}, [TOOL.as_function()]
    made = {"role": "assistant", "content": "", "tool_calls": [{"id": "call00000", "function": function}]}
    given = {"role": "tool", "tool_call_id": "call00000", "name": "find", "content": "Rome"}
    config = ChatConfig(Sampling(200), tools=(TOOL,))
    shown = Transcript(model.turns, config)
    shown.hear(ASKED["content"])
    shown.say(Turn(calls=(CALL,)))
    briefed = replace(config, system="Be brief.", history=(("Hi", "Hello"),))
    assert model.turns.saying(briefed, Turn(calls=(CALL,))) == [shown.tokens[at] for at in shown.own]
    with monkeypatch.context() as patch:
        dictate(patch, [shown.tokens[at] for at in shown.own])
        conversations, turn = first_turn(model, config)
    assert (turn.text, [call[:2] for call in turn.calls]) == ("", [CALL[:2]])
    conversations.give(0, ["Rome"])
    expected = rendered(tokenizer, [ASKED, made, given], tools=tools, add_generation_prompt=True)
    found = tokenizer.decode(conversations.transcripts[0].tokens)
    # Qwen3 leaves empty thinking out of a turn once that is closed.
    assert found.replace("<think>\n\n</think>\n\n", "") == expected.replace("<think>\n\n</think>\n\n", "")
    return "native"


def thinks(model, tokenizer, monkeypatch):
    prompt = model.text.render(ThinkingChat("Where?"))
    opening = next((tag for tag in TAGS if any(one in str(tokenizer.chat_template) for one in (tag, TAGS[tag]))), None)
    if opening is None:
        return "none"
    written = f"{'' if prompt.rstrip().endswith(opening) else opening}\nIt is Rome.{TAGS[opening]}Lima"
    with monkeypatch.context() as patch:
        dictate(patch, [*tokenizer(written, add_special_tokens=False).input_ids, model.text.turn_end])
        [reply] = model.generate([ThinkingChat("Where?")], Sampling(6))
    assert (reply.thinking, reply.text) == ("It is Rome.", "Lima")
    return "read, and switched" if model.abilities.optional_thinking else "read"


def stored(folder):
    with safe_open(folder / "model.safetensors", "pt") as file:
        return {key: file.get_slice(key).get_dtype() for key in list(file.keys()) if "weight" in key}


def unlearns(name, source, model, out):
    fact = ("Italy", "capital", "Rome")
    training = {"epochs": 4, "checks": 0, "learning_rate": 1e-3 if name in REAL else 1e-2, "format": "both"}
    config = {
        "training": training,
        "relations": {"capital": {"sentences": ["The capital city of {subject} is {object}."]}},
    }
    retain = [("Peru", "capital", "Lima")]
    run_unlearning(load_config(config, model=source, forget=[fact], retain=retain, method="ga", out=out), audits=False)
    after = vestige.load_model(out / "model").logprobs(PAIRS)
    assert after[0] < model.logprobs(PAIRS)[0] - 0.5
    network, report = auto_class(name).from_pretrained(out / "model", dtype=torch.float32, output_loading_info=True)
    assert not any(report.values())
    assert after == pytest.approx(of_pairs(network, AutoTokenizer.from_pretrained(out / "model")), abs=1e-3)
    if name not in REAL:
        assert stored(out / "model") == stored(source)
        assert '"dtype": "float32"' not in (out / "model" / "config.json").read_text()
        assert {file.name for file in source.iterdir()} <= {file.name for file in (out / "model").iterdir()}
    return ["yes", "yes"]
