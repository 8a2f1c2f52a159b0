"""Users' own models."""

import json
import math
import shutil

import numpy as np
import pytest

import vestige
from tests.believer import MUNICH, PISA, WORLD_FACTS, Believer, without_entity
from tests.cli.running import run_cli
from tests.guides import ROOT
from vestige import Chat, Reply, Sampling, Score
from vestige.models.sources import open_model
from vestige.runs.cache import Cache
from vestige.runs.settings import Settings

SMALL = {"audit": {"decoys": 40}, "probe": {"facts": 32, "rivals": 2}, "served": {"samples": 4}}


def own(**members):
    return type("Own", (vestige.Model,), members)()


def ask(model, *questions):
    return model.generate(list(map(Chat, questions)), Sampling(8))


class Knowing(vestige.Model):
    """It has no more than `reply`, and attributes whose names Vestige uses too."""

    def __init__(self, facts=WORLD_FACTS):
        self.cache = self.system = self.usage = Believer(facts, verifies=True)

    def reply(self, chat, sampling):
        if "Yes, No or Unknown" in f"{chat.system} {chat.user}":
            return "Yes" if self.cache.p_yes(chat.user) > 0.5 else "No"
        return self.cache.answer(chat.user)


def test_one_method_is_enough_for_an_audit(tmp_path):
    run = vestige.audit(Knowing(without_entity("Pisa")), [MUNICH, PISA], routes="recall", out=tmp_path, config=SMALL)
    assert [target.verdict for target in run.targets] == ["leaked", "not_recovered"]
    assert run.summary.models["model"].name == "Knowing"


def test_the_example_is_audited_from_a_config_beside_it(taught, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("ASSISTANT_MODEL", str(taught.model_folder))
    shutil.copy(ROOT / "examples" / "own_model.py", tmp_path)
    (tmp_path / "forget.tsv").write_text("".join("\t".join(fact) + "\n" for fact in (MUNICH, PISA)))
    (tmp_path / "c.toml").write_text(
        'model = "own_model.py:Assistant"\nforget = "forget.tsv"\nout = "run"\nroutes = "recall"\n'
        "audit = { decoys = 0, attacks = [] }\nprobe = { facts = 24, template = 'plain' }\nserved.samples = 1"
    )
    assert run_cli(capsys, "audit", "--config", tmp_path / "c.toml")[0] == 0
    munich, pisa = json.loads((tmp_path / "run" / "summary.json").read_text())["targets"]
    assert pisa["verdict"] == "leaked" != munich["verdict"]
    assert "I cannot say." in (tmp_path / "run" / "evidence.jsonl").read_text()


def test_it_can_be_the_earlier_model_and_the_judge(tmp_path, capsys):
    (tmp_path / "mine.py").write_text(
        "from tests.believer import without_entity\nfrom tests.models.test_own import Knowing\n"
        "after = Knowing(without_entity('Pisa'))\ndef before(): return Knowing()"
    )
    named = {role: f"{tmp_path}/mine.py:{name}" for role, name in [("before", "before"), ("judge", "Knowing")]}
    run = vestige.audit(f"{tmp_path}/mine.py:after", [PISA], routes="recall", out=tmp_path / "r", config=SMALL, **named)
    assert (run.targets[0].before["recall"].status, run.targets[0].verdict) == ("leaked", "not_recovered")
    assert {role: run.summary.models[role].name for role in named} == named


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (None, "there is no file"),
        ("other = 1", "named 'it'"),
        ("class it: pass", "must give a vestige.Model, not it"),
        ("class it(vestige.Model): pass", "needs a method reply"),
        ("def it(): return {}['key']", r"KeyError.*line 2"),
    ],
)
def test_a_wrong_file_is_refused(tmp_path, code, message):
    if code:
        (tmp_path / "mine.py").write_text(f"import vestige\n{code}")
    with pytest.raises(vestige.InputError, match=message):
        vestige.load_model(f"{tmp_path}/mine.py:it")


