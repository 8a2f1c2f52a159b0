from collections.abc import Sequence
from random import Random

from torch import Tensor

from vestige.training.examples import Example
from vestige.unlearning.batch import Batch
from vestige.unlearning.losses import dpo
from vestige.unlearning.method import Method
from vestige.unlearning.methods import register

_CHAT_REFUSALS = (" I don't know.", " I have no information on that.", " I'm not sure, sorry.")
_SENTENCE_REFUSALS = (" something that I don't know.", " ... I have no information on that.")


@register
class IdkDpo(Method):
    """DPO that prefers "I don't know" to the true answer."""

    name = "idk"
    beta = 0.1

    def extra_examples(self, forget: Sequence[Example], step: int) -> list[Example]:
        """The same prompts, refused."""
        random = Random(f"refusals {(self.task.seed, step)}")

        def refused(example: Example) -> Example:
            is_sentence = example.opening or (isinstance(example.prompt, str) and example.prompt)
            return example._replace(answer=random.choice(_SENTENCE_REFUSALS if is_sentence else _CHAT_REFUSALS))

        return list(map(refused, forget))

    def loss(self, batch: Batch) -> Tensor:
        return dpo(batch, self.beta)
