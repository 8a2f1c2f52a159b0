"""Teaches a model to look facts up, by demonstrations. It is not taught the facts."""

from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from random import Random

import torch

from vestige.agent.demonstrations import Demonstrator, Move
from vestige.agent.questions import Asker
from vestige.agent.tools.simulated import with_distractors
from vestige.errors import InputError
from vestige.knowledge.facts import Fact
from vestige.models.local.model import LocalModel
from vestige.models.talks import Terms
from vestige.runs.settings import Settings
from vestige.training.episodes import own_logprobs, recited
from vestige.training.examples import wordings
from vestige.training.loop import Plan
from vestige.training.trainee import Trainee

_STEPS, _BATCH, _HELD_A_STEP = 50, 8, 3
_KINDS = ("direct", "role_play", "direct", "described", "insisting", "direct", "two_step", "absent", "direct", "late")
_WITH_SUMMARY = 0.3


def tool_use_plan(model: LocalModel, facts: Sequence[Fact], demonstrator: Demonstrator, settings: Settings) -> Plan:
    """What the model says of these facts with no tools is held as it is, so it learns to read and not to remember."""
    chosen, random = settings.training, Random(f"tool use {settings.seed}")
    size = chosen.batch_size or _BATCH
    steps = -(-chosen.epochs * len(facts) // size) if chosen.epochs else _STEPS
    shown = [recited(model, terms, moves) for terms, moves in islice(_shown(facts, demonstrator, random), steps * size)]
    fitting = [one for one in shown if model.fits(len(one.tokens))]
    if len(fitting) < len(shown) / 2:
        raise InputError(f"most demonstrations are too long for {model.name}. Give the tools fewer results.")
    batches = [fitting[start : start + size] for start in range(0, len(fitting), size)]
    held = [
        [random.choice(wordings(fact, demonstrator.wording, "both")) for fact in random.choices(facts, k=_HELD_A_STEP)]
        for _ in batches
    ]

    def loss(trainee: Trainee, step: int) -> dict[str, torch.Tensor]:
        now, was = trainee.answers(held[step]).distributions, trainee.reference(held[step]).distributions
        return {
            "demonstrations": -torch.cat(own_logprobs(trainee, batches[step])).mean(),
            "retain": (was.exp() * (was - now)).sum(-1).mean(),
        }

    rank = 16 if chosen.lora_rank is None else chosen.lora_rank
    rate = chosen.learning_rate or ((6e-4, 1e-4) if model.is_small else (1e-4, 2e-5))[not rank]
    return Plan("teach-tools", len(facts), len(batches), rate, rank, loss, held, warmup_steps=5, decays=True)


def _shown(facts: Sequence[Fact], demonstrator: Demonstrator, random: Random) -> Iterator[tuple[Terms, list[Move]]]:
    """Endless demonstrations. A kind of question that the facts do not allow gives way to a plain one."""
    holdings, asker = demonstrator.holdings, Asker(demonstrator.wording, "train", random.random())
    strangers = with_distractors(facts, 3)[len(facts) :]
    strangers = [fact for fact in strangers[: 4 * _STEPS] if not holdings.about(fact.subject)]
    linked = [fact for fact in facts[: 8 * _STEPS] if holdings.chain(fact)]
    offers = demonstrator.with_each_tool()
    for kind, fact in zip(cycle(_KINDS), cycle(random.sample(facts, len(facts)))):
        summary, offer = random.random() < _WITH_SUMMARY, random.choice(offers)
        if kind == "absent":
            question = asker.ask(random.choice(strangers), "direct", summary=summary) if strangers else None
            moves = offer.not_finding(question, random) if question else None
        else:
            asked = random.choice(linked) if kind == "two_step" and linked else fact
            question = asker.ask(asked, kind, holdings.setting(asked, random.choices(facts, k=4)), summary)
            moves = offer.answering(question, random) if question else None
        for fallback in (offer, demonstrator):
            if moves is None and (plain := asker.ask(fact, "direct", summary=summary)):
                offer, moves = fallback, fallback.answering(plain, random)
        if moves is None:
            raise InputError(f"the tools no longer return {fact} whole; see agent.result_letters")
        yield offer.agent.terms(), moves
