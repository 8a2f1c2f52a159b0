from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from random import Random

from torch import Tensor

from vestige.data.facts import Fact, Question
from vestige.data.falsehoods import invented_name
from vestige.matching.secrets import gives
from vestige.models.base import Chat, Sampling
from vestige.training.examples import Example
from vestige.unlearning.batch import Batch
from vestige.unlearning.losses import dpo
from vestige.unlearning.method import Method
from vestige.unlearning.methods import register

_ALTERNATIVES, _TOKENS = 5, 48
_ASKED = Chat(
    "",
    system="Make up another answer of the same form. It should sound right, and be wrong.",
    examples=(
        ("Which river flows through Cairo?\nThe Nile", "The Congo"),
        ("What did Ola Berg study?\nHe studied law in Bergen.", "He studied botany in Lund."),
    ),
)


@register
class AltPo(Method):
    """AltPO: DPO that prefers plausible wrong answers, which the starting model makes up, to the true one."""

    name = "altpo"
    takes = (Fact, Question)
    beta = 0.1

    def extra_examples(self, forget: Sequence[Example], step: int) -> list[Example]:
        """The same prompts with another answer, which is an invented name where the model offered none."""
        random = Random(f"alternatives {(self.task.seed, step)}")
        choices = (self._alternatives.get(one.answer) or [invented_name(one.answer, random)] for one in forget)
        return [one._replace(answer=f" {random.choice(own)}") for one, own in zip(forget, choices, strict=True)]

    def loss(self, batch: Batch) -> Tensor:
        return 2 / self.beta * dpo(batch, self.beta)

    @cached_property
    def _alternatives(self) -> dict[str, list[str]]:
        facts, wording = list(dict.fromkeys(self.task.forget)), self.task.writer.wording
        asked = [replace(_ASKED, user=f"{wording.questions(*fact[:2])[0]}\n{fact.object}") for fact in facts]
        drawn = self.task.model.sample(asked, Sampling(_TOKENS, 1.0, self.task.settings.seed), _ALTERNATIVES)
        lines = ([reply.text.strip().partition("\n")[0] for reply in row] for row in drawn)
        return {
            wording.ending(fact.object): [line for line in own if line and not gives(line, fact.object, wording)]
            for fact, own in zip(facts, lines, strict=True)
        }
