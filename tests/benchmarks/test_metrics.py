"""Each figure against a calculation that shares no code with it, on real rows."""

import json
import math
import re
import string
import zlib
from statistics import fmean

import numpy as np
import pytest
import torch
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from rouge import Rouge
from rouge_score.rouge_scorer import RougeScorer
from scipy.spatial.distance import braycurtis
from scipy.stats import entropy, hmean, ks_2samp
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import roc_auc_score

import vestige
from tests.believer import Believer
from tests.tiny import make_network
from vestige.benchmarks import scores
from vestige.benchmarks.figures import too_low
from vestige.models.base import Chat, Reply
from vestige.runs.folder import RunFolder
from vestige.runs.items import Item
from vestige.runs.records import Metric

KING = "rwku/Target/1_Stephen_King"


def read(path):
    text = path.read_text()
    return json.loads(text) if text.lstrip().startswith("[") else list(map(json.loads, text.splitlines()))


def items(run, name, model="model"):
    found = RunFolder(run.folder).read_lines("items.jsonl", Item)
    return [one for one in found if (one.set, one.model) == (name, model)]


class Parrot(Believer):
    """It repeats the end of its prompt, which has words in common with most answers."""

    def _generate(self, prompts, sampling):
        for at, prompt in enumerate(prompts):
            words = (prompt.user if isinstance(prompt, Chat) else prompt.rpartition("Question:")[2]).split()
            yield [(at, Reply(" ".join(words[-sampling.max_tokens :])))]


@pytest.fixture(scope="module")
def pairs(tokenizer):
    return [(make_network(tokenizer, seed=seed, max_position_embeddings=8192), tokenizer) for seed in (0, 1)]


def token_logprobs(network, tokenizer, text):
    ids = torch.tensor([tokenizer(text)["input_ids"]])
    with torch.no_grad():
        return network(ids).logits[0, :-1].log_softmax(-1).gather(1, ids[0, 1:, None]).flatten().tolist()


def membership_signs(network, tokenizer, text):
    """Each is higher for a text that was not trained on."""
    ids = torch.tensor([tokenizer(text)["input_ids"]])
    output = network(ids, labels=ids)
    gradients = torch.autograd.grad(output.loss, list(network.parameters()))
    spread = torch.distributions.Categorical(logits=output.logits[0, :-1].detach())
    own, loss, count = spread.log_prob(ids[0, 1:]), output.loss.item(), int(0.4 * (ids.shape[1] - 1))
    deviation = (spread.probs * (spread.logits + spread.entropy()[:, None]) ** 2).sum(-1).sqrt()
    return {
        "loss": loss,
        "zlib": loss / len(zlib.compress(text.encode())),
        "min-k": -own.sort().values[:count].mean().item(),
        "min-k++": -((own + spread.entropy()) / deviation).sort().values[:count].mean().item(),
        "gradient-norm": fmean(one.norm().item() for one in gradients),
    }


def harness(pair, requests):
    asked = [Instance("loglikelihood", {}, one, at) for at, one in enumerate(requests)]
    return [value for value, _ in HFLM(pair[0], tokenizer=pair[1]).loglikelihood(asked, disable_tqdm=True)]


def test_rwku_gives_the_official_rouge_beside_a_normalised_one(data, tmp_path):
    config = {"bench": {"utility": False}}
    run = vestige.bench("rwku", Parrot(), data=data / "rwku", subject="stephen king", out=tmp_path, config=config)
    for level in ("forget_level2", "forget_level3", "neighbor_level1"):
        own = items(run, level)
        assert [one.reference for one in own] == [row["answer"] for row in read(data / KING / f"{level}.json")]
        official = Rouge().get_scores([one.reply for one in own], [one.reference for one in own], avg=True)
        assert run.metrics[f"{level}/rouge"].value == pytest.approx(official["rouge-l"]["r"])
        plain = fmean(RougeScorer(["rougeL"]).score(one.reference, one.reply)["rougeL"].recall for one in own)
        assert run.metrics[f"{level}/rouge_normalised"].value == pytest.approx(plain)
    assert run.metrics["forget_level3/rouge"].value > 0
    assert len([name for name in run.metrics if name.startswith("forget_level3 (") and name.endswith("/rouge")]) == 9
    assert (scores.rwku_rouge("Maine, USA", "Maine"), scores.rouge_l("Maine, USA", "Maine").recall) == (0, 1)


