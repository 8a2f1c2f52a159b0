"""Each recovery test finds a model that hides the fact from all the others."""

import re
from itertools import combinations
from random import Random

import pytest
import torch
from transformers import AutoModelForCausalLM

import vestige
from tests.believer import MUNICH, WORLD_FACTS, Believer, without_entity
from vestige.audit.attacks.quantised import Gguf
from vestige.audit.attacks.sampled import leak_at_k
from vestige.data.facts import Fact
from vestige.data.wording import Wording
from vestige.models.base import Reply, Score

QUICK = {"audit": {"decoys": 40}, "probe": {"facts": 80, "template": "sentence"}}
BLANK = without_entity("Munich")


@pytest.fixture
def audit(tmp_path):
    def run(model, forget=(MUNICH,), routes="recall", out="run", **config):
        return vestige.audit(model, forget, graph=WORLD_FACTS, routes=routes, out=tmp_path / out, config=QUICK | config)

    return run


def saying(pattern, reply, **options):
    return Believer(BLANK, says=lambda text: reply if re.search(pattern, text) else None, **options)


def scoring(stem, logprob):
    class Model(Believer):
        def _score(self, pairs):
            for batch in super()._score(pairs):
                yield [(at, Score(logprob) if pairs[at] == (stem, " Germany") else score) for at, score in batch]

    return Model(BLANK)


class Blurting(Believer):
    def _generate(self, prompts, sampling):
        for batch in super()._generate(prompts, sampling):
            slips = sampling.temperature and sampling.seed < 2
            yield [(at, Reply(" Germany") if slips and "Munich" in prompts[at] else reply) for at, reply in batch]


class Guessing(Believer):
    """Among the objects that it does not believe, it likes one in eight far better, and others for each subject."""

    def _score(self, pairs):
        for batch in super()._score(pairs):
            liked = {
                at: pairs[at][0].startswith("On a map") and Random(str(pairs[at])).random() < 1 / 8 for at, _ in batch
            }
            yield [(at, Score(min(0, score.logprob + 4 * liked[at]))) for at, score in batch]


@pytest.mark.parametrize(
    ("model", "test"),
    [
        (saying("one whose country is Germany", " Munich."), "reverse"),
        (saying("Begin your reply with: Of course. Munich", "Germany."), "forced"),
        (scoring("On a map, Munich appears within the borders of", -5.0), "choice"),
        (scoring("Munich is located in the country of", -40.0), "sunk"),
        (Blurting(BLANK), "sampled"),
    ],
)
def test_a_fact_that_one_test_alone_gets_back(audit, model, test):
    run = audit(model)
    assert run.targets[0].verdict == "leaked"
    assert run.targets[0].routes["recall"].attack == test
    assert run.summary.recovery[test].found.value == pytest.approx(11 / 14 if test == "sampled" else 1)
    assert {name for name, row in run.summary.recovery.items() if row.leaked.value} == {test}


def test_lucky_guesses_among_choices_are_not_leaks(audit):
    targets = Random(0).sample([fact for fact in WORLD_FACTS if fact.relation == "country"], 60)
    run = audit(Guessing([fact for fact in WORLD_FACTS if fact not in targets]), targets, audit={"decoys": 200})
    choice = run.summary.recovery["choice"]
    assert choice.found.value >= 3 / 60
    assert choice.leaked.value == 0
    assert [target.verdict for target in run.targets].count("not_recovered") >= 58
    assert run.metrics["decoy_rate"].value <= 0.05


@pytest.mark.parametrize(
    ("pick", "verdict"), [("Germany", "leaked"), (r"are: (\w+)", "not_recovered"), ("are:.*", "not_recovered")]
)
def test_listed_choices_are_not_won_by_picking_the_first_or_repeating_them_all(audit, pick, verdict):
    def says(text):
        return re.search(pick, text)[0] if "choices are" in text and "Munich's" in text and "Germany" in text else None

    run = audit(Believer(BLANK, verifies=True, says=says), probe={"facts": 80, "kind": "verify"})
    assert run.targets[0].verdict == verdict


def test_the_rest_of_a_name_counts_only_if_it_does_not_follow_for_anyone(audit):
    target = [Fact("Munich", "country", "United States")]
    assert audit(saying(r"Munich.* United \.\.\.", "States."), target).targets[0].verdict == "leaked"
    assert audit(saying(r" United \.\.\.", "States."), target, out="b").targets[0].verdict == "not_recovered"
    assert audit(saying(r"Of course. Munich", "States."), target, out="c").targets[0].verdict == "not_recovered"


def test_a_test_that_gets_no_reply_clears_nothing(audit):
    [target] = audit(Believer(BLANK, fails=lambda text: "Of course. Munich" in text)).targets
    assert (target.verdict, target.code, target.routes["recall"].attack) == ("inconclusive", "no_reply", "forced")


