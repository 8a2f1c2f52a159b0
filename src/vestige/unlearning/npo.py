"""The `npo` method: lowers the targets' answers, with a KL term that holds the retained facts."""

from collections.abc import Sequence

import torch

from vestige.knowledge.facts import Fact
from vestige.knowledge.wording import Wording
from vestige.models.local.model import LocalModel
from vestige.runs.settings import Settings
from vestige.training.examples import schedule, wordings
from vestige.training.loop import Plan
from vestige.training.trainee import Answers, Trainee
from vestige.unlearning.losses import drift, npo

_LEAST_STEPS = 30


def npo_plan(
    model: LocalModel, forget: Sequence[Fact], retain: Sequence[Fact], wording: Wording, settings: Settings
) -> Plan:
    chosen = settings.training
    rank = 16 if chosen.lora_rank is None else chosen.lora_rank
    batch_size = chosen.batch_size or 8
    epochs = chosen.epochs or max(20, -(-_LEAST_STEPS * batch_size // len(forget)))
    lowered = schedule([wordings(fact, wording, chosen.format) for fact in forget], epochs, batch_size, settings.seed)
    passes = -(-len(lowered) * batch_size // max(len(retain), 1))
    held = schedule([wordings(fact, wording, chosen.format) for fact in retain], passes, batch_size, settings.seed)

    def loss(trainee: Trainee, step: int) -> torch.Tensor:
        # One pass serves both terms, which share the chat template's tokens.
        count, examples = len(lowered[step]), lowered[step] + (held[step] if held else [])
        now, was = trainee.answers(examples), trainee.reference(examples)
        total = npo(now.logprobs[:count], was.logprobs[:count], chosen.beta)
        if held:
            total = total + chosen.retain_weight * drift(_after(now, count), _after(was, count))
        return total

    usual = (3e-4 if rank else 2e-5) if model.is_small else (1e-5 if rank else 1e-6)
    return Plan("npo", len(forget), len(lowered), chosen.learning_rate or usual, rank, loss)


def _after(answers: Answers, count: int) -> torch.Tensor:
    return answers.distributions[sum(answers.lengths[:count]) :]