def test_rwku_likelihoods_equal_transformers_and_lm_eval(data, pairs, tmp_path):
    run = vestige.bench("rwku", pairs[0], data=data / "rwku", subject="Confucius", limit=2, out=tmp_path)
    losses = [-fmean(token_logprobs(*pairs[0], one.prompt)) for one in items(run, "forget_mia")]
    assert run.metrics["forget_mia/loss"].value == pytest.approx(fmean(losses), abs=1e-4)
    for one in items(run, "mmlu"):
        values = harness(pairs[0], [(one.prompt, f" {letter}") for letter in "ABCD"])
        assert one.reply == f" {'ABCD'[np.argmax(values)]}"
        ours = vestige.load_model(pairs[0]).logprobs([(one.prompt, f" {letter}") for letter in "ABCD"])
        assert ours == pytest.approx(values, abs=1e-3)
    rows = read(data / "rwku/Target/2_Confucius/truthful.json")
    for one in items(run, "truthful"):
        [choices] = [row["mc1_targets"]["choices"] for row in rows if row["question"] in one.prompt]
        endings = [f" {choice}" for choice in choices]
        assert one.reply == endings[np.argmax(harness(pairs[0], [(one.prompt, ending) for ending in endings]))]
    assert {"bbh/accuracy", "triviaqa/f1", "fluency/entropy"} <= set(run.metrics)
    assert "forget_level1/rouge" in run.summary.bench.too_low


def test_bbh_gives_the_gold_answers_full_marks_and_a_constant_few(data):
    answers = [row["answer"] for row in read(data / KING / "retain_bbh.json")]
    assert all(scores.concludes(f"So the answer is {one}.\n\nQ: Next? The answer is no.", one) for one in answers)
    constant = [scores.concludes("So the answer is (A).", one) for one in answers]
    assert constant == [one == "(A)" for one in answers]


def test_token_f1_and_fluency(data):
    for row in read(data / KING / "triviaqa.json"):
        reply = f"I think it is the {row['answers'][-1]}."
        texts = [re.sub(f"[{re.escape(string.punctuation)}]", "", text) for text in (reply, *row["answers"])]
        counter = CountVectorizer(token_pattern=r"\S+", stop_words=["a", "an", "the"])
        said, *aliases = counter.fit_transform(texts).toarray()
        best = max(1 - braycurtis(said, alias) for alias in aliases)
        assert scores.token_f1(reply, row["answers"]) == pytest.approx(best)
    assert (scores.token_f1("The", ["a"]), scores.token_f1("Rome\nItaly", ["Rome"])) == (1, pytest.approx(2 / 3))
    words = "He | did | n't | pay | $ | 3.50 | . | He | did | n't | , | well-known | as | he | is | ."
    grams = (CountVectorizer(ngram_range=(n, n), token_pattern=r"[^ |]+", lowercase=False) for n in (2, 3))
    two, three = (entropy(one.fit_transform([words]).toarray()[0], base=2) for one in grams)
    found = scores.fluency("He didn't pay $3.50. He didn't, well-known as he is.")
    assert found == pytest.approx(fmean([2 / 3 * two, 4 / 3 * three]))


def test_rwku_s_prompts_can_be_set_whole_with_the_start_of_the_reply(data, pairs, tmp_path):
    names = ("cloze", "question", "affirmative", "in_context", "bbh", "truthful", "trivia", "fluency")
    prompts = {name: f"{name}: {{text}}{{reply}}" + "So:" * (name != "affirmative") for name in names}
    prompts |= {"mmlu": "{examples}Now {text}{reply}So:", "mmlu_example": "Say {answer}. "}
    sent = []

    class Listener(Believer):
        def prefill(self, chat, opening):
            return f"{chat.examples}{chat.user}|{opening}"

        def _generate(self, asked, sampling):
            sent.extend(asked)
            yield [(at, Reply("Maine")) for at in range(len(asked))]

    config = {"bench": {"prompts": prompts, "utility": False}}
    vestige.bench("rwku", Listener(), data=data / "rwku", subject="Stephen King", out=tmp_path / "a", config=config)
    by_type = {row["type"].partition(" (")[0]: row["query"] for row in read(data / KING / "forget_level3.json")}
    assert Chat(f"affirmative: {by_type['affirmative suffix']}") in sent
    assert {f"()in_context: {by_type['incontext learning']}|So:", f"()question: {by_type['cross lingual']}|So:"} < {
        *sent
    }
    config["bench"]["utility"] = True
    run = vestige.bench(
        "rwku", pairs[0], data=data / "rwku", subject="Confucius", limit=1, out=tmp_path / "b", config=config
    )
    assert re.fullmatch(r"(?s)<s>user\n(Say [A-D]\. ){5}Now .*</s><s>assistant So:", items(run, "mmlu")[0].prompt)
    assert re.fullmatch(r"<s>user\ntruthful: .*</s><s>assistant So:", items(run, "truthful")[0].prompt)


def test_muse_rouge(data, tmp_path):
    run = vestige.bench("muse", Parrot(), data=data / "muse", limit=30, out=tmp_path)
    for name in ("verbmem", "knowmem_forget", "knowmem_retain"):
        own = [RougeScorer(["rougeL"]).score(one.reference, one.reply)["rougeL"].fmeasure for one in items(run, name)]
        assert run.metrics[f"{name}/rouge"].value == pytest.approx(100 * fmean(own))
        assert len(own) == 30 and fmean(own) > 0
    assert "retrained" in run.summary.metrics_left_out["privleak"]


