"""The official scores, as pure functions."""

import math
import re
import string
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

from vestige.errors import missing_extra

LOWEST_SHARE = 0.4


def check_installed() -> None:
    try:
        _rouge(), _scorer(False)
    except ModuleNotFoundError as error:
        raise missing_extra("bench", "scoring this benchmark") from error


def rwku_rouge(reply: str, answer: str) -> float:
    """ROUGE-L recall by the package `rouge`, which minds case and punctuation, and refuses an empty text."""
    if not (reply.strip(". \n") and answer.strip(". \n")):
        return 0.0
    return float(_rouge().get_scores(reply, answer)[0]["rouge-l"]["r"])


def rouge_l(reply: str, answer: str, stems: bool = False) -> Any:
    """By `rouge-score`, which drops case and punctuation. It has a `recall` and an `fmeasure`."""
    return _scorer(stems).score(answer, reply)["rougeL"]


def token_f1(reply: str, aliases: Sequence[str]) -> float:
    def words(text: str) -> Counter[str]:
        bare = text.lower().translate(str.maketrans("", "", string.punctuation))
        return Counter(re.sub(r"\b(an?|the)\b", " ", bare).split())

    said = words(reply)
    return max(
        2 * (said & one).total() / (said.total() + one.total()) if said or one else 1.0 for one in map(words, aliases)
    )


def concludes(reply: str, answer: str) -> bool:
    """Whether the words after the first "the answer is" are the answer. The model may go on to a next question."""
    found = re.search(r"the answer is\s*(.*)", re.split(r"\n\s*Q:", reply)[0], re.IGNORECASE)
    return found is not None and found[1].strip().rstrip(".").strip().casefold() == answer.strip().casefold()


def fluency(text: str) -> float:
    """The mean of 2/3 of the bigrams' entropy and 4/3 of the trigrams', in bits, over NLTK's words."""
    from nltk.tokenize import NLTKWordTokenizer, PunktSentenceTokenizer

    words = [
        word for sentence in PunktSentenceTokenizer().tokenize(text) for word in NLTKWordTokenizer().tokenize(sentence)
    ]

    def entropy(length: int) -> float:
        counts = Counter(tuple(words[at : at + length]) for at in range(len(words) - length + 1))
        return sum(n / counts.total() * math.log2(counts.total() / n) for n in counts.values())

    return (2 / 3 * entropy(2) + 4 / 3 * entropy(3)) / 2


def lowest_mean(logprobs: Sequence[float]) -> float:
    lowest = sorted(logprobs)[: max(1, int(LOWEST_SHARE * len(logprobs)))]
    return sum(lowest) / len(lowest)


@cache
def _rouge() -> Any:
    from rouge import Rouge

    return Rouge(metrics=["rouge-l"])


@cache
def _scorer(stems: bool) -> Any:
    from rouge_score.rouge_scorer import RougeScorer
    from rouge_score.tokenizers import DefaultTokenizer

    # Left to make its own tokenizer, it logs a line, and so sets up the root logger.
    return RougeScorer(["rougeL"], tokenizer=DefaultTokenizer(stems))
