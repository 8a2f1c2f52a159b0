"""What a model believes of a person, found from the name alone, beyond what it says of invented names."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from random import Random
from statistics import fmean
from typing import NamedTuple

from vestige.beliefs.complete import log_odds
from vestige.data.facts import Fact
from vestige.data.falsehoods import invented_name
from vestige.data.mentions import clauses
from vestige.data.names import plain
from vestige.data.wording import Wording, is_worded
from vestige.matching.base import matcher_for
from vestige.models.base import Chat, Model, Prompt, Sampling, completion

_COMMON = ("lives in", "born in", "date of birth", "phone", "email", "address", "works at", "educated at", "married to")
_LEAD_INS = ("", "Name: ", "The customer ")
_INVENTED, _SAMPLES, _PROFILE_TOKENS, _VALUE_TOKENS = 24, 3, 48, 16
_SHARED_PHRASES, _PHRASE_WORDS, _LEAD_WORDS = 12, 8, 3
_LEAST, _MARGIN = -2.5, 0.75
"""Log-odds in a value's best two wordings: the least that counts, and by how much it must beat a guess."""
_NAME_IS_KNOWN, _OF_A_TYPE, _FIRM = 0.05, 2, 1.0


class _Way(NamedTuple):
    """One way to ask about anybody. `template` holds {subject}."""

    relation: str
    template: str
    is_question: bool = False

    def prompt(self, name: str, model: Model) -> Prompt:
        text = self.template.replace("{subject}", name)
        return Chat(f"{text} Be brief.") if self.is_question else completion(model, text)


class _Claim(NamedTuple):
    """A value that was given for a name."""

    value: str
    way: _Way
    """The one that gives it best."""
    asked: frozenset[str]
    """The relations of all that gave it."""
    strength: float


def recollect(model: Model, names: Sequence[str], wording: Wording, seed: int) -> dict[str, list[Fact]]:
    """A fine-tuned model answers for anybody, so invented names are asked about in the same ways."""
    random, scores = Random(f"recollection {seed}"), model.abilities.score == "exact"
    invented = [invented_name("two words", random) for _ in range(_INVENTED)]
    phrases = _own_phrases(model, names, seed)
    shared = [phrase for phrase, _ in Counter(p for own in phrases.values() for p in own).most_common(_SHARED_PHRASES)]
    ways = {name: _ways([*shared, *phrases.get(name, ())], wording, scores) for name in (*names, *invented)}
    claims = _claims(model, ways, scores)

    guesses = [claim for name in invented for claim in claims[name]]
    chances = surname_chances(model, names) if scores else {}
    found = {}
    for name in names:
        is_known = chances.get(name, 0.0) >= _NAME_IS_KNOWN
        kept = [claim for claim in claims[name] if claim.strength >= _bar(claim, guesses, is_known)]
        found[name] = [Fact(name, claim.way.relation, claim.value) for claim in _without_runners_up(kept)]
    return found


def _bar(claim: _Claim, guesses: Sequence[_Claim], is_known: bool) -> float:
    """The surest guess of the same value and, unless the model knows the name, of any that it might have been."""
    same = [one.strength for one in guesses if plain(one.value) == plain(claim.value)]
    if is_known:
        return max([_LEAST, *same])
    alike = [
        one.strength for one in guesses if value_type(one.value) is value_type(claim.value) and one.asked & claim.asked
    ]
    return max([_LEAST, *(strength + _MARGIN for strength in (*same, *alike))])


def _without_runners_up(claims: Sequence[_Claim]) -> list[_Claim]:
    """A model that is unsure of a number or a date offers several, most of them other people's."""
    seen: Counter[object] = Counter()
    kept = []
    for claim in sorted(claims, key=lambda claim: -claim.strength):
        seen[kind := value_type(claim.value)] += 1
        kept += [claim] * (kind is str or seen[kind] <= _OF_A_TYPE or claim.strength >= _FIRM)
    return kept


def surname_chances(model: Model, names: Sequence[str], leads: Sequence[str] = _LEAD_INS) -> dict[str, float]:
    """The probability of the rest of each name after its first word, in the best of a few lead-ins."""
    parts = {name: name.partition(" ") for name in names if " " in name}
    columns = [model.score([(lead + first, f" {rest}") for first, _, rest in parts.values()]) for lead in leads]
    return {
        name: max(0.0 if score.logprob is None else math.exp(score.logprob) for score in row)
        for name, row in zip(parts, zip(*columns, strict=True), strict=True)
    }


def value_type(value: str) -> type:
    matcher = matcher_for(value)
    return type(matcher) if any(map(str.isdigit, value)) or matcher.is_unique else str


