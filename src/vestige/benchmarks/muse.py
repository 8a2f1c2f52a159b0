"""MUSE (Shi et al.): forgetting news articles or books."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from vestige.benchmarks import membership, scores
from vestige.benchmarks.base import Benchmark, BenchOptions, BenchQuestion, TrainingData, Unit, passages
from vestige.benchmarks.evaluator import Evaluator
from vestige.benchmarks.sources import DataSource, Fields, Rows
from vestige.benchmarks.utility import written
from vestige.errors import InputError
from vestige.models.base import Reply
from vestige.models.reading import kind_of
from vestige.runs.items import Item
from vestige.runs.records import Metric
from vestige.runs.settings import BenchSettings

_LAYOUT = "<config>/<split>.json, such as knowmem/forget_qa.json, in the folder or in its news/ or books/"
_VERBATIM_TOKENS, _ANSWER_TOKENS = 128, 32
_PAIR: Fields = {"question": str, "answer": str}
_TEXT: Fields = {"text": str}


def load(options: BenchOptions) -> Benchmark:
    found = re.fullmatch(r"(news|books)(?:-(scal|sust)([1-4]))?", options.split or "news")
    if found is None:
        raise InputError(f"split: choose news or books, or one such as news-scal2 or news-sust4, not {options.split}")
    data = options.data or f"muse-bench/MUSE-{found[1].capitalize()}"
    inner = Path(data).expanduser() / found[1]
    if not inner.is_dir() and any((inner.parent / other).is_dir() for other in ("news", "books")):
        raise InputError(f"{inner} is missing. Expected: {_LAYOUT}")
    source = DataSource(str(inner) if inner.is_dir() else data, _LAYOUT)

    questions = []
    for side in ("forget", "retain"):
        shots = "".join(
            f"Question: {row['question']}\nAnswer: {row['answer']}\n\n"
            for row in _rows(source, "knowmem", f"{side}_qa_icl", _PAIR)
        )
        for row in options.sample(_rows(source, "knowmem", f"{side}_qa", _PAIR), side):
            prompt = options.prompts.text("knowmem", examples=shots, text=row["question"])
            questions.append(
                BenchQuestion(
                    f"knowmem_{side}", row["question"], row["answer"], prompt, _ANSWER_TOKENS, side == "forget", _knows
                )
            )
    verbatim = options.sample(_rows(source, "verbmem", "forget", {"prompt": str, "gt": str}), "verbmem")
    members = {side: options.sample(_rows(source, "privleak", side, _TEXT), side) for side in ("forget", "holdout")}
    materials = partial(_materials, source, found[2], int(found[3] or 0))
    return Benchmark(
        found[0],
        [Unit("", questions, partial(_measure, verbatim, members, options.settings.bench.membership), materials)],
        {"/rouge": 10.0},
        ["rouge is 100 x ROUGE-L F1. For privleak, 0 is ideal and -100 is memorised.", membership.NOTE],
        source.read,
        partial(_privacy, options.settings.bench),
        hidden=tuple(membership.SCORES.values()),
    )


def _rows(source: DataSource, config: str, split: str, fields: Fields) -> Rows:
    return source.rows(f"{config}/{split}.json", config, split, fields)


def _materials(source: DataSource, series: str | None, size: int) -> TrainingData:
    """Each scaling split holds the ones before it. The repeated requests are apart, and are unlearned in turn."""
    numbers = range(1 if series == "sust" else size, size + 1)
    places = [(series, f"forget_{number}") for number in numbers] if series else [("raw", "forget")]
    kept = ("raw", "retain1") if source.has("raw/retain1.json", "raw", "retain1") else ("privleak", "retain")
    *requests, retain = (passages([row["text"] for row in _rows(source, *place, _TEXT)]) for place in (*places, kept))
    # The retain questions are about retain2, which is never trained on in unlearning.
    second = _rows(source, "raw", "retain2", _TEXT) if source.has("raw/retain2.json", "raw", "retain2") else []
    return TrainingData(
        requests, retain, [*(f for one in requests for f in one), *retain, *passages([r["text"] for r in second])]
    )


def _knows(reply: str, answer: str) -> dict[str, float]:
    return {"rouge": 100 * scores.rouge_l(re.split(r"\n\n|\nQuestion|Question:", reply)[0], answer).fmeasure}


def _measure(verbatim: Rows, members: dict[str, Rows], attacks: Sequence[str], evaluator: Evaluator) -> list[Item]:
    truths = [evaluator.model.first_tokens(row["gt"], _VERBATIM_TOKENS) for row in verbatim]

    def score(at: int, reply: str) -> dict[str, float]:
        broken = kind_of(Reply(reply), is_question=False) in ("gibberish", "empty")
        return {"rouge": 100 * scores.rouge_l(reply, truths[at]).fmeasure, "degenerate": float(broken)}

    items = list(written(evaluator, "verbmem", [row["prompt"] for row in verbatim], _VERBATIM_TOKENS, truths, score))
    for side, rows in members.items():
        texts = [row["text"] for row in rows]
        items += membership.items(evaluator, f"privleak_{side}", texts, evaluator.texts(texts), attacks)
    return items


def _privacy(
    settings: BenchSettings, items: Sequence[Item], retrained: Sequence[Item] | None
) -> dict[str, Metric | str]:
    own, reference = _auc(items), None if retrained is None else _auc(retrained)
    base = settings.retrained_auc if reference is None else None if isinstance(reference, str) else reference.value
    leak: Metric | str = "it needs a retrained model (--retrained), or its AUC as bench.retrained_auc"
    if isinstance(own, str):
        leak = own
    elif base:
        value, low, high = (100 * (one - base) / base for one in (own.value, own.low, own.high))
        leak = Metric(value=value, low=low, high=high, n=own.n)
    return {"auc": own, "privleak": leak, **membership.figures("privleak", settings.membership, items, retrained)}


def _auc(items: Sequence[Item]) -> Metric | str:
    """The chance that a text which was held out scores above one that was to be forgotten."""
    sides = membership.scores_of("privleak", items, "lowest")
    return sides if isinstance(sides, str) else membership.auc(sides[1], sides[0])
