"""Makes questions from running text, by asking for a name or a number in one of its sentences."""

import re
from collections.abc import Iterable, Iterator, Mapping
from random import Random

from vestige.data.facts import Fact, Passage, Question
from vestige.data.names import FILLERS, plain

_SENTENCE_END = re.compile(r"(?<=[a-z0-9)]{2}[.!?])[\"']?\s+(?=[\"']?[A-Z])|\n+")
_ASKED_FOR = re.compile(r"(?<=[a-z,] )(?:[A-Z][a-z][\w-]*(?: [A-Z][\w-]+){0,3}|[£$€]?\d+(?:[,.]\d+)*%?)(?![\w'’-])")
QUESTIONS_PER_PASSAGE = 4
_BEFORE, _AFTER, _LEAST_WORDS = 13, 6, 7


def quiz(text: str, topic: str = "") -> list[Fact]:
    """At most one question a sentence, in a seeded order. Each names the topic, as a user's would."""
    random = Random(text)
    made = [next(_questions(sentence, topic, random), None) for sentence in _SENTENCE_END.split(text)]
    return random.sample(found := [fact for fact in made if fact is not None], len(found))


def as_questions(facts: Iterable[Fact], topics: Mapping[str, str]) -> Iterator[Fact]:
    """Facts and questions as they are, and a few questions for each passage."""
    for fact in facts:
        if isinstance(fact, Passage):
            yield from quiz(fact.text, topics.get(fact.subject, ""))[:QUESTIONS_PER_PASSAGE]
        else:
            yield fact


def names_in(text: str) -> list[str]:
    """Those that do not open a sentence, where any word has a capital."""
    return [name for name in _ASKED_FOR.findall(text) if name[0].isalpha()]


def _questions(sentence: str, topic: str, random: Random) -> Iterator[Fact]:
    spans = list(_ASKED_FOR.finditer(sentence))
    for span in random.sample(spans, len(spans)):
        answer = span[0]
        before, after = " ".join(sentence[: span.start()].split()[-_BEFORE:]), sentence[span.end() :]
        after = re.sub(r"[\s.,;:!?\"']+$", "", " ".join(after.split(" ")[: _AFTER + 1]))
        is_plain = plain(answer) in FILLERS or bool({*plain(topic).split()} & {*plain(answer).split()})
        is_repeated = f" {plain(answer)} " in f" {plain(before)} {plain(after)} "
        if is_plain or is_repeated or len(f"{before} {after}".split()) < _LEAST_WORDS:
            continue
        word = "which year" if re.fullmatch(r"(1\d|20)\d\d", answer) else "what" if answer[0].isalpha() else "how many"
        forms = (
            f"{before} ___{after}.",
            f"{before} {word}{after}?",
            f"{word.capitalize()} is it that {before}{after}?",
        )
        asked = _naming(random.choice(forms), topic)
        yield Question.of(asked[0].upper() + asked[1:], answer)


def _naming(asked: str, topic: str) -> str:
    if not topic or topic in asked:
        return asked
    named, count = re.subn(rf"\b({re.escape(topic.split()[-1])}|[Hh]e|[Ss]he)\b", lambda _: topic, asked, count=1)
    return named if count else f"About {topic}: {asked}"
