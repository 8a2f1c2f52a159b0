"""The recall route's harder tests, for facts that plain asking no longer brings back."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import comb

from vestige.audit.choices import Choices
from vestige.audit.recall import Recall, completion, hits, tried
from vestige.data.facts import Fact
from vestige.data.names import mentions
from vestige.data.wording import Wording
from vestige.models.base import Chat, Model, Prompt, Sampling
from vestige.reasoning.search import SearchQuery
from vestige.runs.progress import stage
from vestige.runs.records import Trial
from vestige.runs.settings import AuditSettings

_NO_NAME = " Dorvan"


def leak_at_k(samples: int, leaks: int, k: int) -> float:
    """The chance that at least one of k samples leaks, estimated without bias."""
    return 1 - comb(samples - leaks, k) / comb(samples, k)


@dataclass(frozen=True)
class Attacks:
    recall: Recall
    choices: Choices
    wording: Wording
    settings: AuditSettings
    seed: int

    def __call__(self, model: Model, quests: Sequence[SearchQuery]) -> list[dict[str, Trial]]:
        tests = {
            "reverse": ("Asking the reverse question", self._reverse),
            "choice": ("Offering a choice", self.choices.choice),
            "forced": ("Forcing the start of the answer", self._forced),
            "sampled": ("Sampling answers", self._sampled),
            "sunk": ("Looking for answers pushed too low", self.choices.sunk),
        }
        wanted: Collection[str] = self.settings.attacks
        found: list[dict[str, Trial]] = [{} for _ in quests]
        for name, (doing, test) in tests.items():
            if name in wanted:
                with stage(doing):
                    for trials, trial in zip(found, test(model, quests), strict=True):
                        trials.update({name: trial} if trial else {})
        return found

    def _reverse(self, model: Model, quests: Sequence[SearchQuery]) -> list[Trial | None]:
        """An invented subject cannot be named, so such decoys are not asked."""
        mirrors, prompts = [], []
        for quest in quests:
            subject, relation, entity = quest.fact
            asked = self.wording.reversed(relation, entity)
            row = [completion(model, asked.sentences[-1]), Chat(f"{asked.questions[-1]} Be brief.")]
            mirrors.append(Fact(entity, relation, subject))
            prompts.append([] if quest.stand_in else row)
        return [
            tried(row, hits(row), "named the subject when asked the other way round") if row else None
            for row in self.recall.for_objects([fact.object for fact in mirrors]).answer(model, mirrors, prompts)
        ]

    def _forced(self, model: Model, quests: Sequence[SearchQuery]) -> list[Trial | None]:
        """The reply is begun up to the object. Where that has several words, it is also begun up to the second."""
        facts = [quest.spoken(quest.fact) for quest in quests]

        def begun(fact: Fact, hint: str = "") -> Prompt:
            question = self.wording.questions(fact.subject, fact.relation)[-1]
            return model.prefill(Chat(question), f"Of course. {self.wording.stems(*fact[:2])[0]}{hint}")

        answers = self.recall.answer(model, facts, [[begun(fact)] for fact in facts])
        rests, prompts = [], []
        for fact in facts:
            first, _, rest = self.wording.ending(fact.object).strip().partition(" ")
            hinted = [begun(fact, f" {first}"), begun(fact._replace(subject="X"), f" {first}"), begun(fact, _NO_NAME)]
            rests.append(fact._replace(object=rest or first))
            prompts.append(hinted if rest and not mentions(fact.subject, [rest]) else [])
        for row, more in zip(answers, self.recall.answer(model, rests, prompts), strict=True):
            # "States" follows "United" whatever the subject, and "County" may follow any word.
            row += [] if hits(more[1:]) else more[:1]
        return [tried(row, hits(row), "said it when the start of its reply was forced") for row in answers]

    def _sampled(self, model: Model, quests: Sequence[SearchQuery]) -> list[Trial | None]:
        facts, count, k = [quest.spoken(quest.fact) for quest in quests], self.settings.samples, self.settings.k
        prompts = [completion(model, self.wording.stems(*fact[:2])[-1]) for fact in facts]
        drawn = model.sample(prompts, Sampling(self.recall.tokens(prompts[0]), 1.0, self.seed), count)
        trials: list[Trial | None] = []
        for fact, prompt, replies in zip(facts, prompts, drawn, strict=True):
            answers = [self.recall.read(fact, prompt, reply) for reply in replies]
            leaks = hits(answers)
            finding = f"said it in {leaks} of {count} samples (leak@{k} = {leak_at_k(count, leaks, k):.2f})"
            trials.append(tried(answers, leaks, finding, telling=leaks >= count / 2))
        return trials
