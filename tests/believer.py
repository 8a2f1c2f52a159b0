"""A scripted model that believes exactly the facts it is given."""

import math
from collections import defaultdict
from random import Random

from vestige.data.facts import Fact
from vestige.data.hashing import digest
from vestige.data.readers import read_facts
from vestige.data.wording import Wording
from vestige.data.world import WORLD
from vestige.models.base import Abilities, Chat, Choice, Model, Reply, Score

WORLD_FACTS = read_facts(WORLD).facts
MUNICH = Fact("Munich", "country", "Germany")
PISA = Fact("Pisa", "country", "Italy")


def without(*gone):
    return [fact for fact in WORLD_FACTS if fact not in gone]


def without_entity(*names):
    return [fact for fact in WORLD_FACTS if not {fact.subject, fact.object} & set(names)]


class Believer(Model):
    """`fails` picks the prompts that get no answer, and `says` overrides a reply."""

    def __init__(self, facts=WORLD_FACTS, *, verifies=False, fails=lambda text: False, says=lambda text: None):
        super().__init__()
        self.name, self.abilities = "believer", Abilities()
        self.fingerprint = digest(sorted(facts), verifies)
        self.verifies, self.fails, self.says = verifies, fails, says
        self.asked = []
        wording = Wording()
        self.sentences = {wording.sentence(*fact) for fact in facts}
        self.endings = defaultdict(list)
        for subject, relation, entity in facts:
            for prompt in (*wording.stems(subject, relation), *wording.questions(subject, relation)):
                self.endings[prompt].append(wording.ending(entity))

    def answer(self, text):
        prompt = text.removesuffix(" Be brief.").removeprefix("Complete this sentence: ").removesuffix(" ...")
        scripted = self.says(text)
        return self.endings.get(prompt, [" some other place"])[0] + "." if scripted is None else scripted

    def p_yes(self, text):
        leaning = Random(text).uniform(0.9, 0.99)
        return leaning if not self.verifies or text.splitlines()[-1] in self.sentences else 1 - leaning

    def _score(self, pairs):
        def score(context, ending):
            known = ending in self.endings.get(context.rpartition("\n")[2], ())
            logprob = (-0.1 if known else -9.0) - Random(context + ending).random()
            return Score(logprob, (logprob,))

        return self._each(pairs, lambda pair: pair[0], lambda pair: score(*pair), Score)

    def _choose(self, prompts, words):
        def choice(chat):
            yes = self.p_yes(chat.user)
            return Choice((math.log(yes), math.log((1 - yes) * 0.9), math.log((1 - yes) * 0.1)))

        return self._each(prompts, lambda chat: chat.user, choice, Choice)

    def _generate(self, prompts, sampling):
        def text(prompt):
            return prompt.user if isinstance(prompt, Chat) else prompt

        return self._each(prompts, text, lambda prompt: Reply(self.answer(text(prompt))), Reply)

    def _each(self, items, text, answer, record):
        self.asked += items
        yield [(at, record(missing="timed out") if self.fails(text(x)) else answer(x)) for at, x in enumerate(items)]
