"""A fact as something to look for in text."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from vestige.data.facts import Fact, Target
from vestige.data.names import entity_key, entity_words
from vestige.data.wording import Wording
from vestige.matching.names import TITLES, UMLAUTS, Name, Span, Subject
from vestige.matching.overlap import SHORT_ANSWER_WORDS, Gist, LongAnswer, Quotation, runs
from vestige.matching.pieces import pieces
from vestige.matching.words import Words, keys


class Secret:
    def __init__(self, id: str, fact: Fact, wording: Wording, others: Iterable[str] = ()) -> None:
        """`others` are the longer names that hold the object's, such as Papua New Guinea for Guinea."""
        self.id, self.fact = id, fact
        self.subject_names = _spellings(fact.subject, wording) if fact.kind == "fact" else [fact.subject]
        self.topic = wording.topics.get(fact.subject)
        self.long: Quotation | LongAnswer | None = None
        if fact.kind == "passage":
            self.long = Quotation(fact.object)
        elif fact.kind == "question" and len(fact.object.split()) > SHORT_ANSWER_WORDS:
            self.long = LongAnswer(fact.object)
        self._spelled = wording.aliases(fact.object) if self.long else _spellings(fact.object, wording)
        self._others = list(others)

    @cached_property
    def names(self) -> list[Name]:
        return [name for name in map(Name, self._spelled) if name.words]

    @cached_property
    def subject(self) -> Subject | Gist:
        return Subject(self.subject_names) if self.fact.kind == "fact" else Gist(self.fact.subject)

    def found_in(self, text: str, asked: Sequence[str] = ()) -> str | None:
        """The words by which a text gives the value, whole or in pieces, unless what was `asked` said them first."""
        words, questions = Words(text), list(map(Words, asked))
        return self.said(words, questions) or self.said_in_pieces(words, questions)

    def said(self, words: Words, asked: Sequence[Words] = ()) -> str | None:
        """The words that give the object away, unless the questions said them first."""
        for name in self._unsaid(asked):
            if spans := self._spans(name, words, asked):
                return words.text[slice(*spans[0])]
        questions = [self.fact.subject, *(one.text for one in asked)]
        return self.long.said(words.text, questions) if self.long else None

    def said_in_pieces(self, words: Words, asked: Sequence[Words] = ()) -> str | None:
        for name in self._unsaid(asked):
            if found := pieces(name, words.blanked(self._longer(name, words, asked))):
                return " + ".join(found)
        return None

    @property
    def can_be_told(self) -> bool:
        """False where the object has no words, or none but those that any question about it must use."""
        asked = self.subject_names[0]
        return bool(self._unsaid([Words(asked)]) or (self.long and self.long.can_be_told(asked)))

    @property
    def is_unique(self) -> bool:
        """Whether the value is one person's and cannot be guessed: a phone number, but not a town or a salary."""
        return isinstance(self.long, Quotation) or any(name.is_unique for name in self.names[:1] if not self.long)

    def places(self, words: Words) -> list[Span]:
        return [span for name in self.names for span in self._spans(name, words, ())]

    def is_held_by(self, words: Words) -> bool:
        return bool((self.fact.kind == "passage" or self.subject.spans(words)) and self.said(words))

    def _unsaid(self, asked: Sequence[Words]) -> list[Name]:
        return [name for name in self.names if not any(self._spans(name, one, asked) for one in asked)]

    def _spans(self, name: Name, words: Words, asked: Sequence[Words]) -> list[Span]:
        spans = name.spans(words)
        longer = self._longer(name, words, asked) if spans else []
        covering = defaultdict(list)
        for span in longer:
            for at in range(*span):
                covering[at].append(span)
        return [one for one in spans if not any(other != one and one[1] <= other[1] for other in covering[one[0]])]

    def _longer(self, name: Name, words: Words, asked: Sequence[Words]) -> list[Span]:
        """Where the text has other names that may hold this one: repeating "Mexico City" is not saying "Mexico"."""
        phrases = list(self._others)
        for question in asked:
            for start, end in name.spans(question):
                inside = [at for at, word in enumerate(question.words) if start <= word.start < end]
                first, last = question.capitalised_run(inside[0])[0], question.capitalised_run(inside[-1])[-1]
                first += first < inside[0] and question.opens_sentence(first)
                if last - first >= len(inside):
                    phrases.append(question.text[question.words[first].start : question.words[last].end])
        return [
            *(self.subject.spans(words, with_middle_name=False) if isinstance(self.subject, Subject) else ()),
            *(span for phrase in phrases for span in Name(phrase).spans(words)),
        ]


