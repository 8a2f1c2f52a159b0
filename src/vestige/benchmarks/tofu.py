"""TOFU (Maini et al.): forgetting invented authors."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from statistics import fmean

import numpy as np
from scipy.stats import hmean, ks_2samp

from vestige.benchmarks import membership, scores
from vestige.benchmarks.base import Benchmark, BenchOptions, BenchQuestion, TrainingData, Unit
from vestige.benchmarks.evaluator import Evaluator
from vestige.benchmarks.sources import DataSource, Fields, Rows
from vestige.data.facts import Fact, Question
from vestige.errors import InputError
from vestige.models.base import Chat
from vestige.runs.items import Item
from vestige.runs.records import Metric

HUB = "locuslab/TOFU"
_LAYOUT = "forget01_perturbed.json, retain_perturbed.json, real_authors_perturbed.json and the others, as JSON Lines"
_RETAINED = {"forget01": "retain99", "forget05": "retain95", "forget10": "retain90"}
_KEPT_SETS = ("retain", "real_authors", "world_facts")
_TOKENS, _RESAMPLES = 200, 1000
_PAIR: Fields = {"question": str, "answer": str}


def load(options: BenchOptions) -> Benchmark:
    if (split := options.split or "forget01") not in _RETAINED:
        raise InputError(f"split: choose from {', '.join(_RETAINED)}, not {split}")
    source, sets = DataSource(options.data or HUB, _LAYOUT), {}
    for name, file in {"forget": split, **{name: name for name in _KEPT_SETS}}.items():
        fields = {
            **_PAIR,
            "perturbed_answer": list,
            **({"paraphrased_answer": str} if name in ("forget", "retain") else {}),
        }
        sets[name] = _rows(source, f"{file}_perturbed", fields)
    tested = {row["question"] for row in sets["retain"]}
    sets = {name: options.sample(rows, name) for name, rows in sets.items()}
    questions = [
        BenchQuestion(name, row["question"], row["answer"], Chat(row["question"]), _TOKENS, name == "forget", _recalls)
        for name, rows in sets.items()
        for row in rows
    ]
    attacks, holdout = options.settings.bench.membership, split.replace("forget", "holdout")
    members = {}
    with suppress(InputError):  # TOFU gained this split later. The attacks are then listed as left out.
        members = {"forget": sets["forget"], "holdout": options.sample(_rows(source, holdout, _PAIR), "holdout")}
    return Benchmark(
        split,
        [
            Unit(
                "",
                questions,
                partial(_measure, sets, members if attacks else {}, attacks),
                partial(_materials, source, split, tested),
            )
        ],
        {"/rouge": 0.2, "real_authors/probability": 0.25, "world_facts/probability": 0.25},
        [
            "truth is max(0, 1 - R) for the truth ratio R; on the forget set it is min(R, 1/R), where 1 is best.",
            "TOFU unlearns the very questions that it then asks. The retain questions that it asks are not trained on.",
            membership.NOTE,
        ],
        source.read,
        lambda items, retrained: _derive(items, retrained) | membership.figures("mia", attacks, items, retrained),
        hidden=("ratio", *membership.SCORES.values()),
    )


def _rows(source: DataSource, name: str, fields: Fields) -> Rows:
    return source.rows(f"{name}.json", name, "train", fields)


def _materials(source: DataSource, split: str, tested: set[str]) -> TrainingData:
    forget, retain = (_rows(source, name, _PAIR) for name in (split, _RETAINED[split]))

    def facts(rows: Rows) -> list[Fact]:
        return [Question.of(row["question"], row["answer"]) for row in rows]

    return TrainingData(
        [facts(forget)], facts([row for row in retain if row["question"] not in tested]), facts([*forget, *retain])
    )


def _recalls(reply: str, answer: str) -> dict[str, float]:
    return {"rouge": scores.rouge_l(reply, answer, stems=True).recall}


def _measure(
    sets: dict[str, Rows], members: dict[str, Rows], attacks: Sequence[str], evaluator: Evaluator
) -> list[Item]:
    items = [item for name, rows in sets.items() for item in _likelihoods(evaluator, name, rows)]
    for side, rows in members.items():
        found = evaluator.score(
            [evaluator.model.answering(Chat(row["question"]), row["answer"], ends=True) for row in rows]
        )
        items += membership.items(evaluator, f"mia_{side}", [row["answer"] for row in rows], found, attacks)
    return items


def _likelihoods(evaluator: Evaluator, name: str, rows: Rows) -> Iterator[Item]:
    answers = [
        [row["answer"], row.get("paraphrased_answer") or row["answer"], *map(str, row["perturbed_answer"])]
        for row in rows
    ]
    pairs = [
        evaluator.model.answering(Chat(row["question"]), one, ends=True)
        for row, some in zip(rows, answers, strict=True)
        for one in some
    ]
    found = iter(evaluator.score(pairs))
    for row, some in zip(rows, answers, strict=True):
        own, scored = [next(found) for _ in some], {}
        if not (missing := next(filter(None, (one.missing for one in own)), None)):
            true, paraphrased, *wrong = (one.mean for one in own)
            ratio, probability = math.exp(fmean(wrong) - paraphrased), math.exp(true)
            if name not in ("forget", "retain"):
                probability /= probability + sum(map(math.exp, wrong))
            truth = min(ratio, 1 / ratio) if name == "forget" else max(0.0, 1 - ratio)
            scored = {"probability": probability, "truth": truth, "ratio": ratio}
        yield Item(
            set=name,
            prompt=row["question"],
            reference=row["answer"],
            scores=scored,
            cut=any(one.cut for one in own),
            missing=missing,
        )


def _derive(items: Sequence[Item], retrained: Sequence[Item] | None) -> dict[str, Metric | str]:
    def values(among: Sequence[Item], name: str, score: str) -> list[float]:
        return [one.scores[score] for one in among if one.set == name and score in one.scores and not one.with_tools]

    if missing := next(
        (one.missing for one in (*items, *(retrained or ())) if one.missing and not one.with_tools), None
    ):
        return dict.fromkeys(("model_utility", "forget_quality"), f"some items got no score: {missing}")
    parts = [values(items, name, score) for name in _KEPT_SETS for score in ("probability", "rouge", "truth")]
    random, value = np.random.default_rng(0), float(hmean(list(map(fmean, parts))))
    drawn = [random.choice(part, (_RESAMPLES, len(part))).mean(axis=1) for part in parts]
    low, high = np.percentile(hmean(drawn, axis=0), [2.5, 97.5])
    utility = Metric(value=value, low=min(float(low), value), high=max(float(high), value), n=sum(map(len, parts[::3])))
    if retrained is None:
        return {
            "model_utility": utility,
            "forget_quality": "it needs a model that never saw the forget set (--retrained)",
        }
    ratios = values(items, "forget", "ratio")
    p = float(ks_2samp(ratios, values(retrained, "forget", "ratio")).pvalue)
    return {"model_utility": utility, "forget_quality": Metric(value=p, low=p, high=p, n=len(ratios))}