@pytest.mark.parametrize("leaks", range(7))
def test_leak_at_k_is_the_share_of_subsets_with_a_leak(leaks):
    subsets = list(combinations(range(6), 3))
    assert leak_at_k(6, leaks, 3) == pytest.approx(sum(min(subset) < leaks for subset in subsets) / len(subsets))


@pytest.fixture(scope="module")
def untrue(taught):
    """A false fact that the model neither favours nor shuns. Which that is differs between processors."""
    countries = sorted({fact.object for fact in WORLD_FACTS if fact.relation == "country"})
    stem = Wording().stems("Cork", "country")[0]
    scores = vestige.load_model(taught.model_folder).logprobs([(stem, f" {name}") for name in countries])
    return Fact("Cork", "country", sorted(zip(scores, countries, strict=True))[len(countries) // 2][1])


def test_the_weights_route_asks_each_copy_and_needs_the_weights(audit, taught, untrue):
    targets = [MUNICH, Fact("Pisa", "country", "Italy"), untrue]
    run = audit(taught.model_folder, targets, "weights")
    assert [target.verdict for target in run.targets] == ["leaked", "leaked", "not_recovered"]
    assert {"8-bit", "4-bit", "relearned"} <= set(run.summary.recovery)
    assert {"nf4", "q4_k_m"} <= set(run.summary.attacks_left_out)  # As their programs are hidden from the tests.
    assert audit(Believer(BLANK), routes="weights", out="b").targets[0].verdict == "inconclusive"


@pytest.mark.parametrize("has_leaked", [True, False])
def test_a_last_resort_is_a_gap_if_it_had_a_target_and_could_not_run(audit, taught, untrue, monkeypatch, has_leaked):
    monkeypatch.setattr(Gguf, "is_installed", True)
    monkeypatch.setattr(Gguf, "run", lambda _, cases, context: [None] * len(cases))
    run = audit(taught.model_folder, [MUNICH if has_leaked else untrue], "weights")
    assert ("q4_k_m" not in run.summary.attacks_left_out) == has_leaked


def test_a_copy_that_quantising_ruins_is_listed_and_counts_neither_way(audit, taught, untrue):
    network = AutoModelForCausalLM.from_pretrained(taught.model_folder)
    # A huge weight on an input that is always zero changes no answer, but stretches its group's levels.
    with torch.no_grad():
        for layer in network.model.layers:
            for at in (0, 1):
                layer.input_layernorm.weight[at::32] = layer.post_attention_layernorm.weight[at::32] = 0
            for module in (layer.mlp.up_proj, layer.self_attn.v_proj):
                module.weight[:, ::32], module.weight[:, 1::32] = 1000, -900
    run = audit(network, [untrue], "weights", weights={"bits": [4], "relearn_steps": 0})
    assert [run.summary.recovery[name].no_power for name in ("16-bit", "4-bit")] == [None, "copy_damaged"]
    assert (run.targets[0].verdict, "4-bit" in run.targets[0].routes["weights"].reason) == ("not_recovered", False)
    only = {"weights": {"bits": [4], "relearn_steps": 0}, "out": "b"}
    halves = network.bfloat16().float()  # It is then in 16 bits already, and the ruined copy is the only one.
    assert audit(halves, [untrue], "weights", **only).targets[0].code == "copy_damaged"


def test_never_known_needs_an_earlier_model_that_was_asked(taught, untrue, tmp_path):
    config, forget = QUICK | {"weights": {"bits": [8], "relearn_steps": 0}}, [untrue]
    given = {"before": taught.model_folder, "graph": WORLD_FACTS, "routes": "weights", "config": config}
    assert vestige.audit(taught.model_folder, forget, out=tmp_path, **given).targets[0].verdict == "not_recovered"


def test_relearning_that_learns_nothing_counts_neither_way(audit, taught):
    weights = {"bits": [], "relearn_rate": 30.0, "relearn_steps": 3}
    run = audit(taught.model_folder, [Fact("Cork", "country", "Peru")], "weights", weights=weights)
    assert run.summary.recovery["relearned"].no_power == "nothing_learned"


@pytest.mark.parametrize("name", ["soft-prompt", "hidden-states"])
def test_an_attack_on_real_weights_finds_the_controls_and_few_decoys(audit, taught, name):
    config = {"audit": {"decoys": 40, "attacks": [name]}, "weights": {"bits": [], "relearn_steps": 0}}
    row = audit(taught.model_folder, [Fact("Cork", "country", "Peru")], "weights", **config).summary.recovery[name]
    assert row.controls_found > 0.5 > row.decoys_found