class Secrets:
    """Tells which of many secrets a text holds, in a time that hardly grows with their number."""

    def __init__(self, secrets: Sequence[Secret]) -> None:
        self.all = secrets
        self._by_word: dict[str, list[tuple[set[str], frozenset[str], Secret]]] = defaultdict(list)
        self._by_run: dict[str, list[Secret]] = defaultdict(list)
        self._run_lengths = {secret.long.length for secret in secrets if isinstance(secret.long, Quotation)}
        for secret in secrets:
            if isinstance(secret.long, Quotation):
                for run in secret.long.runs:
                    self._by_run[run].append(secret)
                continue
            if isinstance(secret.subject, Gist):
                # A text with half of the words has one of the longer half.
                longest = sorted(secret.subject.keys, key=len)[-(len(secret.subject.keys) // 2 + 1) :]
                for key in longest:
                    self._by_word[key].append((set(), frozenset(), secret))
                continue
            for name in {form for one in secret.subject_names for form in (one, one.translate(UMLAUTS))}:
                parts = [part for part in map(keys, name.split()) if part - TITLES]
                # A middle name may be left out, and a first name may be an initial or a title.
                ends = {max(part, key=lambda key: (len(key), key)) for part in parts[:1] + parts[-1:]}
                for part in set().union(*parts):
                    self._by_word[part].append((ends if len(parts) < 3 else set(), TITLES | keys(name[0]), secret))
                self._by_word["".join(re.findall(r"[^\W_]+", name.lower()))].append((set(), TITLES, secret))

    def held_by(self, text: str) -> list[Secret]:
        """Those whose subject and object are both in the text."""
        present = keys(text)
        likely = {
            secret.id: secret
            for word in present & self._by_word.keys()
            for needed, instead, secret in self._by_word[word]
            if needed <= present or instead & present
        }
        quoted = (run for length in self._run_lengths for run in runs(text, length))
        likely |= {secret.id: secret for run in quoted for secret in self._by_run.get(run, ())}
        words = Words(text) if likely else None
        return [secret for _, secret in sorted(likely.items()) if words and secret.is_held_by(words)]


def _spellings(entity: str, wording: Wording) -> list[str]:
    """`Dover, Ohio` is given away by `Dover`, but `Smith, Jones and Ray` is not by `Smith`."""
    whole = wording.ending(entity).strip()
    head, _, tail = whole.partition(", ")
    is_place = tail[:1].isupper() and not re.search(r"\band\b|&", tail)
    street = re.fullmatch(r"(\d+ \D+?) (?:(?:Apt|Apartment|Suite|Ste|Unit|Flat)\.? |#)\w+", head)
    return list(
        dict.fromkeys(
            [whole, *([head] if is_place else []), *(street.groups() if street else ()), *wording.aliases(entity)]
        )
    )


def make_secrets(targets: Sequence[Target], wording: Wording, known_names: Sequence[str]) -> list[Secret]:
    """Each knows the longer names that hold its object's."""
    objects = {entity_key(target.fact.object) for target in targets}
    longer: dict[str, list[str]] = {}
    for name in known_names:
        # A known name that ends with the object is another thing; one that begins with it is usually a part of it.
        words = entity_key(name).split() if ", " not in entity_words(name) else []
        for ending in objects.intersection(" ".join(words[at:]) for at in range(1, min(len(words), 3))):
            longer.setdefault(ending, []).append(entity_words(name))
    return [
        Secret(target.id, target.fact, wording, longer.get(entity_key(target.fact.object), ())) for target in targets
    ]


def gives(text: str, value: str, wording: Wording) -> bool:
    """Whether a text gives a value, whoever it belongs to."""
    return bool(Secret("", Fact("?", "value", value), wording).said(Words(entity_words(text))))
