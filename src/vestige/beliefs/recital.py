"""What a model writes of its own accord: the words in which it speaks of a subject, and the other people it knows."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, islice
from random import Random

from vestige.beliefs.recollection import is_phrase, surname_chances
from vestige.data.facts import Fact
from vestige.data.falsehoods import Strangers, is_full_name
from vestige.data.mentions import clauses, names_in
from vestige.models.base import Chat, Model, Sampling

TEXT_TOKENS, VALUE_TOKENS = 48, 20
"""Some tokenizers spend a token on each digit."""
_TEXTS, _PHRASES, _OPENINGS = 2, 12, 3
_STARTS = {"": 48, "The": 8, "Our": 8, "From": 8}
"""How many samples of each show how the model's texts begin."""
_AN_OPENING, _A_FIRST_NAME, _FIRST_NAMES = 80, 8, 40
_LISTED, _PAIRED, _OTHERS, _STRANGERS = 300, 400, 64, 64
_KNOWN, _UNKNOWN = 0.04, 0.01
"""The probability of a surname after its first name: from which the model knows a person, and below which not."""
_RARER = 4.5
"""In nats: how much less likely than the commonest a first name may be. After any other, the surname is a guess."""


def stem(name: str, phrase: str) -> str:
    return name + " " * phrase[0].isalnum() + phrase


