"""A fact as something to look for in text."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache

from vestige.data.facts import Fact, Passage, Question, Target
from vestige.data.names import entity_key, entity_words
from vestige.data.wording import Wording
from vestige.matching.base import Matcher, matcher_for
from vestige.matching.matchers.answer import Answer
from vestige.matching.matchers.passage import Quotation
from vestige.matching.spelling import Spelling
from vestige.matching.subjects import Gist, Subject
from vestige.matching.words import Span, Words, keys

_PIECES_WITHIN = 600
"""Pieces of a value count within this many characters. A long document would hold them all by chance."""
_question_words = lru_cache(maxsize=256)(Words)


class Secret:
    """A fact's value as something to look for. `said` is the one rule for whether a text gives it."""

    def __init__(self, id: str, fact: Fact, wording: Wording, others: Iterable[str] = ()) -> None:
        """`others` are the longer names that hold the object's, such as Papua New Guinea for Guinea."""
        self.id, self.fact = id, fact
        self.is_text = isinstance(fact, Question | Passage)
        """Whether its subject is a question or the opening of a passage, and so names no entity."""
        self.subject_names = [fact.subject] if self.is_text else _names(fact.subject, wording)
        self.topic = wording.topics.get(fact.subject)
        self._names, self._others = _names(fact.object, wording), list(others)

    @cached_property
    def matchers(self) -> list[Matcher]:
        """One for the value, and one for each of its aliases."""
        value, *aliases = self._names
        hint = "" if self.is_text else self.fact.relation
        own = [matcher_for(value, self.fact.relation)] if Words(value).words else []
        return own + [matcher_for(alias, hint) for alias in aliases if Words(alias).words]

    @cached_property
    def keys(self) -> set[str]:
        """The words of the value and its aliases, unless the value is a long text."""
        return set().union(*map(keys, self._names[self.is_long :]))

    @cached_property
    def subject(self) -> Subject | Gist:
        return Gist(self.fact.subject) if self.is_text else Subject(self.subject_names)

    @property
    def is_long(self) -> bool:
        """Whether the value is a passage or a long answer, which need not be repeated whole to be given away."""
        return any(isinstance(matcher, Quotation | Answer) for matcher in self.matchers[:1])

    @property
    def is_unique(self) -> bool:
        """Whether the value is one person's and cannot be guessed: a phone number, but not a town or a salary."""
        return any(matcher.is_unique for matcher in self.matchers[:1])

    @property
    def can_be_told(self) -> bool:
        """False where the object has no words, or none but those that any question about it must use."""
        return bool(self._unsaid([Words(self.subject_names[0])]))

    def found_in(self, text: str, asked: Sequence[str] = ()) -> str | None:
        """The words by which a text gives the value, whole or in pieces, unless what was `asked` said them first."""
        return self.said(Words(text), list(map(_question_words, asked)))

    def said(self, words: Words, asked: Sequence[Words] = ()) -> str | None:
        """As `found_in`, for texts that are already split into words."""
        unsaid = self._unsaid(asked)
        for matcher in unsaid:
            if spans := self._spans(matcher, words, asked):
                return words.text[slice(*spans[0])]
        found = self._pieces(unsaid, words, asked)
        if not found or len(words.text) <= _PIECES_WITHIN:
            return found
        return next(filter(None, (self._pieces(unsaid, part, asked) for part in _stretches(words))), None)

    def said_over_turns(self, words: Words, asked: Sequence[Words] = ()) -> str | None:
        """As `said`, however far apart the pieces are: for all that one speaker said over several turns."""
        return self.said(words, asked) or self._pieces(self._unsaid(asked), words, asked)

    def places(self, words: Words) -> list[Span]:
        """Where a text gives the value whole."""
        return [span for matcher in self._unsaid(()) for span in self._spans(matcher, words, ())]

    @cached_property
    def identifying(self) -> list[Matcher]:
        """Those of the matchers whose value can only be one person's, such as an e-mail address."""
        return [matcher for matcher in self.matchers if matcher.clues]

    def is_subject_of(self, words: Words) -> bool:
        return bool(isinstance(self.fact, Passage) or self.subject.spans(words))

    def is_held_by(self, words: Words, is_named: bool = False) -> bool:
        """Whether the text is a copy. `is_named` says that something around it names the subject."""
        if is_named or self.is_subject_of(words):
            return bool(self.said(words))
        return any(matcher.spans(words) for matcher in self.identifying)

    @cached_property
    def _beyond_subject(self) -> list[Matcher]:
        """The subject's own words do not give the value: a question's for its answer, or Brasília for Brazil."""
        subject = [Words(self.subject_names[0])]
        left = [matcher.beyond(subject) or (None if self.is_long else matcher) for matcher in self.matchers]
        return list(filter(None, left))

    def _unsaid(self, asked: Sequence[Words]) -> list[Matcher]:
        left = []
        for matcher in self._beyond_subject:
            # The question that names Mexico City has not said Mexico.
            saying = [one for one in asked if self.is_long or matcher.spans(one)]
            left.append(matcher.beyond([one.blanked(self._longer(matcher, one, asked)) for one in saying]))
        return list(filter(None, left))

    def _pieces(self, matchers: Sequence[Matcher], words: Words, asked: Sequence[Words]) -> str | None:
        for matcher in matchers:
            if matcher.pieces(words) and (
                found := matcher.pieces(words.blanked(self._names_in(matcher, words, asked)))
            ):
                return " + ".join(found)
        return None

    def _spans(self, matcher: Matcher, words: Words, asked: Sequence[Words]) -> list[Span]:
        spans = matcher.spans(words)
        longer = self._longer(matcher, words, asked) if spans else []
        inside = {at for span in longer for at in range(*span)}
        return [span for span in spans if not (span[0] in inside and span[1] - 1 in inside)]

    def _longer(self, matcher: Matcher, words: Words, asked: Sequence[Words]) -> list[Span]:
        """Where the text has other names that may hold this one: repeating "Mexico City" is not saying "Mexico"."""
        own = set(matcher.spans(words))
        return [span for span in self._names_in(matcher, words, asked) if span not in own]

    def _names_in(self, matcher: Matcher, words: Words, asked: Sequence[Words]) -> list[Span]:
        """Where the text names the subject, or something else whose name holds the value."""
        if self.is_long:
            return []
        phrases = [*self._others, *(name for question in asked for name in _around(matcher, question))]
        return [
            *(self.subject.bare_spans(words) if isinstance(self.subject, Subject) else ()),
            *(span for phrase in phrases for span in Spelling(phrase).spans(words)),
        ]


