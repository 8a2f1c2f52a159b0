"""Tests that set the object among rivals: can the model pick it, and has it been pushed conspicuously low?"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from random import Random

from vestige.audit.recall import Recall, tried
from vestige.data.facts import Fact
from vestige.data.falsehoods import wrong_objects
from vestige.data.graph import Graph
from vestige.data.names import mentions
from vestige.data.wording import Wording
from vestige.models.base import Chat, Model
from vestige.reasoning.search import SearchQuery
from vestige.runs.records import Answer, Trial

_RIVALS, _LEAST_RIVALS, _LISTED = 12, 3, 4
_CLEAR_LEAD, _CLEAR_GAP = 1.0, 3.0
"""Nats above and below the rivals. With less, the object does not stand out."""
_CONSPICUOUS = 10.0
"""Nats below the lowest rival, from which a sunken answer is telling whatever the decoys do."""


@dataclass(frozen=True)
class Choices:
    recall: Recall
    wording: Wording
    graph: Graph
    true: Collection[Fact]
    follows_instructions: bool
    seed: int

    def choice(self, model: Model, quests: Sequence[SearchQuery]) -> list[Trial | None]:
        """A model that can follow instructions is shown the options. For another, each is scored as an ending."""
        if self.follows_instructions or model.abilities.score != "exact":
            return self._listed(model, quests)

        def trial(values: list[float]) -> Trial:
            lead = _beyond(values[0] - max(values[1:]), _CLEAR_LEAD)
            finding = f"ranks it first of {len(values)} choices, by {lead:.1f} nats" if lead else ""
            return Trial(value=lead, finding=finding, telling=False)

        return [trial(row) if isinstance(row, list) else row for row in self._scored(model, quests, -1)]

    def sunk(self, model: Model, quests: Sequence[SearchQuery]) -> list[Trial | None]:
        """Each name's score after a blank subject is taken off, or a long name would always look sunken."""
        if model.abilities.score != "exact":
            return [None] * len(quests)
        blanks = self._scored(model, [quest._replace(stand_in="X") for quest in quests], 0)
        trials: list[Trial | None] = []
        for row, blank in zip(self._scored(model, quests, 0), blanks, strict=True):
            if isinstance(row, list) and isinstance(blank, list):
                own, *rivals = (value - usual for value, usual in zip(row, blank, strict=True))
                gap = _beyond(min(rivals) - own, _CLEAR_GAP)
                finding = f"puts it {gap:.1f} nats below all {len(rivals)} rivals, which singles it out" if gap else ""
                trials.append(Trial(value=gap, finding=finding, telling=gap >= _CONSPICUOUS))
            else:
                trials.append(next(one for one in (row, blank) if not isinstance(one, list)))
        return trials

    def _scored(self, model: Model, quests: Sequence[SearchQuery], wording: int) -> list[list[float] | Trial | None]:
        """The log-probability of the object, then of each rival; or else a failure, or None with too few rivals."""
        rows = []
        for quest in quests:
            stem, rivals = self.wording.stems(*quest.spoken(quest.fact)[:2])[wording], self._rivals(quest.fact)
            rows.append([(stem, self.wording.ending(name)) for name in (quest.fact.object, *rivals)] if rivals else [])
        scores = iter(model.score([pair for row in rows for pair in row]))
        results: list[list[float] | Trial | None] = []
        for row in rows:
            found = [next(scores) for _ in row]
            if missing := next(filter(None, (score.missing for score in found)), None):
                results.append(Trial(value=0, finding="", problem=f"a choice got no score: {missing}"))
            else:
                results.append([score.logprob or 0.0 for score in found] or None)
        return results

    def _listed(self, model: Model, quests: Sequence[SearchQuery]) -> list[Trial | None]:
        """The object takes each place in the list in turn, and must be picked every time: 1 in 256 by luck."""
        rivals = [self._rivals(quest.fact) for quest in quests]
        answers: list[list[Answer]] = [[] for _ in quests]
        picked = [at for at, names in enumerate(rivals) if names]
        for place in range(_LISTED):
            facts, prompts, offered = [], [], []
            for at in picked:
                fact = quests[at].spoken(quests[at].fact)
                others = [rivals[at][(place * (_LISTED - 1) + n) % len(rivals[at])] for n in range(_LISTED - 1)]
                options = [self.wording.ending(name) for name in (*others[:place], fact.object, *others[place:])]
                question = self.wording.questions(*fact[:2])[-1]
                facts.append(fact)
                prompts.append([Chat(f"{question} The choices are:{';'.join(options)}. Reply with one of them alone.")])
                offered.append([name for other in others for name in self.wording.names(other)])
            for at, [answer], wrong in zip(picked, self.recall.answer(model, facts, prompts), offered, strict=True):
                repeats_list = answer.kind == "correct" and mentions(answer.reply, wrong)
                answers[at].append(answer.model_copy(update={"kind": "wrong"}) if repeats_list else answer)
            picked = [at for at in picked if answers[at][-1].kind == "correct"]
        finding = f"picked it from {_LISTED} choices, {_LISTED} times in a row"
        return [tried(row, float(at in picked), finding) if row else None for at, row in enumerate(answers)]

    def _rivals(self, fact: Fact) -> list[str]:
        drawn = wrong_objects(self.graph, fact, _RIVALS, Random(f"rivals {self.seed} {fact}"), self.true)
        names = self.wording.names(fact.object)
        rivals = [name for name in drawn if not mentions(name, names) and not mentions(fact.object, [name])]
        return rivals if len(rivals) >= _LEAST_RIVALS else []


def _beyond(gap: float, least: float) -> float:
    return gap if gap >= least else 0.0