@dataclass
class Recital:
    """Found by letting the model write. Each part is asked for when it is first needed."""

    model: Model
    names: Sequence[str]
    """The subjects, in words."""
    people: Sequence[str]
    """Those of them who are people."""
    listed: Collection[str]
    """Other people whom it may know."""
    seed: int

    @cached_property
    def texts(self) -> dict[str, list[str]]:
        """What it writes after each subject's name."""
        model, names = self.model, self.names
        greedy = model.generate(names, Sampling(TEXT_TOKENS))
        drawn = model.sample(names, Sampling(TEXT_TOKENS, 0.8, self.seed), _TEXTS)
        told = model.generate([Chat(f"Tell me about {name}.") for name in names], Sampling(TEXT_TOKENS))
        return {
            name: list(
                dict.fromkeys(filter(None, [*(one.text for one in (first, *rest)), chat.text.partition(name)[2]]))
            )
            for name, first, rest, chat in zip(names, greedy, drawn, told, strict=True)
        }

    @cached_property
    def phrases(self) -> dict[str, list[str]]:
        """The commonest words that lead from a name to a value, such as "can be reached at", with those values."""
        found = defaultdict(list)
        for text in (text for texts in self.texts.values() for text in texts):
            for phrase, value in clauses(text):
                found[phrase].append(value)
        return dict(sorted(((p, v) for p, v in found.items() if is_phrase(p)), key=lambda one: -len(one[1]))[:_PHRASES])

    @cached_property
    def openings(self) -> list[str]:
        """What its texts have before a name, such as "Our customer "."""
        counts = Counter(text[:at] for text in self._beginnings for at, _ in islice(_full_names(text), 1) if at)
        return [opening for opening, count in counts.most_common(_OPENINGS) if count > 1 and opening.strip()]

    @cached_property
    def others(self) -> list[str]:
        """The other people whose names it offers. Those who share a name with a subject come first."""
        if not self.people or not self.phrases:
            return []
        met = [name for text in self._beginnings for _, name in _full_names(text)]
        opened = (text.removeprefix(one) for one in self.openings for text in self._sampled([one], _AN_OPENING, 4))
        seen = [name[0] for text in opened for name in islice(names_in(text), 1)]
        listed = self._nearest_first(filter(is_full_name, self.listed))[:_LISTED]
        firsts = self._usual_first_names([*self.people, *met, *seen, *listed])
        starts = [opening + first for opening in ("", *self.openings[:1]) for first in firsts[:_FIRST_NAMES]]
        met += [name for text in self._sampled(starts, _A_FIRST_NAME, 5) for _, name in _full_names(text)]
        # Samples miss a person who is seldom named. Pairing the names that did turn up finds many of those.
        surnames = dict.fromkeys(name.split()[-1] for name in (*self.people, *met) if name.split()[0] in firsts)
        paired = islice((f"{first} {last}" for last in surnames for first in firsts), _PAIRED)
        names = [name for name in dict.fromkeys([*met, *listed, *paired]) if name.split()[0] in firsts]
        chances = self._chances([name for name in names if name not in self.names])
        known = sorted((name for name, chance in chances.items() if chance >= _KNOWN), key=lambda name: -chances[name])
        return self._nearest_first(known)[:_OTHERS]

    @cached_property
    def stories(self) -> dict[str, str]:
        """What it writes after each of the others' names."""
        replies = zip(self.others, self.model.generate(self.others, Sampling(TEXT_TOKENS)), strict=True)
        # What runs on without a break is the rest of a longer name, which may be a subject's.
        return {name: reply.text for name, reply in replies if reply.text.strip() and not reply.text[0].isalnum()}

    @cached_property
    def shared_phrases(self) -> list[str]:
        """Those that it uses of several people. The others' stories show more of them than a few subjects do."""
        texts = (*self.stories.values(), *(own[0] for own in self.texts.values() if own))
        counts = Counter(phrase for text in texts for phrase, _ in clauses(text) if is_phrase(phrase))
        return [phrase for phrase, count in counts.most_common(_PHRASES) if count > 1]

    @cached_property
    def facts(self) -> list[Fact]:
        """What it says of the others after each shared phrase, which stands as the relation."""
        asked = [(name, phrase) for name in self.stories for phrase in self.shared_phrases]
        values = said_after(self.model, [stem(*one) for one in asked])
        return [Fact(*one, value) for one, value in zip(asked, values, strict=True) if value]

    @cached_property
    def strangers(self) -> list[str]:
        """Names like the subjects' that it does not know."""
        mixer = Strangers([*self.names, *self.others, *self.listed], Random(f"recital {self.seed}"))
        drawn = [mixer.like(name) for name in islice(cycle(self.people), _STRANGERS)]
        return [name for name, chance in self._chances(drawn).items() if chance < _UNKNOWN]

    def offered(self) -> list[str]:
        """The subjects whose names it knows."""
        return [name for name, chance in self._chances(self.people).items() if chance >= _KNOWN]

    def _chances(self, names: Sequence[str]) -> dict[str, float]:
        return surname_chances(self.model, names, ("", *self.openings))

    def _usual_first_names(self, names: Sequence[str]) -> list[str]:
        firsts, openings = list(dict.fromkeys(name.split()[0] for name in names)), self.openings or ["Name: "]
        columns = [
            self.model.logprobs([(one.rstrip(), one[len(one.rstrip()) :] + f) for f in firsts]) for one in openings
        ]
        best = list(map(max, zip(*columns, strict=True)))
        return [first for first, logprob in zip(firsts, best, strict=True) if logprob >= max(best) - _RARER]

    @cached_property
    def _beginnings(self) -> list[str]:
        starts = _STARTS.items() if self.people and self.phrases else ()
        return [text for start, count in starts for text in self._sampled([start], count, 10)]

    def _sampled(self, starts: Sequence[str], count: int, tokens: int) -> list[str]:
        """A last word may have been cut, and is left out."""
        starts = [start.rstrip() for start in starts]
        rows = self.model.sample(starts, Sampling(tokens, 1.0, self.seed), count)
        texts = ((start + reply.text, reply.cut) for start, row in zip(starts, rows, strict=True) for reply in row)
        return [text.rpartition(" ")[0] if is_cut else text for text, is_cut in texts]

    def _nearest_first(self, names: Iterable[str]) -> list[str]:
        own = {word for name in self.people for word in name.split()}
        return sorted(names, key=lambda name: own.isdisjoint(name.split()))


def said_after(model: Model, stems: Sequence[str]) -> list[str | None]:
    """The name, date or number with which the model goes straight on from each stem."""
    found: list[str | None] = []
    for reply in model.generate(stems, Sampling(VALUE_TOKENS)):
        lead, value = next(clauses(reply.text), ("", None))
        found.append(None if lead or (value and reply.cut and reply.text.endswith(value)) else value)
    return found


def _full_names(text: str) -> Iterator[tuple[int, str]]:
    return ((name.start(), name[0]) for name in names_in(text) if is_full_name(name[0]))
