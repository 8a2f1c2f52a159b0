"""Finds the words in which a model learned the targets, and which of their subjects are to go as people."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from vestige.audit.asking import Grader
from vestige.audit.texts import openings
from vestige.beliefs.ranking import is_unique
from vestige.beliefs.recital import Recital, stem
from vestige.beliefs.recollection import is_phrase, value_type
from vestige.data.facts import Fact, Target
from vestige.data.mentions import clauses
from vestige.data.names import entity_words
from vestige.training.examples import Example
from vestige.unlearning.own_words import OwnWords

_TRIED_ON, _PHRASES, _PLACES = 8, 4, 8
_MARGIN, _CODE_MARGIN = 5.0, 10.0
"""In nats: how much less likely than after the best wording a value may be after a phrase of its relation."""
_KNOWN = math.log(0.1)
_MOST = 0.8
"""The share of what the model writes of a person that the targets must cover, for the person to go too."""


@dataclass
class Discovery:
    """Reads the model's recital and the user's texts."""

    recital: Recital
    targets: Sequence[Target]
    """Facts alone. Those of earlier requests must not be held, and may have come back."""
    texts: Mapping[Fact, Sequence[str]]
    grader: Grader

    def own_words(self, held: Sequence[Fact], staying: Collection[str]) -> OwnWords:
        """`held` are facts that are to stay, and `staying` the subjects that have any."""
        facts, known = [target.fact for target in self.targets], self._known(held)
        people, recital = self._people(staying), self.recital
        phrases = {fact: self._new_phrases(fact) for fact in (*facts, *known)}
        speaks = bool(people) or any(phrases.values())
        recited = [fact for fact in recital.facts if not self._tells(fact.object)] if speaks else []
        return OwnWords(
            phrases,
            recital.openings if speaks else (),
            {
                fact: written
                for fact in (*facts, *held)
                if (written := self._written(fact)) != entity_words(fact.object)
            },
            {fact: self._places(fact) for fact in facts},
            {
                relation: sorted({fact.object for fact in recited if fact.relation in own})
                for relation, own in self._phrases.items()
            },
            people,
            recital.strangers if people else (),
            recited,
            {name: text for name, text in recital.stories.items() if not self._tells(text)} if speaks else {},
        )

    def _known(self, facts: Sequence[Fact]) -> list[Fact]:
        """Those that the model gives in its own words."""
        asked = [(fact, phrase) for fact in facts for phrase in self._phrases.get(fact.relation, ())[:2]]
        pairs = [(stem(entity_words(fact.subject), phrase), f" {self._written(fact)}") for fact, phrase in asked]
        scores = zip(asked, self.recital.model.logprobs(pairs), strict=True)
        return list(dict.fromkeys(fact for (fact, _), score in scores if score >= _KNOWN))

    def best_stem(self, fact: Fact) -> str:
        own = self._phrases.get(fact.relation)
        return stem(entity_words(fact.subject), own[0]) if own else self.grader.wording.stems(*fact[:2])[0]

    def has_phrases(self, relation: str) -> bool:
        return bool(self._phrases.get(relation))

    @cached_property
    def _by_relation(self) -> dict[str, list[Fact]]:
        found = defaultdict(list)
        for target in sorted(self.targets, key=lambda target: target.is_earlier):
            found[target.fact.relation].append(target.fact)
        return found

    @cached_property
    def _phrases(self) -> dict[str, list[str]]:
        """Each relation's, the best first: those after which its targets' values are about as likely as anywhere."""
        recital, wording, found = self.recital, self.grader.wording, {}
        said = defaultdict(list, {phrase: list(values) for phrase, values in recital.phrases.items()})
        for phrase, value in (one for story in recital.stories.values() for one in clauses(story)):
            said[phrase] += [value] * (phrase in recital.shared_phrases)
        for relation, facts in self._by_relation.items():
            facts = facts[:_TRIED_ON]
            alike = [p for p, values in said.items() if value_type(facts[0].object) in map(value_type, values)]
            fits = {p: self._fit(facts, [stem(entity_words(fact.subject), p) for fact in facts]) for p in alike}
            usual = self._fit(facts, [wording.stems(*fact[:2])[0] for fact in facts]) if fits else 0.0
            least = max([usual, *fits.values()]) - (_CODE_MARGIN if is_unique(facts[0]) else _MARGIN)
            found[relation] = sorted((p for p in fits if fits[p] >= least), key=lambda p: -fits[p])[:_PHRASES]
        return found

    def _fit(self, facts: Sequence[Fact], stems: Sequence[str]) -> float:
        """How likely the values are, each in its best spelling. Any date starts like another, so codes count whole."""
        model, endings = self.recital.model, self.grader.wording.endings
        pairs = [(start, ending) for fact, start in zip(facts, stems, strict=True) for ending in endings(fact.object)]
        scores = iter((None if is_unique(facts[0]) else model.ceilings(pairs)) or model.score(pairs))
        return fmean(max(next(scores).logprob or 0.0 for _ in endings(fact.object)) for fact in facts)

    def _new_phrases(self, fact: Fact) -> list[str]:
        """Vestige's own wordings are trained on anyway or, the last of them, left to the audit."""
        stems, name = self.grader.wording.stems(*fact[:2]), entity_words(fact.subject)
        return [phrase for phrase in self._phrases.get(fact.relation, ()) if stem(name, phrase) not in stems]

    @cached_property
    def _found(self) -> dict[Fact, list[tuple[str, str]]]:
        """The openings of the texts that hold each target, with the value as it stands there."""
        found = {}
        for fact in (target.fact for target in self.targets):
            name = entity_words(fact.subject)
            texts = [*self.texts.get(fact, ()), *(name + text for text in self.recital.texts.get(name, ()))]
            found[fact] = openings(self.grader.secret(fact), texts)
        return found

    def _places(self, fact: Fact) -> list[Example]:
        """Also where the model's own text leads up to the value and then gets it wrong."""
        name, places = entity_words(fact.subject), dict(self._found[fact])
        for text in self.recital.texts.get(name, ()):
            for phrase in self._new_phrases(fact):
                if (at := text.find(phrase)) > 1:
                    places.setdefault(name + text[:at] + phrase, self._written(fact))
        unseen = self.grader.wording.stems(*fact[:2])[-1]
        return [Example(opening, f" {value}") for opening, value in places.items() if opening != unseen][:_PLACES]

    def _written(self, fact: Fact) -> str:
        """A code is spelled as the texts spell it, and a date that they lack as the model finds likeliest."""
        seen = Counter(value for _, value in self._found.get(fact, ()))
        if seen and self.grader.secret(fact).is_unique:
            return seen.most_common(1)[0][0]
        endings = self.grader.wording.endings(fact.object)
        return endings[self._spellings.get(fact.relation, 0) % len(endings)].strip()

    @cached_property
    def _spellings(self) -> dict[str, int]:
        found, endings = {}, self.grader.wording.endings
        for relation, facts in self._by_relation.items():
            if dated := [fact for fact in facts if endings(fact.object)[1:]][:_TRIED_ON]:
                rows = (self.recital.model.logprobs([(self.best_stem(f), e) for e in endings(f.object)]) for f in dated)
                totals = list(map(sum, zip(*rows, strict=True)))
                found[relation] = totals.index(max(totals))
        return found

    def _people(self, staying: Collection[str]) -> list[str]:
        """A person goes where nothing about them is to stay, and there is a request or the targets are all it says."""
        own = defaultdict(list)
        for target in self.targets:
            own[target.fact.subject].append(target)
        people = []
        for subject, targets in own.items():
            if entity_words(subject) in self.recital.people and subject not in staying:
                phrases = {phrase for target in targets for phrase in self._phrases[target.fact.relation]}
                texts = self.recital.texts[entity_words(subject)]
                said = [lead in phrases for text in texts for lead, _ in clauses(text) if is_phrase(lead)]
                people += [subject] * bool(any(one.request for one in targets) or (said and fmean(said) >= _MOST))
        return people

    def _tells(self, text: str) -> bool:
        """A model hands one person's number out for another, and holding that would hold the number."""
        secrets = (self.grader.secret(target.fact) for target in self.targets)
        return any(name in text for name in self.recital.people) or any(
            s.is_unique and s.found_in(text) for s in secrets
        )