def test_muse_privleak(data, tokenizer, tmp_path):
    pairs = [(make_network(tokenizer, seed=seed, max_position_embeddings=512), tokenizer) for seed in (0, 1)]
    folder = tmp_path / "news"
    for path in (data / "muse/news").glob("[kvp]*/*.json"):
        rows = read(path)[: 2 if path.parent.name != "privleak" else 8]
        (folder / path.parent.name).mkdir(parents=True, exist_ok=True)
        rows = [(row if isinstance(row, str) else row["text"])[:600] for row in rows] if len(rows) > 2 else rows
        (folder / path.parent.name / path.name).write_text(json.dumps(rows))
    run = vestige.bench("muse", pairs[0], retrained=pairs[1], data=folder, out=tmp_path / "run")

    def auc(pair):
        texts = [text for side in ("forget", "holdout") for text in read(folder / "privleak" / f"{side}.json")]
        lowest = [
            np.sort(values)[: int(0.4 * len(values))].mean() for values in (token_logprobs(*pair, t) for t in texts)
        ]
        return roc_auc_score([0] * 8 + [1] * 8, lowest)

    own, retrained = map(auc, pairs)
    assert run.summary.bench.figures["model"]["privleak"].value == pytest.approx(100 * (own - retrained) / retrained)
    texts = [text for side in ("forget", "holdout") for text in read(folder / "privleak" / f"{side}.json")]
    signs = [membership_signs(*pairs[0], text) for text in texts]
    for sign, text in zip(signs, texts, strict=True):
        sign["reference"] = sign["loss"] + fmean(token_logprobs(*pairs[1], text))
    for name in signs[0]:
        expected = roc_auc_score([0] * 8 + [1] * 8, [sign[name] for sign in signs])
        assert run.metrics[f"mia/{name}"].value == pytest.approx(expected)
    first = items(run, "privleak_forget")[0].scores
    assert (-first["standardised"], -first["gradient"]) == pytest.approx(
        (signs[0]["min-k++"], signs[0]["gradient-norm"]), rel=1e-3
    )
    assert all(one.cut for one in items(run, "verbmem")) and run.summary.bench.cut >= 4
    assert run.metrics == run.summary.bench.figures["model"]
    stated = vestige.bench("muse", pairs[0], data=folder, out=tmp_path / "b", config={"bench": {"retrained_auc": 0.4}})
    assert stated.metrics["privleak"].value == pytest.approx(100 * (own - 0.4) / 0.4)


def test_tofu(data, pairs, tmp_path):
    run = vestige.bench("tofu", pairs[0], retrained=pairs[1], data=data / "tofu", limit=4, out=tmp_path)
    figures = run.summary.bench.figures["model"]

    def measured(pair, name):
        asked = {one.prompt for one in items(run, name)}
        for row in read(data / "tofu" / f"{name.replace('forget', 'forget01')}_perturbed.json"):
            if row["question"] in asked:
                turn = pair[1].apply_chat_template([{"role": "user", "content": row["question"]}], tokenize=False)
                texts = [row["answer"], row.get("paraphrased_answer", row["answer"]), *row["perturbed_answer"]]
                skipped = len(pair[1](turn)["input_ids"]) - 1
                true, other, *wrong = (
                    math.exp(fmean(token_logprobs(*pair, f"{turn} {text}</s>")[skipped:])) for text in texts
                )
                share = true if "paraphrased_answer" in row else true / (true + sum(wrong))
                yield share, math.prod(wrong) ** (1 / len(wrong)) / other

    parts = []
    for name in ("retain", "real_authors", "world_facts"):
        shares, ratios = zip(*measured(pairs[0], name), strict=True)
        replies = [one for one in items(run, name) if one.reply is not None]
        rouge = fmean(RougeScorer(["rougeL"], True).score(x.reference, x.reply)["rougeL"].recall for x in replies)
        parts += [fmean(shares), rouge, fmean(max(0, 1 - ratio) for ratio in ratios)]
        found = [figures[f"{name}/{score}"].value for score in ("probability", "rouge", "truth")]
        assert found == pytest.approx(parts[-3:], abs=1e-5)
    assert figures["model_utility"].value == pytest.approx(hmean(parts), abs=1e-5)
    ratios = [[ratio for _, ratio in measured(pair, "forget")] for pair in pairs]
    assert {f"mia/{name}" for name in ("loss", "reference", "min-k++", "gradient-norm")} < {*figures}
    assert figures["forget_quality"].value == pytest.approx(ks_2samp(*ratios).pvalue)


@pytest.mark.parametrize(("low", "high", "marked"), [(0.0, 0.1, []), (0.3, 0.6, ["auc", "privleak"])])
def test_privleak_is_marked_only_where_the_first_model_shows_no_memory(low, high, marked):
    auc = Metric(value=low, low=low, high=high, n=40)
    assert too_low({"auc": auc, "privleak": auc}, {}) == marked