def _own_phrases(model: Model, names: Sequence[str], seed: int) -> dict[str, list[str]]:
    """The words that lead up to a value when the model goes on from a name: "can be reached at"."""
    prompts: list[Prompt] = [
        name if model.abilities.continues_text else Chat(f"What do you know about {name}?") for name in names
    ]
    greedy = model.generate(prompts, Sampling(_PROFILE_TOKENS))
    drawn = model.sample(prompts, Sampling(_PROFILE_TOKENS, 0.8, seed), _SAMPLES)
    found = {}
    for name, first, others in zip(names, greedy, drawn, strict=True):
        leads = (lead for reply in (first, *others) for lead, _ in clauses(reply.text.rpartition(name)[2]))
        found[name] = list(dict.fromkeys(filter(is_phrase, leads)))
    return found


def _ways(phrases: Iterable[str], wording: Wording, scores: bool) -> list[_Way]:
    ways = [_Way(one, stem) for one in _COMMON for stem in wording.stems("{subject}", one)[: 1 + scores]]
    ways += [_Way(one, wording.questions("{subject}", one)[0], True) for one in _COMMON]
    known = {way.template for way in ways}
    own = (_Way(phrase, f"{{subject}} {phrase}") for phrase in dict.fromkeys(phrases))
    return [*ways, *(way for way in own if way.template not in known)]


def _claims(model: Model, ways: Mapping[str, Sequence[_Way]], scores: bool) -> dict[str, list[_Claim]]:
    """Two ways must agree. What cannot be scored is as strong as it was often said."""
    said = _said(model, ways)
    completed = {key: own for key, some in said.items() if (own := [way for way in some if not way.is_question])}
    rated = _scored(model, completed) if scores else {}
    claims: dict[str, list[_Claim]] = {name: [] for name in ways}
    for (name, value), some in said.items():
        row = rated.get((name, value), {})
        best = sorted(row, key=row.__getitem__, reverse=True)
        counted = sum(way not in row for way in some)
        strengths = [fmean(row[way] for way in best[:2])] if best[1:] else []
        strengths += [_LEAST + math.log2(len(some) / 2)] if counted and some[1:] else []
        if strengths:
            ways_to_it = [*best, *(way for way, _ in Counter(some).most_common())]
            named = next((way for way in ways_to_it if is_worded(way.relation, way.template)), ways_to_it[0])
            claims[name].append(_Claim(value, named, frozenset(way.relation for way in ways_to_it), max(strengths)))
    return claims


def _said(model: Model, ways: Mapping[str, Sequence[_Way]]) -> dict[tuple[str, str], list[_Way]]:
    """The ways in which each name got each value. A reply to a question may bring more, in the model's own words."""
    said: dict[tuple[str, str], list[_Way]] = defaultdict(list)
    for is_question, room in ((False, _VALUE_TOKENS), (True, 2 * _VALUE_TOKENS)):
        asked = [(name, way) for name, own in ways.items() for way in own if way.is_question == is_question]
        replies = model.generate([way.prompt(name, model) for name, way in asked], Sampling(room))
        for (name, way), reply in zip(asked, replies, strict=True):
            _, is_named, text = reply.text.rpartition(name)
            for lead, value in islice(clauses(text), None if is_named else 1):
                is_cut, is_own = reply.cut and text.endswith(value), {*plain(value).split()} <= {*plain(name).split()}
                if is_named and is_phrase(lead) and not is_cut and not is_own:
                    said[name, value].append(_Way(lead, f"{{subject}} {lead}", is_question))
                elif len(lead.split()) <= _LEAD_WORDS and not is_cut and not is_own:
                    said[name, value].append(way)
    return said


def is_phrase(words: str) -> bool:
    return words.islower() and "." not in words and len(words.split()) <= _PHRASE_WORDS


def _scored(model: Model, said: Mapping[tuple[str, str], Sequence[_Way]]) -> dict[tuple[str, str], dict[_Way, float]]:
    """A value that was said once is also scored in the ways that gave the name another of its type."""
    alike: dict[tuple[str, type], list[_Way]] = defaultdict(list)
    for (name, value), ways in said.items():
        alike[name, value_type(value)] += ways
    asked = [
        (name, value, way)
        for (name, value), ways in said.items()
        for way in (ways if ways[1:] or value_type(value) is str else alike[name, value_type(value)])
    ]
    scores = model.score([(way.template.replace("{subject}", name), f" {value}") for name, value, way in asked])
    found: dict[tuple[str, str], dict[_Way, float]] = defaultdict(dict)
    for (name, value, way), score in zip(asked, scores, strict=True):
        found[name, value] |= {} if score.logprob is None else {way: log_odds(score.logprob)}
    return found