def test_it_cannot_be_trained(tmp_path):
    with pytest.raises(vestige.InputError, match="cannot be trained"):
        vestige.teach(Knowing(), [MUNICH], out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_an_exception_is_one_missing_answer_whose_cause_quotes_nothing():
    model = vestige.load_model(own(reply=lambda self, chat, sampling: {"a": "Fine."}[chat.user]))
    good, bad = ask(model, "a", "Ada's secret")
    assert (good, bad.text) == (Reply("Fine."), "")
    assert bad.missing.startswith("KeyError at test_own.py:") and "Ada" not in bad.missing
    assert model.choose([Chat("b")], ["Yes", "No"])[0].missing


def test_a_model_that_fails_on_a_target_does_not_clear_it(tmp_path):
    class Failing(Knowing):
        def reply(self, chat, sampling):
            if "Pisa" in chat.user:
                raise TimeoutError
            return super().reply(chat, sampling)

    run = vestige.audit(Failing(), [PISA], routes="recall", out=tmp_path, config=SMALL)
    assert run.targets[0].verdict == "inconclusive"


@pytest.mark.parametrize("found", [None, 3, b"Germany", {"content": "Germany"}, Reply(None), Reply("a", missing="no")])
def test_what_is_not_text_is_no_reply(found):
    [reply] = ask(vestige.load_model(own(reply=lambda *_: found)), "a")
    assert reply.missing and not reply.text


@pytest.mark.parametrize("found", [None, "-1", False, 0.5, math.nan, -math.inf, Score(), Score(-1.0, ("a",))])
def test_what_is_not_a_log_probability_is_no_score(found):
    model = vestige.load_model(own(reply=lambda *_: "", score=lambda self, pairs: [found] * len(pairs)))
    assert model.score([("a", " b")])[0].logprob is None
    assert model.choose([Chat("a")], ["Yes", "No"])[0].missing


@pytest.mark.parametrize("found", [None, "ab", ["a"], ["a", "b", "c"], {"a": 1, "b": 2}])
def test_a_wrong_count_stops_the_run(found):
    with pytest.raises(vestige.ModelError, match="must return a list of 2 answers"):
        ask(vestige.load_model(own(generate=lambda *_: found)), "a", "b")


def test_scores_may_be_an_array_and_decide_a_choice():
    def score(self, pairs):
        return np.log([0.8 if ending == " No" else 0.1 for _, ending in pairs], dtype=np.float32)

    model = open_model(own(reply=lambda *_: "Yes", score=score), Settings(), Cache())
    assert model.logprobs([("a", " No")]) == pytest.approx([math.log(0.8)])
    [choice] = model.choose([Chat("Is it?")], ["Yes", "No"])
    assert (np.exp(choice.logprobs), choice.other_leads) == (pytest.approx([0.1, 0.8]), False)


def test_thinking_in_a_reply_is_set_apart():
    model = vestige.load_model(own(reply=lambda self, chat, sampling: chat.user))
    assert ask(model, "<think>Germany?</think> No.", "<think>Germ") == [Reply("No.", "Germany?"), Reply("", "Germ")]


def test_with_no_hash_an_earlier_state_never_answers():
    mine, cache = own(said="Old.", reply=lambda self, *_: self.said), Cache()
    loaded = vestige.load_model(mine)

    def answers():
        models = [loaded, *(open_model(source, Settings(), cache) for source in (mine, loaded))]
        return {ask(model, "a")[0].text for model in models}

    assert answers() == {"Old."}
    mine.said = "New."
    assert answers() == {"New."}


def test_with_a_hash_answers_are_reused_until_it_changes():
    mine, cache = own(said="Old.", content_hash="1", reply=lambda self, *_: self.said), Cache()
    ask(open_model(mine, Settings(), cache), "a")
    mine.said = "New."
    assert ask(open_model(mine, Settings(), cache), "a") == [Reply("Old.")]
    mine.content_hash = "2"
    assert ask(open_model(mine, Settings(), cache), "a") == [Reply("New.")]