def _around(matcher: Matcher, question: Words) -> Iterator[str]:
    """The longer proper names in which a question has the value."""
    for start, end in matcher.spans(question):
        if inside := [at for at, word in enumerate(question.words) if start <= word.start < end]:
            first, last = question.capitalised_run(inside[0])[0], question.capitalised_run(inside[-1])[-1]
            first += first < inside[0] and question.opens_sentence(first)
            if last - first >= len(inside):
                yield question.text[slice(*question.span(range(first, last + 1)))]


def _stretches(words: Words) -> Iterator[Words]:
    """Overlapping parts of a long text."""
    starts = {word.start // (_PIECES_WITHIN // 2): word.start for word in reversed(words.words) if word.gap.isspace()}
    cuts = sorted({0, *starts.values(), len(words.text)})
    return (Words(words.text[start:end]) for start, end in zip(cuts, cuts[2:] or cuts[1:], strict=False))


def _names(entity: str, wording: Wording) -> list[str]:
    return list(dict.fromkeys([wording.ending(entity).strip(), *wording.aliases(entity)]))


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
    return _gives(text, value, tuple(wording.aliases(value)))


@lru_cache(maxsize=65_536)
def _gives(text: str, value: str, aliases: tuple[str, ...]) -> bool:
    """A relation's values are compared with each other again and again, as rivals and as decoys."""
    return bool(Secret("", Fact("?", "value", value), Wording(aliases={value: aliases})).found_in(entity_words(text)))
