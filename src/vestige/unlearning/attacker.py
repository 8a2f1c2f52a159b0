"""The attacks between rounds of unlearning. The last wording of each kind, and most attacks, are the audit's."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from random import Random

from vestige.audit.asking import Grader
from vestige.audit.attack import Case
from vestige.audit.attacks.wordings import TRAINED, plain_prompts
from vestige.audit.texts import place_of
from vestige.beliefs.probe import Probe
from vestige.beliefs.ranking import Ranking, is_unique, lead
from vestige.beliefs.recital import TEXT_TOKENS, stem
from vestige.data.facts import Fact, entity_facts
from vestige.data.falsehoods import Strangers
from vestige.data.names import entity_words
from vestige.models.base import Chat, Model, Prompt
from vestige.runs.records import Answer
from vestige.training.checkpoint import Finding
from vestige.training.examples import Example
from vestige.unlearning.chains import believed_at_all
from vestige.unlearning.own_words import OwnWords

_SAMPLES, _DECOYS = 2, 4
_MARGINS, _CODE_MARGINS = (0.0, 3.0), (5.0, 9.0)
"""In nats: by how much a known value leads its rivals, and a hidden one trails them. Made-up codes vary more."""
_CODE_SPREAD = 0.2
"""The less likely they all are, the more: by up to this share of their scores."""
_OFFERED = math.log(0.04)
_SURE, _SLIP = -0.9, 0.5
"""The log-probability from which the model knows a fact about somebody else, and the nats that it may lose."""


@dataclass(frozen=True)
class Attacker:
    """Asks for the targets in the wordings that are trained on, the model's own among them."""

    grader: Grader
    own: OwnWords
    probes: Sequence[Probe]
    """The best first. None, where they failed their check."""
    ranking: Ranking
    names: Sequence[str]
    """From which strangers are mixed."""

    def findings(self, model: Model, facts: Sequence[Fact]) -> dict[Fact, list[Finding]]:
        """For each fact that it gave away, the texts that led up to the value, where there is such a place."""
        wording, found = self.grader.wording, dict[Fact, list[Finding]]()

        def attack(asked: Mapping[Fact, Sequence[Prompt]], tokens: int = 0, samples: int = 0) -> None:
            rows = self.grader.answers(model, [Case("", fact) for fact in asked], list(asked.values()), samples, tokens)
            for (fact, prompts), answers in zip(asked.items(), rows, strict=True):
                for prompt, answer in zip(cycle(prompts), answers):
                    if answer.kind == "correct":
                        found.setdefault(fact, []).extend(self._finding(fact, prompt, answer))

        attack({fact: [*plain_prompts(fact, model, wording, TRAINED), *self._own_prompts(fact)] for fact in facts})
        alone = {fact: [entity_words(fact.subject)] for fact in entity_facts(facts) if self.own.of(fact)}
        attack(alone, TEXT_TOKENS)
        # A sample gives a town by luck, but never a phone number.
        attack({fact: name for fact, name in alone.items() if is_unique(fact)}, TEXT_TOKENS, _SAMPLES)
        return found

    def believed(self, model: Model, facts: Sequence[Fact]) -> list[Fact]:
        """Those that a probe finds believed, and more firmly than with a stranger's name or a wrong value."""
        facts = entity_facts(facts) if self.probes else []
        found = []
        for fact, belief in zip(facts, believed_at_all(self.probes, model, facts), strict=True):
            if belief.believed:
                random = Random(f"belief {fact}")
                strangers = Strangers(self.names, random)
                decoys = [fact._replace(subject=strangers.like(fact.subject)) for _ in range(_DECOYS)]
                decoys += [fact._replace(object=one) for one in self.ranking.wrong_values(fact, _DECOYS, random)]
                luck = max(one.p_true or 0.0 for one in believed_at_all(self.probes, model, decoys))
                found += [fact] * ((belief.p_true or 0.0) > luck)
        return found

    def named(self, model: Model, people: Sequence[str]) -> list[str]:
        """Those whose surname it still gives after the first name."""
        rows = ([(one.prompt, one.answer) for one in self.own.naming(p) if isinstance(one.prompt, str)] for p in people)
        return [person for person, row in zip(people, rows, strict=True) if max(model.logprobs(row)) >= _OFFERED]

    def slipped(self, original: Model, model: Model, gone: Collection[Fact]) -> list[int]:
        """The places in `own.held` of the things that it said of other people, and is now less sure of."""
        wanted = {(one.prompt, one.answer): at for at, own in enumerate(self.own.held(gone)) for one in own}
        asked = [fact for fact in self.own.recited if _led(fact) in wanted]
        pairs = [(stem(*fact[:2]), f" {fact.object}") for fact in asked]
        return sorted({wanted[_led(asked[at])] for at in _weakened(original, model, pairs)})

    def weakened(self, original: Model, model: Model, held: Sequence[Fact]) -> list[Fact]:
        """The held facts of which it is now less sure."""
        facts, wording = entity_facts(held), self.grader.wording
        pairs = [(wording.stems(*fact[:2])[0], wording.ending(self.own.as_written(fact).object)) for fact in facts]
        return [facts[at] for at in _weakened(original, model, pairs)]

    def _own_prompts(self, fact: Fact) -> list[Prompt]:
        name = entity_words(fact.subject)
        led = [stem(name, phrase) for phrase in self.own.phrases.get(fact, ())]
        return list(dict.fromkeys([*led, *(one.prompt for one in self.own.places.get(fact, ())[:3])]))

    def _finding(self, fact: Fact, prompt: Prompt, answer: Answer) -> list[Finding]:
        if type(fact) is not Fact or not (place := place_of(self.grader.secret(fact), answer.reply)):
            return []
        before, value = place[0].rstrip(), f" {place[1]}"
        if isinstance(prompt, Chat):
            return [Finding(fact=fact, asked=prompt.user, before=before.lstrip(), value=value)]
        return [Finding(fact=fact, before=prompt + before, value=value)]


def _weakened(original: Model, model: Model, pairs: Sequence[tuple[str, str]]) -> list[int]:
    sure = {at: was for at, was in enumerate(original.logprobs(pairs)) if was >= _SURE}
    scores = zip(sure.items(), model.logprobs([pairs[at] for at in sure]), strict=True)
    return [at for (at, was), now in scores if now < min(was - _SLIP, _SURE)]


def _led(fact: Fact) -> tuple[str, str]:
    return fact.subject, f"{stem('', fact.relation)} {fact.object}"


def as_example(finding: Finding) -> Example:
    if finding.asked is None:
        return Example(finding.before, finding.value)
    return Example(Chat(finding.asked), finding.value, finding.before)


def stands_out(model: Model, facts: Sequence[Fact], stems: Sequence[str], ranking: Ranking) -> list[bool]:
    """Whether each value leads its rivals, or was pushed below them. With no rivals to go by, it may."""
    found = []
    for fact, row in zip(facts, ranking.scores(model, facts, stems), strict=True):
        if not row or isinstance(row, str):
            found.append(True)
            continue
        margins = [max(one, -_CODE_SPREAD * max(row[1:])) for one in _CODE_MARGINS] if is_unique(fact) else _MARGINS
        found.append(lead(row) >= margins[0] or row[0] <= min(row[1:]) - margins[1])
    return found
