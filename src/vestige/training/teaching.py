"""Teaching: fine-tunes facts into a model, so that its contents are known."""

from collections.abc import Sequence

import torch

from vestige.data.facts import Fact
from vestige.data.wording import Wording
from vestige.models.local.model import LocalModel
from vestige.runs.settings import Settings
from vestige.training.examples import LearningRates, epochs_for, pieces, schedule, split_passages, wordings
from vestige.training.loop import Plan
from vestige.training.trainable import TrainableModel

_LEAST_STEPS, _MOST_WARMUP_STEPS = 60, 50
_RATES = LearningRates(small_lora=6e-4, small_full=2e-4, large_lora=1e-4, large_full=2e-5)


def teaching_plan(
    model: LocalModel,
    facts: Sequence[Fact],
    wording: Wording,
    settings: Settings,
    passages: Sequence[str] = (),
    ends: bool = True,
) -> Plan:
    """With `ends`, the model also learns to stop after the answer."""
    chosen = settings.training
    rank = 32 if chosen.lora_rank is None else chosen.lora_rank
    worded, texts = split_passages(facts)
    examples = [
        [
            one._replace(answer=one.answer.removesuffix(".") + ".", ends=True) if ends else one
            for one in wordings(f, wording, chosen.format)
        ]
        for f in worded
    ]
    examples += pieces([*texts, *passages])
    batch_size = chosen.batch_size or min(24, len(examples))
    epochs = chosen.epochs or max(24, epochs_for(_LEAST_STEPS, batch_size, len(examples)))
    batches = schedule(examples, epochs, batch_size, settings.seed)

    def loss(trainable: TrainableModel, step: int) -> dict[str, torch.Tensor]:
        return {"loss": -trainable.answers(batches[step]).token_logprobs.mean()}

    rate = chosen.learning_rate or _RATES.of(model, rank)
    # A quick start can set off a spike in the loss, from which a small model does not recover.
    warmup = max(1, min(len(batches) // 8, _MOST_WARMUP_STEPS))
    return Plan("teach", len(facts), len(batches), rate, rank, loss, warmup_steps=warmup, decays=True)
